/** The devices' manager. It joins what is seen on the LAN with what the rows decide. @module */
import { messageOf, UserError } from "../../base/errors.ts";
import { isExpected } from "../../base/linux.ts";
import { normalMac } from "../../base/mac.ts";
import type { Gate } from "../../flow/kernel/gate_types.ts";
import { badArgument } from "../../manager/command.ts";
import type {
  Changes,
  Manager,
  ManagerContext,
  ManagerDatabase,
  Problem,
} from "../../manager/manager.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import type { FlashReserve } from "../../psm/flash_reserve.ts";
import { checkChanges, checkPeriods } from "./deciding/check.ts";
import { Decider } from "./deciding/decider.ts";
import type { HomeClock } from "./deciding/home_clock.ts";
import { Registry } from "./deciding/registry.ts";
import { type Change, Edits } from "./edits.ts";
import { Queries } from "./queries.ts";
import type { DeviceReport } from "./reports.ts";
import type { Lan, Sighting } from "./seeing/lan_types.ts";
import { CLOCK_NOTES, type DevicesStatus } from "./status.ts";
import { CONFIG_TABLE, OWN_TABLES } from "./tables.ts";

export class DevicesManager implements Manager {
  readonly tables: readonly string[];
  readonly db: ManagerDatabase;
  readonly decider: Decider;
  readonly #queries: Queries;
  readonly #edits: Edits;
  /** Why the kernel has refused the last policy, if it has. */
  #refusal: string | undefined;

  constructor(
    private readonly context: ManagerContext,
    private readonly gate: Gate,
    private readonly lan: Lan,
    clock: HomeClock,
    readonly reserve: FlashReserve,
  ) {
    this.tables = [...OWN_TABLES, ...lan.tables];
    this.db = context.db;
    this.decider = new Decider(context, clock, gate, () => lan.gateways());
    this.#queries = new Queries(this.db, this.decider, lan, () => this.#failure);
    this.#edits = new Edits(
      this.#queries,
      this.decider,
      lan,
      gate,
      (change, isUrgent) => this.#commit(change, isUrgent),
    );
  }

  get rowLimits(): Record<string, number> {
    return Object.fromEntries(OWN_TABLES.map((it) => [it, this.db.schema.tables.get(it)!.maxRows]));
  }

  /** For a read command. The answers are live. */
  queries(): Queries {
    this.#followTime();
    this.lan.refresh();
    return this.#queries;
  }

  /** For a write command. */
  edits(): Edits {
    this.#followTime();
    return this.#edits;
  }

  /** Returns the MAC address that WHO means, for a command that takes no group. */
  findDevice(who: string): string {
    const target = this.queries().find(who);
    if (target.kind === "group") throw badArgument("who", "this takes one device, not a group");
    return target.mac;
  }

  report(mac: string): DeviceReport {
    return this.#queries.device(mac);
  }

  leaseOf(mac: string): Sighting["lease"] {
    return this.lan.sightings().get(mac)?.lease;
  }

  check(changes: Changes): void {
    checkChanges(changes, this.db, this.decider.registry);
  }

  /** `check` judges each row by itself, and the schedules by their total, so net changes will do. */
  mayBatch(): boolean {
    return true;
  }

  changed(changes: Changes): void {
    if (changes.cause === "load") {
      const mac = this.db.schema.tables.get(CONFIG_TABLE)?.columnsByName.get("mac");
      if (mac !== undefined) mac.respell = (typed) => normalMac(typed) ?? typed;
      this.decider.rowsChanged(Registry.read(this.db));
    } else {
      const rows = changes.rows.filter(({ table }) => OWN_TABLES.includes(table));
      if (rows.length > 0) this.decider.rowsChanged(this.decider.registry.after(this.db, rows));
    }
    this.lan.changed(changes);
  }

  start(): void {
    this.lan.start();
  }

  reconcile(): void {
    try {
      this.#enforce();
      this.decider.tidy();
      if (this.decider.registry.hasStoredRow) this.reserve.fill();
    } finally {
      this.lan.writeRows((mac) => this.#queries.standing(mac));
    }
  }

  hasTakenEffect(): boolean {
    return this.decider.isGiven && this.gate.failure() === undefined;
  }

  problems(): Problem[] {
    const problems = [...this.decider.problems(), ...this.gate.problems(), ...this.lan.problems()];
    if (this.#queries.clockState() !== "unset") return problems;
    return [...problems, { kind: "clock", text: CLOCK_NOTES.unset }];
  }

  status(): DevicesStatus {
    return this.queries().status();
  }

  stop(): void {
    this.decider.stop();
    this.lan.stop();
  }

  #followTime(): void {
    if (this.decider.refresh()) this.context.wake();
  }

  /** Why access is not in force, if it is not. */
  get #failure(): string | undefined {
    return this.#refusal ?? this.gate.failure();
  }

  #enforce(): void {
    try {
      this.decider.enforce();
      this.#refusal = undefined;
    } catch (cause) {
      if (!isExpected(cause)) throw cause;
      this.#refusal = `the kernel refuses the policy: ${messageOf(cause)}`;
      throw new UserError(this.#refusal, 1, { cause });
    }
  }

  /** A refusal shows in `#failure`. */
  #tryToEnforce(registry: Registry): void {
    this.decider.rowsChanged(registry);
    try {
      this.#enforce();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
    }
  }

  /**
   * Commits a command's change, and puts it in force. The host neither checks a manager's own commit
   * nor tells it of one.
   */
  #commit(change: Change, isUrgent = false): void {
    const before = this.decider.registry;
    const write = () =>
      this.db.write((transaction) => {
        // After an attempt that flash has refused, `change` must not find the row that it made then.
        this.decider.rowsChanged(before);
        const after = before.after(this.db, change(transaction));
        if (isUrgent) this.#tryToEnforce(after);
        checkPeriods(after, before);
        return after;
      });
    let registry = before;
    try {
      registry = this.reserve.spendOn(write);
    } catch (cause) {
      if (!(cause instanceof OvsdbError)) throw cause;
      throw new UserError(`nothing has changed: ${cause.details}${adviceFor(cause)}`, 1, { cause });
    } finally {
      this.#tryToEnforce(registry);
      this.context.wake();
    }
    const failure = this.#failure;
    if (failure !== undefined) throw new UserError(`stored, but not in force yet: ${failure}`);
  }
}

function adviceFor({ tag, details }: OvsdbError): string {
  if (tag === "I/O error") {
    return '; until flash can be written, "ovsagent flow detach" frees every device';
  }
  return details.includes("rows, and may have") ? "; first forget one that you no longer need" : "";
}
