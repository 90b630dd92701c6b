/**
 * The guard opens a checkpoint for a controller's change, and makes that controller its owner. It
 * decides which transactions may join the checkpoint, and leaves the rest to a `Proof`.
 * @module
 */
import { UserError } from "../../base/errors.ts";
import { CONFIG_TABLE } from "../../flow/database/tables.ts";
import type { ChangedRow } from "../../manager/manager.ts";
import { formatTarget, parseTarget } from "../../net/target.ts";
import type { Author, ChangeSet, RowChange } from "../../ovsdb/change_set.ts";
import type { Row } from "../../ovsdb/row.ts";
import { requestMadeBy } from "../../psm/erase_requests.ts";
import { digestChange } from "./change_digest.ts";
import type { Checkpoints } from "./checkpoints.ts";
import {
  CONNECTION_TABLES,
  guardedTablesOf,
  isGuarded,
  MANAGER_TABLE,
  RULE_TABLES,
  WAN_TABLE,
} from "./guarded_tables.ts";
import { type OwnersChange, Proof, type ProofOptions } from "./proof.ts";
import { RulesCheck, type RulesCheckOptions } from "./rules_check.ts";
import { Turns } from "./turns.ts";
import { WayBack, type WayChanges } from "./way_back.ts";

export interface GuardOptions
  extends RulesCheckOptions, Omit<ProofOptions, "releaseOwner" | "whyNoProof" | "loadDialCheck"> {
  readonly runDir: string;
  /** Undefined without `guard`. A checkpoint that an earlier run opened is still seen through. */
  readonly guardSeconds: number | undefined;
}

interface Admitted {
  /** One for each transaction. */
  readonly changes: readonly OwnersChange[];
  readonly opens: boolean;
  readonly addedRemotes: readonly string[];
  readonly wayChanges: WayChanges;
}

/** A client with a role may change so little that it cannot vouch for the rest. */
function isController({ isDialled, role }: Author): boolean {
  return isDialled === true && !role;
}

export class Guard {
  readonly #turns = new Turns();
  readonly #rulesCheck: RulesCheck;
  #proof: Proof | undefined;
  /** The commit under way, if it is a guarded change of the owner's. */
  #admitted: Admitted | undefined;

  constructor(private readonly checkpoints: Checkpoints, private readonly options: GuardOptions) {
    this.#rulesCheck = new RulesCheck(checkpoints, options);
    checkpoints.onClose = ({ remotes }, isRolledBack) => {
      this.#proof?.stop();
      this.#proof = undefined;
      this.#rulesCheck.reset();
      this.#turns.releaseAll();
      if (isRolledBack) remotes.forEach((name) => options.controllers.controller(name)?.retryNow());
    };
  }

  /** Takes up the checkpoint that an earlier run left open. */
  start(): void {
    if (this.#owner !== undefined) this.#proof = this.#newProof({ isResumed: true });
  }

  stop(): void {
    this.#proof?.save();
    this.#proof?.stop();
  }

  /** Whether a rollback would undo this author's changes. */
  isOwner(author: Author): boolean {
    return this.#owner === undefined || (isController(author) && author.name === this.#owner);
  }

  /**
   * A batch is logged under its first author, so a controller shares one with nobody. What the guard
   * makes of some rows depends on others, as they were right after the transaction.
   */
  mayBatch(changeSet: ChangeSet, first: Author): boolean {
    const { changes, author } = changeSet;
    if (!this.#watches(author) && !this.#watches(first)) return true;
    if (this.#hidesGuardedRow(changeSet)) return false;
    const dependsOnOthers = ({ table: { name, outgoing } }: RowChange) =>
      outgoing.length > 0 || name === WAN_TABLE || CONNECTION_TABLES.includes(name);
    return author === first && !this.#guardedAmong(changes).some(dependsOnOthers);
  }

  /**
   * Call before each commit is logged. Opens a checkpoint if the commit needs one. Throws a
   * UserError if the commit is refused, or must wait.
   */
  admit(changeSet: ChangeSet): void {
    const { checkpoints, options: { guardSeconds } } = this;
    const { author, parts = [changeSet] } = changeSet;
    this.#admitted = undefined;
    if (!this.#watches(author)) return;
    const guarded = this.#guardedAmong(changeSet.changes);
    const asksToErase = changeSet.changes.some(requestMadeBy);
    if (guarded.length === 0 && !asksToErase) return;
    this.#awaitTurn(author);
    const changes = parts.flatMap((part) => this.#describe(part) ?? []);
    for (const { fingerprint } of changes) checkpoints.checkNotRefused(fingerprint);
    const opens = checkpoints.open === undefined;
    if (opens) checkpoints.beginFor(author.name, guardSeconds!);
    else if (this.#owner === undefined) return;
    const addedRemotes = guarded.flatMap((it) => this.#remoteAddedBy(it));
    const wayChanges = this.#wayBack.with(checkpoints.open!.wayChanges ?? {}, guarded);
    // An erase may take stored rules away.
    if (asksToErase) wayChanges[CONFIG_TABLE] = true;
    this.#admitted = { changes, opens, addedRemotes, wayChanges };
  }

  /** Call if the commit has failed after `admit`. */
  undo(): void {
    if (this.#admitted?.opens) this.checkpoints.cancel();
    this.#admitted = undefined;
  }

  /** Call once a commit to the guarded tables is final. */
  committed(rows: readonly ChangedRow[]): void {
    if (this.#admitted || rows.some(({ table }) => RULE_TABLES.includes(table))) {
      this.#rulesCheck.reset();
    }
    if (this.#admitted === undefined) return;
    const { changes, addedRemotes, wayChanges } = this.#admitted;
    this.#admitted = undefined;
    const remotes = [...new Set([...this.checkpoints.open!.remotes, ...addedRemotes])];
    if (addedRemotes.length > 0 || Object.keys(wayChanges).length > 0) {
      this.checkpoints.update({ remotes, wayChanges });
    }
    this.#proof ??= this.#newProof({ isResumed: false });
    for (const change of changes) this.#proof.add(change);
  }

  confirmIfProved(): void {
    this.#proof?.confirmIfProved();
  }

  /** Undefined unless the guard's checkpoint is open. */
  get #owner(): string | undefined {
    return this.checkpoints.open?.remotes[0];
  }

  /** An owner that never pauses would keep its checkpoint open, and the others waiting, for ever. */
  get #isOwnersTurnOver(): boolean {
    return this.#proof?.hasSucceeded === true && this.#turns.isAnotherWaiting;
  }

  /** Whether this author's changes may open a checkpoint, or have to wait for one. */
  #watches(author: Author): boolean {
    const isOn = this.options.guardSeconds !== undefined || this.#owner !== undefined;
    return isOn && isController(author);
  }

  #guardedAmong(changes: readonly RowChange[]): RowChange[] {
    const guarded = guardedTablesOf(this.options.database.schema);
    return changes.filter((it) => isGuarded(guarded, it));
  }

  /** A row that a batch changes back must become the owner's, and the journal sees net changes. */
  #hidesGuardedRow({ changes, parts }: ChangeSet): boolean {
    if (parts === undefined) return false;
    const shown = new Set(this.#guardedAmong(changes).map(({ uuid }) => uuid));
    return this.#guardedAmong(parts.flatMap((part) => part.changes))
      .some(({ table, uuid }) => !shown.has(uuid) && table.rows.has(uuid));
  }

  /** Returns undefined for a transaction that is not guarded. */
  #describe({ changes }: ChangeSet): OwnersChange | undefined {
    const guarded = this.#guardedAmong(changes);
    const eraseRequests = changes.flatMap((it) => requestMadeBy(it) ?? []);
    if (guarded.length === 0 && eraseRequests.length === 0) return undefined;
    const tables = eraseRequests.length > 0 ? undefined : guarded.map(({ table }) => table.name);
    return { ...digestChange(this.options.database, changes, guarded, eraseRequests), tables };
  }

  #awaitTurn(author: Author): void {
    if (!this.isOwner(author)) throw this.#turns.wait(false);
    if (this.#isOwnersTurnOver || this.#proof?.holdsOwner) throw this.#turns.wait(true);
  }

  #newProof(origin: { isResumed: boolean }): Proof {
    const releaseOwner = () => {
      if (!this.#isOwnersTurnOver) this.#turns.releaseOwner();
    };
    const whyNoProof = (remote: string) =>
      this.#wayBack.whyNoProof(remote, this.checkpoints.open!.wayChanges ?? {}) ??
        this.#rulesCheck.objectionTo(remote);
    const loadDialCheck = () => this.#rulesCheck.load();
    return new Proof(
      this.checkpoints,
      { ...this.options, releaseOwner, whyNoProof, loadDialCheck },
      origin,
    );
  }

  /** PSM starts after the guard, so its view is looked up when it is needed. */
  get #wayBack(): WayBack {
    return new WayBack(this.options.store.keeper!.view, (row) => this.#remoteOf(row));
  }

  /** A controller that was dialled already is not added by a new row, and may not vouch for it. */
  #remoteAddedBy({ table, before, after }: RowChange): string[] {
    if (table.name !== MANAGER_TABLE || after === undefined) return [];
    const name = this.#remoteOf(after);
    if (name === undefined || (before !== undefined && this.#remoteOf(before) === name)) return [];
    return this.options.controllers.controller(name) ? [] : [name];
  }

  /** Returns the remote that a `Manager` row dials, if any. */
  #remoteOf(row: Row): string | undefined {
    const table = this.options.database.table(MANAGER_TABLE)!;
    if (!table.schema.columnsByName.has("target")) return undefined;
    try {
      const parsed = parseTarget(String(table.get(row, "target")), this.options.runDir);
      return parsed.passive ? undefined : formatTarget(parsed);
    } catch (error) {
      if (error instanceof UserError) return undefined;
      throw error;
    }
  }
}
