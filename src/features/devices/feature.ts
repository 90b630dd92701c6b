/** The home's devices as a feature: who is there, what they use, and who may pass. @module */
import { object, optional, path } from "../../base/values.ts";
import { type ConfigWith, defineFeature } from "../../manager/feature.ts";
import { DEVICE_COMMANDS } from "./commands.ts";
import type { Parts } from "./create.ts";
import { SavedLan } from "./seeing/saved_lan.ts";
import { renderDevicesStatus, WHY_OFF } from "./status.ts";
import { CONFIG_TABLE, GROUP_TABLE, STATE_TABLE } from "./tables.ts";

function settings(folder: string) {
  const leases = optional("The DHCP server's lease file. By default, dnsmasq's.", path(folder));
  return {
    devices: optional(
      "Follow the devices of every kernel bridge: names, usage, pauses and schedules.",
      object({ leases }),
    ),
  };
}

export type DevicesConfig = ConfigWith<typeof settings>;

export const devicesFeature = defineFeature({
  name: "devices",
  settings,
  isOn: ({ devices }: Parts["config"]) => devices !== undefined,
  whyOff: WHY_OFF,
  tables: [CONFIG_TABLE, GROUP_TABLE, STATE_TABLE],
  stateTables: [STATE_TABLE],
  create: async (context, parts: Parts) => (await import("./create.ts")).create(context, parts),
  async cleanUp({ db }, { config }: Parts) {
    const saved = new SavedLan(config.runDir);
    if (!saved.roster.exists) return undefined;
    const { cleanUpLan } = await import("./seeing/clean_up.ts");
    return cleanUpLan(db, saved, config.schema === undefined);
  },
  commands: Object.values(DEVICE_COMMANDS),
  tools: {
    devices: {
      summary: "who is on the LAN and what they use; pause them, or set a bedtime",
      load: async () => (await import("./cli/tool.ts")).devices,
    },
  },
  render: renderDevicesStatus,
});
