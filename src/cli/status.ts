/** `ovsagent status` @module */
import { loadConfig } from "../agent/config.ts";
import { type AgentStatus, renderStatus } from "../agent/status.ts";
import { messageOf, UserError } from "../base/errors.ts";
import { print } from "../base/output.ts";
import { callControl } from "../client/control.ts";
import { type Invocation, parseOptions, refuseArguments } from "./command.ts";

const HELP = `Usage: ovsagent status [--json]

Shows the running agent's clients, rows, persistence, flows and remotes.
Exits 1 if the agent is down, or does not answer within 10 seconds.

Examples:
  ovsagent status
  ovsagent status --json | jsonfilter -e @.database.rows
`;
const PATIENCE_MS = 10_000;

export async function run({ args, configPath }: Invocation): Promise<number> {
  const { values, positionals } = parseOptions(args, {
    json: { type: "boolean" },
    help: { type: "boolean", short: "h" },
  });
  if (values.help) {
    print(HELP);
    return 0;
  }
  refuseArguments(positionals);
  const { controlSocket } = loadConfig(configPath);
  let timer: ReturnType<typeof setTimeout> | undefined;
  const silence = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no answer on ${controlSocket}`)), PATIENCE_MS);
  });
  let text: string;
  try {
    text = await Promise.race([callControl(controlSocket, "status"), silence]);
  } catch (cause) {
    if (values.json) print(`${JSON.stringify({ healthy: false, error: messageOf(cause) })}\n`);
    throw new UserError(`the agent is down: ${messageOf(cause)}`, 1, { cause });
  } finally {
    clearTimeout(timer);
  }
  print(values.json ? `${text}\n` : renderStatus(JSON.parse(text) as AgentStatus));
  return 0;
}
