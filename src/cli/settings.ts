/** `ovsagent settings` @module */
import { configuredRunPaths } from "../base/config_file.ts";
import { UserError } from "../base/errors.ts";
import { tryLockFolder } from "../base/file_lock.ts";
import { exists } from "../base/files.ts";
import { defineTool } from "../base/tool.ts";
import { callAgent, printResult } from "../client/commands.ts";
import { SETTINGS_COMMANDS } from "../features/devices/settings/feature.ts";
import { renderSettings } from "../features/devices/settings/render.ts";

const HELP = `Usage: ovsagent settings [--json]
       ovsagent settings release

Lists the port forwards and the reserved addresses, and whether each is in force.
They are the rows of IP_Port_Forward and DHCP_reserved_IP.

They stay in force when the agent stops. "release" then takes them out of the
firewall and dnsmasq, until the agent starts again.

To change them:
  ovsagent devices forward nas 8080:80
  ovsagent devices reserve printer 192.168.1.20
`;

export const run = defineTool({
  name: "settings",
  help: HELP,
  allOptions: { json: { type: "boolean" } },
  async run({ configPath, options }) {
    const { controlSocket } = configuredRunPaths(configPath);
    printResult(
      await callAgent(controlSocket, SETTINGS_COMMANDS.settings),
      options,
      renderSettings,
    );
  },
  subcommands: { release: { options: [], run: ({ configPath }) => release(configPath) } },
});

async function release(configPath: string | undefined): Promise<void> {
  const { runDir } = configuredRunPaths(configPath);
  if (!exists(runDir)) return;
  const unlock = tryLockFolder(runDir);
  if (unlock === undefined) throw new UserError("the agent is running: stop it first");
  try {
    const failures = await (await import("../agent/release.ts")).releaseFeatures(runDir);
    if (failures.length > 0) throw new UserError(failures.join("\n"));
  } finally {
    unlock();
  }
}
