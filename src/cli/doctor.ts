/** `ovsagent doctor` @module */
import { type Config, loadConfig } from "../agent/config.ts";
import { doctorCommand } from "../agent/doctor/command.ts";
import { type Finding, hasFailed, renderFindings } from "../agent/doctor/finding.ts";
import { UserError } from "../base/errors.ts";
import { defineTool } from "../base/tool.ts";
import { callAgent, printResult } from "../client/commands.ts";
import { RpcError } from "../client/connection.ts";

const HELP = `Usage: ovsagent doctor [WHO] [--json]

Checks the router, and shows the fix beside each finding. With WHO, which is a device's name or its
MAC or IP address, it follows that device's way to the Internet.

It changes nothing, and works while the agent is down. Exits 1 if a check has failed. The JSON
contains no password or key, so it can go into a report.

Examples:
  ovsagent doctor
  ovsagent doctor tv
  ovsagent doctor --json >/tmp/report.json
`;

export const run = defineTool({
  name: "doctor",
  help: HELP,
  usage: "[WHO]",
  allOptions: { json: { type: "boolean" } },
  async run({ configPath, options }, who?: string) {
    const findings = await findingsOf(configPath, who);
    printResult(findings, options, renderFindings);
    return hasFailed(findings) ? 1 : 0;
  },
});

async function findingsOf(configPath: string | undefined, who?: string): Promise<Finding[]> {
  const alone = () => import("../agent/doctor/without_agent.ts");
  let config: Config;
  try {
    config = loadConfig(configPath);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return (await alone()).examineWithoutConfig(error);
  }
  try {
    return await callAgent(config.controlSocket, doctorCommand, who === undefined ? {} : { who });
  } catch (error) {
    // An agent that refuses the call is running.
    if (!(error instanceof UserError) || error.cause instanceof RpcError) throw error;
    return await (await alone()).examineWithoutAgent(config, error, who);
  }
}
