/** `deno task install DIR` @module */
import { resolve } from "node:path";
import { print } from "../src/base/output.ts";
import { buildBundle } from "./build/bundle.ts";
import { placeLauncherForm } from "./build/launcher.ts";
import { runTask, taskOptions } from "./build/task.ts";

const HELP = `Usage: deno task install DIR

Makes DIR/bin/ovsagent for this host. It needs only DIR/lib/ovsagent, not the checkout.

Example:
  deno task install ~/.local
`;

await runTask("install", async () => {
  const { positionals } = taskOptions(HELP, {}, "folder to install into");
  const prefix = resolve(positionals[0]);
  placeLauncherForm({ bundle: await buildBundle(), runtime: Deno.execPath(), prefix });
  print(`Installed ${prefix}/bin/ovsagent\n`);
});
