/** The flows' manager: rows become the switch's rules, and their outcomes become rows. @module */
import { isExpected } from "../base/linux.ts";
import type { Changes, Manager, ManagerContext, Problem } from "../manager/manager.ts";
import { type Bridge, type BridgeSettings, numberBridges } from "./bridge.ts";
import { FlowQueries } from "./control/queries.ts";
import { readStatus } from "./control/inspect.ts";
import { canJudgeInBatch, refuseLapses } from "./database/lapses.ts";
import { missingNameProblems } from "./database/missing_names.ts";
import {
  bridgeProblems,
  limitationProblems,
  logOutcomes,
  portProblems,
  ruleProblems,
} from "./database/problems.ts";
import { refuseOverShare } from "./database/role_share.ts";
import { RuleRows } from "./database/rule_rows.ts";
import { StateRows } from "./database/state_rows.ts";
import type { State } from "./database/state_values.ts";
import { FLOW_TABLES } from "./database/tables.ts";
import type { KernelGate } from "./kernel/gate/gate.ts";
import type { AccessPolicy, Gate, GateOwner } from "./kernel/gate_types.ts";
import type { FlowStatus } from "./status.ts";
import { Switch } from "./switch.ts";

export interface FlowOptions {
  readonly bridges: BridgeSettings;
  readonly workers: number;
  readonly stateDir: string;
  readonly runDir: string;
}

export class FlowManager implements Manager, GateOwner {
  readonly tables = FLOW_TABLES;
  readonly #bridges: ReadonlyMap<string, Bridge>;
  readonly #stateRows: StateRows;
  /** Made by `start`, so that no packet meets rules that are only half restored. */
  #running: {
    readonly flowSwitch: Switch;
    readonly ruleRows: RuleRows;
    readonly queries: FlowQueries;
  } | undefined;
  #devices: { readonly gate: KernelGate; firstPolicy(): AccessPolicy } | undefined;
  /** Whether the rule set has changes that are not yet in force. */
  #isBehind = false;
  /**
   * Finding these reads every rule, and `Router_State` asks often. They stay true until a rule, a tag,
   * a bridge's failure or the kernel's list of ports changes.
   */
  #ruleProblems: { readonly ports: unknown; readonly problems: Problem[] } | undefined;

  constructor(private readonly context: ManagerContext, private readonly options: FlowOptions) {
    this.#bridges = new Map(numberBridges(options.bridges).map((it) => [it.name, it]));
    this.#stateRows = new StateRows(
      context.db,
      (bridge) => this.#bridges.has(bridge),
      (rule) => this.#stateOf(rule),
    );
  }

  async useGate(firstPolicy: () => AccessPolicy): Promise<Gate> {
    const { KernelGate } = await import("./kernel/gate/gate.ts");
    const bridges = [...this.#bridges.values()].filter((bridge) => bridge.kernel);
    const gate = new KernelGate({
      bridgeNames: bridges.map(({ name }) => name),
      failure: () => {
        const { flowSwitch } = this;
        if (flowSwitch === undefined) return "the flows have not started";
        return flowSwitch.kernel?.failureOfAny();
      },
    });
    this.#devices = { gate, firstPolicy };
    return gate;
  }

  check(changes: Changes, freeBytes: number): void {
    this.#stateRows.check(changes, freeBytes);
    // The seed, a restore, an import and a rollback must go through, whatever becomes of the rules.
    if (this.#running === undefined || changes.author.kind !== "client") return;
    // These changes are of earlier transactions, which `reconcile` would commit in any case.
    if (this.#isBehind) this.#commitRules();
    refuseOverShare(this.#running.flowSwitch.ruleSet, this.#bridges, changes);
    refuseLapses(this.#running.flowSwitch, this.#bridges, changes);
  }

  mayBatch(changes: Changes): boolean {
    return this.#running !== undefined &&
      canJudgeInBatch(this.#running.flowSwitch, this.#bridges, changes);
  }

  changed(changes: Changes): void {
    this.#stateRows.changed(changes);
    if (this.#running === undefined) return;
    this.#isBehind = true;
    if (changes.cause === "load") this.#load();
    else for (const change of changes.rows) this.#running.ruleRows.apply(change);
  }

  /** Resolves once the rules are in force and the Workers run. */
  async start(): Promise<void> {
    const { db, logger, clock } = this.context;
    const { workers, stateDir, runDir } = this.options;
    const flowSwitch = new Switch({
      bridges: [...this.#bridges.values()],
      workers,
      stateDir,
      runDir,
      logger,
      clock,
      gate: this.#devices?.gate,
      onFailureChanged: (bridge) => this.#restate(bridge),
    });
    this.#running = {
      flowSwitch,
      ruleRows: new RuleRows(flowSwitch.ruleSet, this.#bridges),
      queries: new FlowQueries(flowSwitch, db),
    };
    this.#load();
    this.#commitRules();
    this.#setFirstPolicy();
    await flowSwitch.start();
  }

  reconcile(): void {
    if (this.#isBehind) this.#commitRules();
    this.#stateRows.write();
  }

  /** A refused rule has taken effect. One that the kernel could not be given has not. */
  hasTakenEffect(): boolean {
    return !this.#isBehind && (this.#running?.flowSwitch.hasTakenEffect() ?? false);
  }

  problems(): Problem[] {
    if (this.#running === undefined) return [];
    const { flowSwitch, ruleRows } = this.#running;
    const { ruleSet, kernel, workers } = flowSwitch;
    if (this.#ruleProblems === undefined || this.#ruleProblems.ports !== kernel?.ports) {
      const problems = [
        ...ruleProblems(ruleSet.rules.values()),
        ...missingNameProblems(flowSwitch, ruleRows.unconfigured),
      ];
      this.#ruleProblems = { ports: kernel?.ports, problems };
    }
    return [
      ...kernel?.problems() ?? [],
      ...bridgeProblems(this.#bridges.values()),
      ...portProblems(workers?.portStatuses() ?? []),
      ...this.#ruleProblems.problems,
      ...limitationProblems(flowSwitch),
    ];
  }

  status(): FlowStatus {
    return readStatus(this.#running!.flowSwitch);
  }

  /** Undefined until the start. */
  get flowSwitch(): Switch | undefined {
    return this.#running?.flowSwitch;
  }

  get queries(): FlowQueries {
    return this.#running!.queries;
  }

  /** Returns the interfaces that had rules, or null if there is no kernel bridge. */
  detach(): string[] | null {
    return this.#running!.flowSwitch.kernel?.detach() ?? null;
  }

  async stop(): Promise<void> {
    await this.#running?.flowSwitch.stop();
  }

  /** If that fails, the rules still start, and an earlier run's policy stays. */
  #setFirstPolicy(): void {
    try {
      this.#devices?.gate.setPolicy(this.#devices.firstPolicy());
    } catch (error) {
      const { logger } = this.context;
      if (isExpected(error)) logger.error(`the devices' access cannot be set: ${error.message}`);
      else logger.bug("the devices' first policy", error);
    }
  }

  #load(): void {
    this.#running!.ruleRows.load((table) => this.context.db.rows(table));
  }

  #commitRules(): void {
    const outcomes = this.#running!.flowSwitch.commit();
    this.#isBehind = false;
    this.#ruleProblems = undefined;
    for (const { uuid } of outcomes) this.#stateRows.markDue(uuid);
    logOutcomes(this.context.logger, outcomes);
  }

  #restate(bridge: Bridge): void {
    this.#ruleProblems = undefined;
    for (const { uuid, row } of this.#running!.flowSwitch.ruleSet.rules.values()) {
      if (row.bridge === bridge) this.#stateRows.markDue(uuid);
    }
    this.context.wake();
  }

  #stateOf(uuid: string): State | undefined {
    const { flowSwitch } = this.#running!;
    const rule = flowSwitch.ruleSet.rules.get(uuid);
    if (rule === undefined) return undefined;
    const { bridge, token } = rule.row;
    const { success, reason } = flowSwitch.outcomeOf(rule);
    return { bridge: bridge.name, token, success, reason, openflow_config: uuid };
  }
}
