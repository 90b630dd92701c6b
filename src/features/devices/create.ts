/** Joins the manager to the kernel's gate and to the LAN. @module */
import { leanClock } from "../../base/clock.ts";
import type { Gate, GateOwner } from "../../flow/kernel/gate_types.ts";
import { type FlowConfig, kernelBridgeNames } from "../../flow/settings.ts";
import type { ManagerHost } from "../../manager/host.ts";
import type { ManagerContext } from "../../manager/manager.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import type { FlashReserve } from "../../psm/flash_reserve.ts";
import { checkColumns } from "./deciding/check.ts";
import { HomeClock } from "./deciding/home_clock.ts";
import { type RouterTime, systemTime } from "./deciding/router_time.ts";
import { DevicesManager } from "./manager.ts";
import type { LanSource } from "./seeing/lan_source.ts";
import { LanWatcher } from "./seeing/lan.ts";
import { LEASE_TABLE } from "./seeing/state_rows.ts";
import { SystemSource } from "./seeing/system_source.ts";

/** Stands in for the kernel and the system, in tests and the demo. No configuration file can set it. */
interface Home {
  readonly source: LanSource;
  readonly gate: Gate;
  readonly time?: RouterTime;
}

export interface Parts {
  readonly bus: Bus;
  readonly host: ManagerHost;
  readonly reserve: FlashReserve;
  readonly config: FlowConfig & {
    readonly devices?: { readonly leases?: string };
    readonly home?: Home;
    readonly persist?: ReadonlyMap<string, unknown>;
  };
}

export async function create(context: ManagerContext, parts: Parts): Promise<DevicesManager> {
  const { bus, host, reserve, config } = parts;
  const { home, runDir, devices: { leases } = {} } = config;
  const bridges = kernelBridgeNames(config);
  const fault = bridges.length === 0 && home === undefined
    ? 'a kernel bridge, such as "bridges": { "br-lan": { "kernel": true } }'
    : checkColumns(context.db.schema);
  if (fault !== undefined) throw config.errorAt(["devices"], `devices needs ${fault}`);
  const fillsLeases = config.schema === undefined;
  if (fillsLeases && config.persist?.has(LEASE_TABLE)) {
    const message = `persist: ${LEASE_TABLE} is state, and is never stored`;
    throw config.errorAt(["persist", LEASE_TABLE], message);
  }
  // The LAN's timers are short and never stop, so they should not cost the memory of `setTimeout`.
  const lanContext = home === undefined ? { ...context, clock: leanClock } : context;
  const source = home?.source ?? new SystemSource({ bridges, leases, bus, ...lanContext });
  const flows = host.find("flows") as unknown as GateOwner;
  const gate = home?.gate ?? await flows.useGate(() => manager.decider.firstPolicy());
  const lan = new LanWatcher(lanContext, {
    source,
    counters: () => gate,
    configured: () => manager.decider.registry.devices,
    runDir,
    fillsLeases,
  });
  const clock = new HomeClock(home?.time ?? systemTime, runDir);
  const manager: DevicesManager = new DevicesManager(context, gate, lan, clock, reserve);
  return manager;
}
