/** The WAN as a feature: `WAN_Config` rows bring the link up through netifd. @module */
import { interfaceName, object, optional } from "../../base/values.ts";
import { type ConfigWith, defineFeature } from "../../manager/feature.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import { wanCommand } from "./commands.ts";
import { progressFile } from "./progress_file.ts";
import { renderWanStatus, TABLE } from "./status.ts";

function settings() {
  const device = optional(
    "The port that leads to the ISP. By default, that of the router's own wan.",
    interfaceName(),
  );
  const hints = { ubusSocket: 'it has moved: put "ubusSocket" at the top level, beside "wan"' };
  return {
    wan: optional(
      "Apply WAN_Config through netifd. Without this key the rows are left alone.",
      object({ device }, hints),
    ),
  };
}

export type WanConfig = ConfigWith<typeof settings>;
type Parts = { bus: Bus; config: WanConfig };

export const wanFeature = defineFeature({
  name: "wan",
  settings,
  isOn: ({ wan }: Parts["config"]) => wan !== undefined,
  whyOff: `the configuration has no "wan" key, so ${TABLE} is not applied`,
  tables: [TABLE],
  async create(context, { bus, config }: Parts) {
    const { checkColumns, WanManager } = await import("./manager.ts");
    const fault = checkColumns(context.db.schema);
    if (fault !== undefined) throw config.errorAt(["wan"], `wan needs ${fault}`);
    return new WanManager(context, bus, config.wan!.device, config.runDir);
  },
  async cleanUp(context, { bus, config: { runDir } }: Parts) {
    if (!progressFile(runDir).exists) return undefined;
    const { releaseWan } = await import("./release.ts");
    return { tables: [], reconcile: () => releaseWan(runDir, { ...context, bus }) };
  },
  commands: [wanCommand],
  tools: {
    wan: {
      summary: "the state of each WAN_Config row, and the address in use",
      load: async () => (await import("./tool.ts")).wan,
    },
  },
  render: renderWanStatus,
});
