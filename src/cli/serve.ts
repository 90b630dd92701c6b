/** `ovsagent serve` @module */
import { Agent } from "../agent/agent.ts";
import { loadConfig } from "../agent/config.ts";
import { Log } from "../agent/log.ts";
import { print } from "../base/output.ts";
import { onStopSignal } from "../base/signals.ts";
import { type Invocation, parseOptions, refuseArguments } from "./command.ts";

const HELP = `Usage: ovsagent serve [--config FILE]

Runs the agent in the foreground until SIGTERM or Ctrl-C. It restores the
persistent rows and installs the flow rules, and only then lets clients in.
It logs to stderr.

Examples:
  ovsagent serve
  ovsagent serve --config ./ovsagent.jsonc
`;

export async function run({ args, configPath }: Invocation): Promise<number> {
  const { values, positionals } = parseOptions(args, { help: { type: "boolean", short: "h" } });
  if (values.help) {
    print(HELP);
    return 0;
  }
  refuseArguments(positionals);
  const config = loadConfig(configPath);
  const log = new Log({ level: config.logLevel });
  const { promise: told, resolve: exit } = Promise.withResolvers<void>();
  onStopSignal(() => exit());
  const agent = await Agent.start(config, log, exit);
  log.info(`serving on ${config.socket}`);
  await told;
  await agent.stop();
  log.info("stopped");
  log.close();
  return 0;
}
