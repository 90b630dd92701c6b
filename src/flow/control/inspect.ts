/** Reads the switch's state for `status`, `flow dump` and `flow stats`. @module */
import type { Bridge } from "../bridge.ts";
import { monotonicSeconds } from "../ports/linux.ts";
import type { AddressReport, PortReport, RuleReport, StatsReport } from "./reports.ts";
import type { Rule } from "../rule_set.ts";
import type { FlowStatus } from "../status.ts";
import type { Switch } from "../switch.ts";
import { Counter, PortCounter, portCountersAt, sumCounter } from "../tables/counters.ts";
import { KEY_WIDTHS } from "../tables/layout.ts";

export function describeRule({ uuid, row }: Rule): RuleReport {
  const { bridge, table, priority, token, match, actions } = row;
  return { uuid, bridge: bridge.name, table, priority, token, rule: match, action: actions };
}

export function readStatus({ bridges, ruleSet, pool, portSet, counters }: Switch): FlowStatus {
  return {
    bridges: bridges.map(({ name }) => name),
    rules: ruleSet.rules.size,
    refusedRules: [...ruleSet.rules.values()].filter(({ error }) => error).length,
    flows: ruleSet.classifier.flows,
    workers: pool.size,
    runningWorkers: pool.running,
    workerRestarts: pool.restarts,
    packets: sumCounter(counters, Counter.packets),
    ports: portSet.ports.map(({ bridge, number, name, state = "absent", problem, notHidden }) => (
      { bridge: bridge.name, number, name, state, problem, notHidden }
    )),
  };
}

export function readAddresses(datapath: Switch, bridge: Bridge): AddressReport[] {
  return datapath.macs.list(bridge.index, monotonicSeconds()).map((address) => (
    { bridge: bridge.name, ...address, portName: bridge.ports[address.port - 1] }
  ));
}

export function readStats(datapath: Switch): StatsReport {
  const { ruleSet: { classifier }, portSet, counters, cache, macs } = datapath;
  const status = readStatus(datapath), sum = (index: number) => sumCounter(counters, index);
  const ports = portSet.ports.map((port, index): PortReport => {
    const count = (counter: number) => sum(portCountersAt(index) + counter);
    portSet.countQueueDrops(port);
    return {
      ...status.ports[index],
      receivedPackets: count(PortCounter.receivedPackets),
      receivedBytes: count(PortCounter.receivedBytes),
      sentPackets: count(PortCounter.sentPackets),
      sentBytes: count(PortCounter.sentBytes),
      sendErrors: count(PortCounter.sendErrors),
      queueDrops: port.queueDrops,
    };
  });
  macs.expire(monotonicSeconds());
  return {
    ...status,
    masks: classifier.masks,
    packetsByWorker: counters.map((worker) => worker[Counter.packets]),
    cache: {
      hits: sum(Counter.cacheHits),
      misses: sum(Counter.cacheMisses),
      evictions: sum(Counter.cacheEvictions),
    },
    drops: {
      noOutput: sum(Counter.noOutput),
      undelivered: sum(Counter.undelivered),
      unreadable: sum(Counter.unreadable),
      looped: sum(Counter.looped),
      badLength: sum(Counter.badLength),
      busy: sum(Counter.busy),
      queueFull: ports.reduce((total, port) => total + port.queueDrops, 0),
      receiveErrors: sum(Counter.receiveErrors),
      sendErrors: ports.reduce((total, port) => total + port.sendErrors, 0),
    },
    ports,
    tables: [
      ...classifier.statistics().map((statistics, width) => (
        { name: `rules, ${4 * KEY_WIDTHS[width]}-byte keys`, ...statistics }
      )),
      { name: "flow cache", ...cache.table.statistics() },
      { name: "MAC addresses", ...macs.table.statistics() },
    ],
  };
}
