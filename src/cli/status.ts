/** `ovsagent status` @module */
import { configuredRunPaths } from "../base/config_file.ts";
import { UserError } from "../base/errors.ts";
import { print } from "../base/output.ts";
import { printableJson } from "../base/text.ts";
import { defineTool } from "../base/tool.ts";
import { RpcError } from "../client/connection.ts";
import { callControl } from "../client/control.ts";

const HELP = `Usage: ovsagent status [--json]

Shows the running agent's clients, rows, persistence, flows and remotes.
Exits 1 if the agent is down, or does not answer within 10 seconds.

Examples:
  ovsagent status
  ovsagent status --json | jsonfilter -e @.database.rows
`;

export const run = defineTool({
  name: "status",
  help: HELP,
  allOptions: { json: { type: "boolean" } },
  async run({ configPath, options }) {
    const { controlSocket } = configuredRunPaths(configPath);
    const printLines = (text: string) => print(`${printableJson(text.trimEnd())}\n`);
    try {
      printLines(await callControl(controlSocket, options.json ? "status" : "status/text"));
    } catch (cause) {
      if (!(cause instanceof UserError)) throw cause;
      // An agent that refuses the call is running.
      const isDown = !(cause instanceof RpcError);
      // A fault in the configuration is the likeliest reason, and says more than the socket does.
      if (isDown) (await import("../agent/config.ts")).loadConfig(configPath);
      if (options.json) printLines(JSON.stringify({ healthy: false, error: cause.message }));
      throw isDown ? new UserError(`the agent is down: ${cause.message}`, 1, { cause }) : cause;
    }
  },
});
