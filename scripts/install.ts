/** `deno task install DIR` @module */
import { resolve } from "node:path";
import { UserError } from "../src/base/errors.ts";
import { print } from "../src/base/output.ts";
import { parseOptions, USAGE_EXIT_CODE } from "../src/cli/command.ts";
import { buildBundle } from "./build/bundle.ts";
import { placeLauncherForm } from "./build/launcher.ts";
import { runTask } from "./build/task.ts";

const HELP = `Usage: deno task install DIR

Makes DIR/bin/ovsagent for this host. It needs only DIR/lib/ovsagent, not the checkout.

Example:
  deno task install ~/.local
`;

await runTask("install", async () => {
  const { values, positionals } = await parseOptions(Deno.args, { help: { type: "boolean" } });
  if (values.help) return print(HELP);
  if (positionals.length !== 1 || positionals[0] === "") {
    throw new UserError("name one folder, as in: deno task install ~/.local", USAGE_EXIT_CODE);
  }
  const prefix = resolve(positionals[0]);
  placeLauncherForm({ bundle: await buildBundle(), runtime: Deno.execPath(), prefix });
  print(`Installed ${prefix}/bin/ovsagent\n`);
});
