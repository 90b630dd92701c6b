/** `ovsagent reset`: the factory reset. @module */
import { type Config, loadConfig } from "../agent/config.ts";
import { UserError } from "../base/errors.ts";
import { print, printError } from "../base/output.ts";
import { printable } from "../base/text.ts";
import { defineTool, usageError } from "../base/tool.ts";
import { accepts, callPatiently, refuseUnreachableAgent } from "./running_agent.ts";

const HELP = `Usage: ovsagent reset [--yes]

The factory reset. It removes every store in the configuration's stateDir, ends
any checkpoint, and leaves the database as after a first boot: with only the
seed's rows. A running agent starts afresh, so its clients must connect again.

Options:
  -y, --yes  do not ask. Without a terminal this is needed

Examples:
  ovsagent psm export /root/before.json
  ovsagent reset
`;

/** The agent is silent while it stops its managers, waits for a locked store, and starts again. */
const PATIENCE_MS = 120_000;
const MAX_ANSWER_BYTES = 256;

export const run = defineTool({
  name: "reset",
  help: HELP,
  allOptions: { yes: { type: "boolean", short: "y" } },
  async run({ configPath, options }) {
    const config = loadConfig(configPath);
    if (!options.yes) ask(config);
    const warnings = await accepts(config.controlSocket)
      ? await callPatiently(config.controlSocket, "reset", [], PATIENCE_MS)
      : await resetWhileStopped(config);
    for (const line of warnings.split("\n").filter(Boolean)) {
      printError(`warning: ${printable(line)}\n`);
    }
    print(`removed every store in ${printable(config.stateDir)}, and reset the database\n`);
  },
});

function ask({ stateDir }: Config): void {
  if (!Deno.stdin.isTerminal()) {
    throw usageError("this erases every setting; without a terminal to ask on, it needs --yes");
  }
  printError(`Erase every row, and every store in ${printable(stateDir)}? [y/N] `);
  const answer = new Uint8Array(MAX_ANSWER_BYTES);
  const length = Deno.stdin.readSync(answer) ?? 0;
  if (!/^\s*y(es)?\s*$/i.test(new TextDecoder().decode(answer.subarray(0, length)))) {
    throw new UserError("nothing was changed");
  }
}

async function resetWhileStopped(config: Config): Promise<string> {
  refuseUnreachableAgent(config);
  if (await accepts(config.clientSocket)) {
    throw new UserError(
      `the server at ${config.clientSocket} is not this configuration's agent, and would keep ` +
        "its rows; stop it and its psm daemon first",
    );
  }
  return (await (await import("../agent/reset.ts")).eraseEverything(config)).join("\n");
}
