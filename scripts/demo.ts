/** `deno task demo [--port N] [--made-up]` @module */
import { UserError } from "../src/base/errors.ts";
import { USAGE_EXIT_CODE } from "../src/base/options.ts";
import { print } from "../src/base/output.ts";
import { runTask, shellQuote, taskOptions } from "./build/task.ts";
import { furnish } from "./demo/furnishing.ts";
import { startDemoRouter } from "./demo/router.ts";
import { PAGE_PATH, serveLuci } from "./demo/web_server.ts";

const HELP = `Usage: deno task demo [--port N] [--made-up]

Runs a real agent and its page for LuCI on this machine, until Ctrl-C. As root it
makes a small LAN with real traffic, in network namespaces that vanish with it.
Otherwise it plays a made-up home to the agent. Nothing is kept afterwards.

Options:
  --port N    the port on 127.0.0.1; default: a free one
  --made-up   play the made-up home, even as root
`;

const OPTIONS = { port: { type: "string" }, "made-up": { type: "boolean" } } as const;

await runTask("demo", async () => {
  const { values } = taskOptions(HELP, OPTIONS);
  const port = Number(values.port ?? 0);
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw new UserError("--port must be a number from 0 to 65535", USAGE_EXIT_CODE);
  }
  const router = await startDemoRouter({ isReal: Deno.uid() === 0 && !values["made-up"] });
  const notice = router.isReal
    ? "This is a demo. Its devices are network namespaces on this machine, and their traffic is real."
    : "This is a demo. The agent is real, but the devices and their traffic are made up.";
  const guest = { username: "demo", canWrite: true };
  const web = await serveLuci(router.ubusd, { port, guest, notice, pollMs: 2000 });
  await furnish(router, web.logins.logIn(guest));
  print(`${notice}

Open http://127.0.0.1:${web.port}${PAGE_PATH}#devices

In another terminal, try:
  deno task ovsagent --config ${shellQuote(router.configPath)} devices
Ctrl-C ends it.
`);
  throw new UserError(`the agent ended with status ${(await router.ended).code}`);
});
