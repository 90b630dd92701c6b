/** Reads the switch's state for `status`, `flow macs` and `flow stats`. @module */
import type { Bridge } from "../bridge.ts";
import type { Rule } from "../rule_set.ts";
import type { FlowStatus } from "../status.ts";
import type { Switch } from "../switch.ts";
import { Counter, sumCounter } from "../tables/counters.ts";
import { KEY_WIDTHS } from "../tables/layout.ts";
import type { AddressReport, RuleReport, StatsReport } from "./reports.ts";

const NO_WORKERS = { workers: 0, runningWorkers: 0, workerRestarts: 0 };

export function describeRule({ uuid, row }: Rule): RuleReport {
  const { bridge, table, priority, token, match, actions } = row;
  return { uuid, bridge: bridge.name, table, priority, token, rule: match, action: actions };
}

export function readStatus({ bridges, ruleSet, workers, datapaths }: Switch): FlowStatus {
  return {
    bridges: bridges.map(({ name }) => name),
    rules: ruleSet.rules.size,
    refusedRules: [...ruleSet.rules.values()].filter(({ error }) => error).length,
    flows: ruleSet.classifier.flows,
    ...workers?.threadCounts() ?? NO_WORKERS,
    packets: sumCounter(datapaths.flatMap((it) => it.counterArrays()), Counter.packets),
    ports: datapaths.flatMap((it) => it.portStatuses()),
  };
}

export function readAddresses(flowSwitch: Switch, bridge: Bridge): AddressReport[] {
  const addresses = flowSwitch.datapathOf(bridge).addresses(bridge);
  return addresses.map((address) => ({ bridge: bridge.name, ...address }));
}

export function readStats(flowSwitch: Switch): StatsReport {
  const { ruleSet: { classifier }, workers, kernel, datapaths } = flowSwitch;
  const counters = datapaths.flatMap((it) => it.counterArrays());
  const sum = (index: number) => sumCounter(counters, index);
  // A kernel port's errors are its interface's, which include frames that no rule has sent.
  const workerPorts = workers?.portTraffic() ?? [];
  const sumPorts = (name: "queueDrops" | "sendErrors") =>
    workerPorts.reduce((total, port) => total + port[name], 0);
  return {
    ...readStatus(flowSwitch),
    masks: classifier.masks,
    packetsByWorker: workers?.counterArrays().map((worker) => worker[Counter.packets]) ?? [],
    cache: {
      hits: sum(Counter.cacheHits),
      misses: sum(Counter.cacheMisses),
      evictions: sum(Counter.cacheEvictions),
    },
    drops: {
      noOutput: sum(Counter.noOutput),
      ...kernel?.gate && { access: sum(Counter.access) },
      undelivered: sum(Counter.undelivered),
      unreadable: sum(Counter.unreadable),
      looped: sum(Counter.looped),
      badLength: sum(Counter.badLength),
      busy: sum(Counter.busy),
      queueFull: sumPorts("queueDrops"),
      receiveErrors: sum(Counter.receiveErrors),
      sendErrors: sum(Counter.sendErrors) + sumPorts("sendErrors"),
    },
    ports: [...workerPorts, ...kernel?.portTraffic() ?? []],
    tables: [
      ...classifier.statistics().map((statistics, width) => (
        { name: `rules, ${4 * KEY_WIDTHS[width]}-byte keys`, ...statistics }
      )),
      ...datapaths.flatMap((it) => it.tableStatistics()),
    ],
  };
}
