/** The running switch: rules, shared tables, ports and Workers. It knows nothing of the database. @module */
import { systemClock } from "../base/clock.ts";
import { UserError } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { didYouMean } from "../base/text.ts";
import type { Bridge } from "./bridge.ts";
import { type Port, PortSet } from "./ports/port_set.ts";
import { type Rule, RuleSet } from "./rule_set.ts";
import { FlowCache } from "./tables/cache.ts";
import { createCounters, ruleTraffic } from "./tables/counters.ts";
import { EPOCH, type SharedTables } from "./tables/layout.ts";
import { MacTable } from "./tables/mac_table.ts";
import { WorkerPool } from "./workers/worker_pool.ts";

export class Switch {
  /** One array for each Worker. */
  readonly counters: readonly Float64Array[];
  readonly ruleSet: RuleSet;
  readonly portSet: PortSet;
  readonly pool: WorkerPool;
  cache = FlowCache.create();
  macs = MacTable.create();
  #isStopping = false;

  /** Workers start in the background: commit the first rules before awaiting anything. */
  constructor(readonly bridges: readonly Bridge[], workers: number, logger: Logger) {
    this.portSet = new PortSet(bridges, workers, logger);
    const { ports } = this.portSet;
    this.counters = Array.from({ length: workers }, () => createCounters(ports.length));
    this.ruleSet = new RuleSet((slot) => ruleTraffic(this.counters, slot));
    this.pool = new WorkerPool(workers, {
      logger,
      clock: systemClock,
      setupOf: (index) => ({
        bridges,
        ruleMemory: this.ruleSet.classifier.memory,
        tables: this.#tables(),
        counters: this.counters[index],
        portFds: ports.map((port) => port.descriptors[index]),
      }),
      onDeath: () => this.#rebuildTables(),
    });
  }

  async start(): Promise<void> {
    await this.pool.started();
    this.portSet.start((lost) => this.#onPortsChanged(lost));
  }

  /** Puts the changes to `ruleSet` in force. Gives the rules that are new or have a new outcome. */
  commit(): readonly Rule[] {
    const { outcomes, tablesReplaced } = this.ruleSet.commit();
    if (tablesReplaced) this.pool.attach(this.#tables());
    return outcomes;
  }

  bridgeNamed(name: string): Bridge {
    const bridge = this.bridges.find((it) => it.name === name);
    if (bridge !== undefined) return bridge;
    const names = this.bridges.map((it) => it.name);
    const hint = didYouMean(name, names) || `; the configuration has ${names.join(", ")}`;
    throw new UserError(`no bridge named "${name}"${hint}`);
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    await this.pool.stop();
    this.portSet.close();
  }

  #tables(): SharedTables {
    const { memory, tables: classifiers } = this.ruleSet.classifier;
    const cache = this.cache.table.memory, macs = this.macs.table.memory;
    return { epoch: memory[EPOCH], classifiers, cache, macs };
  }

  #rebuildTables(): void {
    this.cache = FlowCache.create();
    this.macs = MacTable.create();
    this.ruleSet.classifier.commit(true);
    this.pool.attach(this.#tables());
  }

  #onPortsChanged(lost: readonly Port[]): void {
    if (this.#isStopping) return;
    for (const port of lost) this.macs.forgetPort(port.bridge.index, port.number);
    this.pool.wake();
  }
}
