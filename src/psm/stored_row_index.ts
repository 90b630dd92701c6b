/**
 * Tracks which stored row belongs to each persistent row of the database, and makes the writes that
 * keep flash in step with it. Both the agent and the client of another server use it.
 *
 * Unless another program has changed the store, these are true between writes:
 * - each persistent row of the database has an entry, or is in `unsaved`;
 * - each stored row belongs to exactly one entry, or is held, or is counted in `excess`;
 * - the address of every entry and held row is on flash.
 *
 * The first is false from a restore's first commit until `adopt`, so nothing else may change a
 * persistent row in that time.
 * @module
 */
import { type Bytes, freeBytes } from "../base/bytes.ts";
import { invariant } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { describeDamage, type Store } from "../osps/store.ts";
import type { AliasStore } from "./aliases.ts";
import { type Dirty, Entries } from "./entries.ts";
import { encode } from "./format/encode.ts";
import { describeKept, type Entry, entryFor, keptBy, stillKept } from "./entry.ts";
import { ExcessRows } from "./restore/capacity.ts";
import { UNREFERENCED } from "./restore/linking.ts";
import type { Binding, HeldRow } from "./restore/placement.ts";
import { type PlanOptions, planRestore, type RestorePlan } from "./restore/plan.ts";
import {
  addressText,
  type EncodedRow,
  type RowAddress,
  type StoredRow,
  supplementText,
} from "./format/row_records.ts";
import { RowStore, type StoredRows } from "./format/row_store.ts";
import { type ProblemSummary, summarize } from "./status.ts";
import { type Change, type View, viewBefore } from "./view.ts";

/** A change that is made to flash first, and then to the database: an import or an erase. */
export interface Revision {
  /** The command or event behind it, as `history` names it. */
  readonly cause: string;
  readonly erasesStore?: boolean;
  /** Restore all references from flash again, since the new rows may be their missing targets. */
  readonly relinks?: boolean;
  edit(rows: StoredRows): { remove: readonly RowAddress[]; add: Iterable<EncodedRow> };
  /** Whether to delete all of this table's persistent rows that are not stored afterwards. */
  clears?(table: string): boolean;
  /** Makes further edits in the same write. `options` are those of the plan that will follow. */
  finish?(rowStore: RowStore, options: PlanOptions): void;
}

/** A stored row that is held, or only partly restored. */
export interface Problem {
  readonly address: RowAddress;
  readonly table: string;
  readonly reason: string;
  /** Set if the row is restored, and only these columns are not. */
  readonly columns?: readonly string[];
}

/** A write keeps each of its changes in the heap, so excess rows are removed this many at a time. */
const DISCARDS_PER_WRITE = 16_384;

export class StoredRowIndex {
  /** The held rows that did not fit in memory. `problems` leaves them out. */
  excess = new ExcessRows();
  /** The `maxBytes` of the plans that match the rows again after another program's write. */
  maxBytes = Infinity;
  /** Rows that are missing from flash or differ from it. The next write stores them. */
  unsaved: Dirty = new Map();
  readonly #view: View;
  #entries: Entries;
  /** The held rows, by the key of their main record. */
  #held = new Map<string, HeldRow[]>();
  #rowStore?: RowStore;
  #generation?: number;

  constructor(
    readonly store: Store,
    view: View,
    private readonly logger: Logger,
    private readonly aliasStore?: AliasStore,
  ) {
    this.#view = view;
    this.#entries = new Entries(view);
  }

  /** How many rows of the database are stored. */
  get size(): number {
    return this.#entries.size;
  }

  /** Whether the row came from flash, and not from a client. */
  wasRestored(uuid: string): boolean {
    return this.#entries.get(uuid)?.wasRestored ?? false;
  }

  isPartial(uuid: string): boolean {
    return this.#entries.get(uuid)?.kept !== undefined;
  }

  /** Reads the stored rows. The caller then plans their restore, and adopts the plan. */
  load(): StoredRows {
    return this.store.read(() => this.#readRows());
  }

  /** Like `load`, after changing the stored rows in one batch. Also returns the plan's options. */
  revise(revision: Revision): PlanOptions & { rows: StoredRows } {
    if (revision.erasesStore) this.store.erase(); // While closed, so that it is not read.
    return this.store.batch(() => {
      const bindings = this.bindings(revision.relinks);
      this.#generation = undefined;
      this.#rowStore = undefined;
      const rowStore = new RowStore(this.store);
      const { remove, add } = revision.edit(rowStore.rows());
      const removed = new Map<string, string | undefined>();
      for (const address of remove) {
        rowStore.remove(address);
        removed.set(addressText(address), bindings.get(addressText(address))?.uuid);
        bindings.delete(addressText(address));
      }
      const predecessors = new Map<string, string>();
      for (const row of add) {
        const address = rowStore.add(row);
        const uuid = row.replaces?.[0] && removed.get(addressText(row.replaces[0]));
        if (uuid !== undefined) predecessors.set(addressText(address), uuid);
      }
      const removedUuids = new Set(removed.values());
      for (const [name, table] of rowStore.deletedSeedRows()) {
        if (revision.clears?.(table)) rowStore.setSeedRowDeleted(name, undefined);
      }
      const deletesUnstored = (table: string, uuid: string) =>
        removedUuids.has(uuid) || revision.clears?.(table) === true;
      const options = { bindings, predecessors, deletesUnstored };
      revision.finish?.(rowStore, options);
      this.store.sync({ scrub: remove.length > 0 });
      return { rows: this.#readRows(), ...options };
    });
  }

  /** Rebuilds the index from a plan, once `view` includes that plan's steps. */
  adopt(plan: RestorePlan, view: View = this.#view): void {
    this.#entries = new Entries(this.#view);
    this.unsaved = plan.unsaved;
    this.excess = plan.excess;
    const held = plan.held.slice();
    for (const placement of plan.placements) {
      const { stored, table, uuid } = placement;
      const row = view.rows(table.name).get(uuid);
      if (row === undefined) {
        held.push({ stored, reason: UNREFERENCED });
        continue;
      }
      if (stored.seed !== undefined) view.seeded?.link(uuid, stored.seed);
      const facts = { id: stored.id, kept: keptBy(placement, row), wasRestored: true };
      this.#entries.add(uuid, entryFor(stored, table, row, facts));
    }
    for (const { stored, uuid } of plan.gone) {
      const facts = { id: stored.id, kept: undefined, wasRestored: true };
      this.#entries.add(uuid, entryFor(stored, view.catalog.get(stored.table)!, undefined, facts));
      this.unsaved.set(uuid, stored.table);
    }
    this.#held = Map.groupBy(held, ({ stored }) => stored.key);
    for (const { stored: { id } } of held) if (id !== undefined) this.#entries.reserveId(id);
    this.aliasStore?.save(this.#entries.aliases());
  }

  /** Returns the database row that each stored row is, by `addressText`. */
  bindings(relinks = false): Map<string, Binding> {
    const bindings = new Map<string, Binding>();
    for (const [uuid, entry] of this.#entries) {
      const lacking = [...entry.kept?.unrestoredColumns.keys() ?? []];
      if (relinks && !this.unsaved.has(uuid)) {
        const { references } = this.#view.catalog.get(entry.table)!;
        lacking.push(...references.map(({ name }) => name));
      }
      bindings.set(addressText(entry), { uuid, lacking });
    }
    for (const { stored, binding } of [...this.#held.values()].flat()) {
      if (binding !== undefined) bindings.set(addressText(stored), binding);
    }
    return bindings;
  }

  problems(): Problem[] {
    const problems: Problem[] = [...this.#held.values()].flat()
      .map(({ stored, reason }) => ({ address: stored, table: stored.table, reason }));
    for (const [, entry] of this.#entries) {
      if (entry.kept === undefined) continue;
      const columns = [...entry.kept.unrestoredColumns.keys()];
      problems.push({
        address: entry,
        table: entry.table,
        reason: describeKept(entry.kept),
        columns,
      });
    }
    return problems;
  }

  /** Counts the held, excess and partly restored rows. */
  summary(): ProblemSummary[] {
    return [...summarize(this.problems()), ...this.excess.summarize()];
  }

  /** Yields those of `rows`, which `refresh` has returned, that are excess. */
  *excessAmong(rows: Iterable<StoredRow>): Generator<StoredRow> {
    if (this.excess.count === 0) return;
    const known = new Set(Array.from(this.#entries, ([, entry]) => addressText(entry)));
    for (const { stored } of [...this.#held.values()].flat()) known.add(addressText(stored));
    for (const row of rows) if (!known.has(addressText(row))) yield row;
  }

  /** Removes the excess rows that `isChosen` accepts, in several writes. Returns their number. */
  discardExcess(isChosen: (address: RowAddress) => boolean): number {
    if (this.excess.count === 0) return 0;
    const before = this.excess.count;
    const chosen: (RowAddress & { table: string })[] = [];
    const write = () => {
      this.store.batch(() => {
        this.#rowStore = undefined;
        const rowStore = new RowStore(this.store);
        for (const address of chosen) if (rowStore.has(address)) rowStore.remove(address);
        this.store.sync({ scrub: true });
      });
      for (const { table } of chosen.splice(0)) this.excess.remove(table);
    };
    for (const { key, copy, table } of this.excessAmong(this.refresh())) {
      if (isChosen({ key, copy })) chosen.push({ key, copy, table });
      if (chosen.length === DISCARDS_PER_WRITE) write();
    }
    if (chosen.length > 0) write();
    return before - this.excess.count;
  }

  /** Whether `changes` need a write to flash. Every commit asks, so a no must be quick. */
  concerns(changes: readonly Change[]): boolean {
    for (const change of changes) if (this.#entries.concerns(change)) return true;
    return false;
  }

  /**
   * Writes `changes`, which the view already includes, and all unsaved rows in one batch. If it
   * throws, flash is unchanged and `changes` are forgotten. `discarded` has the addresses of held
   * rows to remove, and of partial rows whose unrestored columns are to be removed.
   */
  write(changes: readonly Change[], discarded: ReadonlySet<string> = new Set()): void {
    this.store.batch(() => {
      if (this.store.generation !== this.#generation) this.#matchAgain(changes);
      const dirty = new Map(this.unsaved);
      this.#collect(changes, dirty);
      const rowStore = this.#rowStore ?? new RowStore(this.store);
      this.#rowStore = undefined;
      this.#writeRows(dirty, rowStore, discarded);
      this.#rowStore = rowStore;
    });
  }

  /** Call after a rollback has changed the stored rows. Without a `load`, the next write matches. */
  invalidate(): void {
    this.#generation = undefined;
  }

  /** Marks rows as unsaved, for changes that the database has but flash does not. */
  postpone(changes: readonly Change[]): void {
    this.#collect(changes, this.unsaved);
  }

  /** Reads the stored rows, and catches up with what other programs did to them. */
  refresh(): StoredRows {
    return this.store.read(() =>
      this.store.generation === this.#generation
        ? new RowStore(this.store).rows()
        : this.#matchAgain([])
    );
  }

  #readRows(): StoredRows {
    const damage = describeDamage(this.store);
    if (damage !== undefined) this.logger.warn(damage);
    this.#generation = this.store.generation;
    this.#rowStore = new RowStore(this.store);
    return this.#rowStore.rows();
  }

  /**
   * After another program's write: rows that it removed become unsaved, and those it added are
   * held.
   */
  #matchAgain(changes: readonly Change[]): StoredRows {
    this.logger.info(`${this.store.path} was changed by another program`);
    const rows = this.#readRows();
    const earlier = viewBefore(this.#view, changes.filter(({ before }) => before !== undefined));
    const { maxBytes } = this;
    const options = { bindings: this.bindings(), followDeletes: true, matchOnly: true, maxBytes };
    this.adopt(planRestore(rows, earlier, options), earlier);
    return rows;
  }

  #collect(changes: readonly Change[], dirty: Dirty): void {
    for (const change of changes) {
      if (this.#entries.concerns(change)) dirty.set(change.uuid, change.table.name);
    }
  }

  #writeRows(dirty: Dirty, rowStore: RowStore, discarded: ReadonlySet<string>): void {
    const released = new Set<HeldRow>();
    if (discarded.size > 0) {
      for (const [uuid, entry] of this.#entries) {
        if (discarded.has(addressText(entry))) dirty.set(uuid, entry.table);
      }
      for (const held of [...this.#held.values()].flat()) {
        if (!discarded.has(addressText(held.stored))) continue;
        rowStore.remove(held.stored);
        released.add(held);
      }
    }
    const view = this.#view;
    const needingId = this.#entries.addDependentRows(dirty);
    const idOf = (uuid: string) => this.#entries.idOf(uuid);
    const written = new Map<string, Entry>();
    const noLongerExcess = new Map<string, string>();
    let scrub = discarded.size > 0;
    for (const uuid of dirty.keys()) {
      const entry = this.#entries.get(uuid);
      if (entry === undefined) continue;
      invariant(rowStore.has(entry), "a stored row is on flash");
      rowStore.remove(entry, uuid);
    }
    for (const [uuid, name] of dirty) {
      const table = view.catalog.get(name)!;
      const entry = this.#entries.get(uuid);
      const row = this.#entries.persistentRow(name, uuid);
      scrub ||= row === undefined && entry !== undefined;
      if (view.seeded?.isSeededAsPersistent(uuid)) {
        const isDeleted = !view.rows(name).has(uuid);
        rowStore.setSeedRowDeleted(view.seeded.nameOf(uuid)!, isDeleted ? name : undefined, uuid);
      }
      if (row === undefined) continue;
      const id = entry?.id ?? (needingId.has(uuid) ? idOf(uuid) : undefined);
      const keeps = entry?.kept !== undefined && !discarded.has(addressText(entry));
      const kept = keeps ? stillKept(table, row, entry.kept) : undefined;
      const encoded = encode(table, row, { view, id, kept, idOf });
      const twin = entry === undefined ? this.#identicalHeldRow(encoded, released) : undefined;
      if (twin !== undefined) {
        invariant(rowStore.has(twin.stored), "a held row is on flash");
        released.add(twin);
      }
      const excessTwin = entry === undefined && twin === undefined
        ? this.#identicalExcessRow(encoded, rowStore, written)
        : undefined;
      if (excessTwin !== undefined) noLongerExcess.set(uuid, name);
      const address = twin?.stored ?? excessTwin ?? rowStore.add(encoded, entry, uuid);
      // The store has made its own copy, and the collector would let a whole store's worth pile up.
      freeBytes(encoded.main as Bytes);
      const wasRestored = entry?.wasRestored ?? (twin ?? excessTwin) !== undefined;
      written.set(uuid, entryFor(address, table, row, { id, kept, wasRestored }));
    }
    this.store.sync({ scrub });

    const dirtyAliases = () => [...this.#entries.aliases(dirty.keys())].join();
    const aliasesBefore = dirtyAliases();
    for (const uuid of dirty.keys()) this.#entries.remove(uuid);
    for (const [uuid, entry] of written) this.#entries.add(uuid, entry);
    if (dirtyAliases() !== aliasesBefore) this.aliasStore?.save(this.#entries.aliases());
    for (const { stored: { key } } of released) {
      this.#held.set(key, this.#held.get(key)!.filter((held) => !released.has(held)));
    }
    for (const table of noLongerExcess.values()) this.excess.remove(table);
    this.unsaved = new Map();
    const { pruneFailure } = this.store.usage;
    if (scrub && pruneFailure !== undefined) {
      this.logger.warn(`deleted rows stay readable in ${this.store.path} for now: ${pruneFailure}`);
    }
  }

  /** A client that inserts the same row at every boot must not add a held copy each time. */
  #identicalHeldRow(encoded: EncodedRow, taken: ReadonlySet<HeldRow>): HeldRow | undefined {
    return this.#held.get(encoded.key)?.find((held) =>
      !taken.has(held) && held.stored.fault === undefined &&
      supplementText(held.stored) === encoded.supplement
    );
  }

  /** Call it once no held row is identical. A row that no entry has is then an excess one. */
  #identicalExcessRow(
    encoded: EncodedRow,
    rowStore: RowStore,
    written: ReadonlyMap<string, Entry>,
  ): RowAddress | undefined {
    const alike = this.excess.count > 0 ? rowStore.findAlike(encoded) : [];
    if (alike.length === 0) return undefined;
    const taken = new Set<number>();
    for (const entries of [this.#entries, written]) {
      for (const [, { key, copy }] of entries) if (key === encoded.key) taken.add(copy);
    }
    return alike.find(({ copy }) => !taken.has(copy));
  }
}
