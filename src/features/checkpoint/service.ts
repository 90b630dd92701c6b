/** Joins checkpoints and the guard to the database's commits. @module */
import { UserError } from "../../base/errors.ts";
import { retry } from "../../base/retry.ts";
import type { Changes, Manager, ManagerContext } from "../../manager/manager.ts";
import { StoreBusy } from "../../osps/disk.ts";
import type { ChangeSet } from "../../ovsdb/change_set.ts";
import type { PlainValues } from "../../ovsdb/plain_row.ts";
import { Busy, OvsdbError } from "../../ovsdb/error.ts";
import type { FlashReserve } from "../../psm/flash_reserve.ts";
import { type CheckpointOptions, Checkpoints } from "./checkpoints.ts";
import { Guard, type GuardOptions } from "./guard.ts";
import { watchedTablesOf } from "./guarded_tables.ts";
import type { CheckpointStatus } from "./reports.ts";

export type CheckpointManagerOptions = CheckpointOptions & Omit<GuardOptions, "clock" | "wake"> & {
  readonly reserve: FlashReserve;
};

const LOCKED_STORE_RETRY = {
  intervalMs: 20,
  patienceMs: 3000,
  isPassing: (error: unknown) => error instanceof Busy || error instanceof StoreBusy,
};

export class CheckpointManager implements Manager {
  readonly #checkpoints: Checkpoints;
  readonly #guard: Guard;
  readonly #detachLog: () => void;
  readonly #detachVeto: () => void;

  constructor(
    private readonly options: CheckpointManagerOptions,
    private readonly context: ManagerContext,
  ) {
    this.#checkpoints = new Checkpoints(options, context);
    this.#guard = new Guard(this.#checkpoints, { ...options, ...context });
    // From before the restore, which may bring rows that an import has put on flash alone.
    this.#detachLog = options.database.attachLog({
      commit: (changeSet) => this.#cover(changeSet),
      undo: () => this.#uncover(),
      convert: () => this.#refuseConversionIfOpen(),
    }, { isFirst: true });
    this.#detachVeto = options.database.addBatchVeto((changeSet, first) =>
      !this.#guard.mayBatch(changeSet, first)
    );
  }

  get tables(): readonly string[] {
    return watchedTablesOf(this.context.db.schema);
  }

  start(): void {
    this.#checkpoints.start();
    this.#guard.start();
  }

  changed(changes: Changes): void {
    this.#guard.committed(changes.cause === "load" ? [] : changes.rows);
    if (changes.cause === "load" || this.#checkpoints.open === undefined) return;
    this.#checkpoints.journal.committed(changes);
  }

  reconcile(): void {
    try {
      this.#guard.confirmIfProved();
    } finally {
      this.#checkpoints.rollBackIfDue();
    }
  }

  begin(seconds: number): void {
    this.#checkpoints.begin(seconds);
  }

  /** The guard's own confirmations leave the reserve alone, or a controller could use it all up. */
  confirm(): Promise<void> {
    const { reserve } = this.options;
    return this.#whenUnlocked(() => reserve.spendOn(() => this.#checkpoints.confirm()));
  }

  rollBack(): Promise<void> {
    return this.#whenUnlocked(() => this.#checkpoints.rollBack("command"));
  }

  routerState(): PlainValues {
    return this.#checkpoints.routerState();
  }

  forget(): void {
    this.#checkpoints.forget();
  }

  status(): CheckpointStatus {
    return this.#checkpoints.status();
  }

  stop(): void {
    this.#detachLog();
    this.#detachVeto();
    this.#guard.stop();
    this.#checkpoints.stop();
  }

  #cover(changeSet: ChangeSet): void {
    asOvsdbError(() => this.#guard.admit(changeSet));
    if (this.#checkpoints.open === undefined) return;
    const isOwners = this.#guard.isOwner(changeSet.author);
    try {
      asOvsdbError(() => this.#checkpoints.journal.cover(changeSet, { isOwners }));
    } catch (error) {
      this.#uncover();
      throw error;
    }
  }

  #uncover(): void {
    this.#checkpoints.journal.uncover();
    this.#guard.undo();
  }

  #refuseConversionIfOpen(): void {
    if (this.#checkpoints.open === undefined) return;
    throw new OvsdbError("not allowed", "a checkpoint is open; confirm it or roll back first");
  }

  #whenUnlocked(action: () => void): Promise<void> {
    return retry({ ...LOCKED_STORE_RETRY, clock: this.context.clock }, action);
  }
}

/** A file in `runDir` that cannot be written fails the commit with an error for its client. */
function asOvsdbError(action: () => void): void {
  try {
    action();
  } catch (cause) {
    if (cause instanceof OvsdbError || !(cause instanceof UserError)) throw cause;
    throw new OvsdbError("I/O error", cause.message, { cause });
  }
}
