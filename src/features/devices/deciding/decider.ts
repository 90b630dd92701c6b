/** Keeps the gate's policy in step with the rows and with the time. @module */
import { Timer } from "../../../base/clock.ts";
import type { AccessPolicy, Gate } from "../../../flow/kernel/gate_types.ts";
import type { ManagerContext, Problem } from "../../../manager/manager.ts";
import { OvsdbError } from "../../../ovsdb/error.ts";
import type { PlainValues } from "../../../ovsdb/plain_row.ts";
import { CONFIG_TABLE, type ConfigRow, GROUP_TABLE } from "../tables.ts";
import type { HomeClock } from "./home_clock.ts";
import { Plan } from "./plan.ts";
import { Registry, type Row } from "./registry.ts";

/** How soon a new date or time zone is noticed, while any row depends on the time. */
const LOOK_MS = 2000;
/** How long `tidy` waits after flash has refused it. */
const TIDY_RETRY_MS = 10 * 60_000;

export class Decider {
  readonly #timer: Timer;
  #registry: Registry;
  #plan: Plan | undefined;
  /** The plan that the gate has, and the one whose rows are tidy. */
  #given: Plan | undefined;
  #tidied: Plan | undefined;
  #tidyFromMs = 0;

  constructor(
    private readonly context: ManagerContext,
    readonly clock: HomeClock,
    private readonly gate: Gate,
    private readonly gateways: () => ReadonlySet<string>,
  ) {
    this.#timer = new Timer(context.clock);
    this.#registry = Registry.read(context.db);
  }

  get registry(): Registry {
    return this.#registry;
  }

  /** The last plan. After `refresh`, it is the one for the present. */
  get plan(): Plan {
    const last = this.#plan;
    if (last?.registry === this.#registry) return last;
    return this.#plan = last?.withRows(this.#registry) ??
      new Plan(this.#registry, this.clock.read(), this.clock);
  }

  /** Whether the gate has been given the present rows. */
  get isGiven(): boolean {
    return this.#given?.registry === this.#registry;
  }

  rowsChanged(registry: Registry): void {
    this.#registry = registry;
  }

  /** Returns whether the plan was out of date. */
  refresh(): boolean {
    this.#registry = this.#registry.withGateways(this.gateways());
    const reading = this.clock.read();
    if (this.#plan !== undefined && this.plan.isValidAt(reading)) return false;
    this.#plan = new Plan(this.#registry, reading, this.clock);
    return true;
  }

  /** For the flows, which need a policy before this manager starts. */
  firstPolicy(): AccessPolicy {
    this.refresh();
    return this.plan.policy;
  }

  /** Gives the gate the present policy, unless it has that. Throws what the gate throws. */
  enforce(): void {
    this.refresh();
    const { plan } = this;
    try {
      if (plan !== this.#given) this.gate.setPolicy(plan.policy);
      this.#given = plan;
    } finally {
      this.#wait(plan);
    }
  }

  /**
   * Makes the rows say what is in force. A lapsed pause that stayed would come back whenever the
   * clock is behind, and its `until` would cancel the next `paused` that a controller sets.
   */
  tidy(): void {
    const { plan, context: { db, clock } } = this;
    if (plan === this.#tidied || clock.now() < this.#tidyFromMs) return;
    const { devices, groups } = plan.registry;
    const edits = [
      ...Array.from(devices.values(), (row) => this.#editOf(CONFIG_TABLE, row)),
      ...Array.from(groups.values(), (row) => this.#editOf(GROUP_TABLE, row)),
    ].filter(({ values }) => Object.keys(values).length > 0);
    try {
      db.write((tx) =>
        edits.forEach(({ table, uuid, values }) => tx.update(table, { _uuid: uuid }, values))
      );
    } catch (error) {
      // The plan is right without the edits, and PSM reports flash that cannot be written.
      if (!(error instanceof OvsdbError)) throw error;
      this.#tidyFromMs = clock.now() + TIDY_RETRY_MS;
      return;
    }
    this.#tidied = plan;
    if (edits.length === 0) return;
    this.rowsChanged(this.#registry.after(db, edits));
    this.enforce();
  }

  problems(): Problem[] {
    return this.plan.problems();
  }

  stop(): void {
    this.#timer.cancel();
  }

  #editOf(table: string, row: Row) {
    const { reading } = this.plan;
    const values: Record<string, PlainValues[string]> = {};
    // The seed and the log are not read as a client's transaction is.
    const mac = table === CONFIG_TABLE ? this.#registry.respellingOf(row as ConfigRow) : undefined;
    if (mac !== undefined) values.mac = mac;
    if (row.until !== undefined) {
      const until = this.clock.corrected(row._uuid, row.until, reading) ?? row.until;
      if (until <= reading.now) values.paused = values.until = undefined;
      else if (until !== row.until) values.until = until;
    }
    return { table, uuid: row._uuid, values };
  }

  /** Timers do not follow the date, so the clock is read again every so often. */
  #wait(plan: Plan): void {
    if (!plan.dependsOnTime) return this.#timer.cancel();
    const leftMs = 1000 * (plan.validUntil - this.clock.exactly());
    this.#timer.start(Math.max(1, Math.min(LOOK_MS, Math.ceil(leftMs))), () => {
      if (this.refresh() || this.#plan !== this.#given) this.context.wake();
      else this.#wait(plan);
    });
  }
}
