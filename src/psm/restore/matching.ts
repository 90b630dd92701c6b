/** Finds the database row that each stored row already is, or should replace. @module */
import CRC32 from "crc-32";
import { atomsOf } from "../../ovsdb/datum.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import type { Datum } from "../../ovsdb/types.ts";
import type { Aliases } from "../aliases.ts";
import { addressText } from "../format/row_records.ts";
import { differIn, listColumns, type Placement, valuesKey } from "./placement.ts";
import { isPersistent, isReference, type TableInfo } from "../schema.ts";
import type { SeededRows } from "../seeded_rows.ts";

/** Matches the rows of one table. Each database row is matched with one placement at most. */
export class Matcher {
  /** The database rows that are still unmatched, by uuid. */
  readonly free: Map<string, Row>;

  constructor(
    private readonly table: TableInfo,
    private readonly rows: ReadonlyMap<string, Row>,
    private readonly placements: readonly Placement[],
    private readonly aliases?: Aliases,
  ) {
    this.free = new Map(rows);
    for (const { current } of placements) if (current) this.free.delete(current.uuid);
  }

  /** Matches rows whose uuid is a stored row's id or alias, even unflagged ones if told to. */
  matchById({ takesUnflagged }: { takesUnflagged: boolean }): void {
    for (const placement of this.placements) {
      const { id } = placement.stored;
      if (placement.current !== undefined || id === undefined) continue;
      const row = this.free.get(this.aliases?.get(id) ?? id);
      if (takesUnflagged || isPersistent(this.table, row)) this.#claim(placement, row);
    }
  }

  /** Matches each row that started as a seeded one with that row. */
  matchBySeed(seeded: SeededRows | undefined): void {
    for (const placement of this.placements) {
      const { current, stored: { seed } } = placement;
      const uuid = current === undefined && seed !== undefined ? seeded?.uuidOf(seed) : undefined;
      if (uuid !== undefined) this.#claim(placement, this.free.get(uuid));
    }
  }

  /** Matches persistent rows that have the same contents, apart from references. */
  matchRestored(): void {
    if (this.free.size === 0) return;
    const isCandidate = (row: Row) => isPersistent(this.table, row);
    const { plain, references } = this.table;
    // References are not resolved yet, but counting them separates most rows that differ only
    // there.
    if (references.length > 0) this.#matchBy(plain, isCandidate, references);
    this.#matchBy(plain, isCandidate);
  }

  /** Matches any row, such as a seeded one, that has the same identity or index values. */
  matchSeeded(): void {
    for (const columns of this.table.identityKeys) this.#matchBy(columns, () => true);
  }

  /** Matches each imported row with the row that it replaces. */
  matchPredecessors(uuids: ReadonlyMap<string, string>): void {
    for (const placement of this.placements) {
      const uuid = placement.current ? undefined : uuids.get(addressText(placement.stored));
      if (uuid !== undefined) this.#claim(placement, this.free.get(uuid));
    }
  }

  /** Assigns each unmatched placement a uuid: its id if possible, which then lasts across boots. */
  assignUuids(): void {
    const taken = new Set<string>();
    for (const placement of this.placements) {
      if (placement.current !== undefined) continue;
      const { id } = placement.stored;
      const isFree = id !== undefined && !this.rows.has(id) && !taken.has(id);
      if (isFree) taken.add(id);
      placement.uuid = isFree ? id : crypto.randomUUID();
    }
  }

  /** Returns the placements that would break an index or `maxRows`, if the `free` rows stay. */
  findSurplus(): Map<Placement, string> {
    const { indexes, maxRows } = this.table.schema;
    if (indexes.length === 0 && maxRows === Infinity) return new Map();
    const staying = [...this.free.values()];
    for (const { binding, current } of this.placements) if (binding) staying.push(current!);
    const taken = indexes.filter((columns) => !columns.some(isReference)).map((columns) => ({
      columns,
      keys: new Set(staying.map((row) => valuesKey(row.values, columns))),
    }));
    const surplus = new Map<Placement, string>();
    let count = staying.length;
    const unbound = this.placements.filter((placement) => placement.binding === undefined);
    // Rows that are in the database already keep their places.
    unbound.sort((a, b) => Number(!a.current) - Number(!b.current));
    for (const placement of unbound) {
      const keyFor = (columns: readonly Column[]) => valuesKey(placement.values, columns);
      const clash = taken.find(({ columns, keys }) => keys.has(keyFor(columns)));
      if (clash !== undefined) {
        const names = listColumns(clash.columns.map((column) => column.name));
        surplus.set(placement, `another row has the same values in the index on ${names}`);
      } else if (count >= maxRows) {
        surplus.set(placement, `the table is full: its maxRows is ${maxRows}`);
      } else {
        count++;
        for (const { columns, keys } of taken) keys.add(keyFor(columns));
      }
    }
    return surplus;
  }

  /** Matches rows with equal values in `columns`, and as many elements in `counted`. */
  #matchBy(
    columns: readonly Column[],
    isCandidate: (row: Row) => boolean,
    counted: readonly Column[] = [],
  ): void {
    if (this.free.size === 0) return;
    const unmatched = this.placements.filter((placement) => placement.current === undefined);
    if (unmatched.length === 0) return;
    // Keyed by a checksum, since the keys themselves would be a second copy of the table.
    const checksumOf = (values: readonly Datum[]) => {
      const counts = counted.map(({ index }) => atomsOf(values[index]).length);
      return CRC32.str(valuesKey(values, columns) + counts.join());
    };
    const candidates = Map.groupBy(
      [...this.free.values()].filter(isCandidate),
      (row) => checksumOf(row.values),
    );
    if (candidates.size === 0) return;
    for (const placement of unmatched) {
      const alike = candidates.get(checksumOf(placement.values)) ?? [];
      const at = alike.findLastIndex(({ values }) => !differIn(columns, values, placement.values));
      if (at >= 0) this.#claim(placement, alike.splice(at, 1)[0]);
    }
  }

  #claim(placement: Placement, row: Row | undefined): void {
    if (row === undefined) return;
    placement.current = row;
    placement.uuid = row.uuid;
    this.free.delete(row.uuid);
  }
}

/**
 * A row that was given another's old contents took over its record, which a rollback then leaves
 * alone. So a row that is back to the contents of an unbound record gives up the one that it has.
 */
export function unbindMovedRows({ plain }: TableInfo, placements: readonly Placement[]): void {
  const hasMoved = ({ binding, current, values }: Placement) =>
    binding?.lacking.length === 0 && differIn(plain, values, current!.values);
  const moved = Map.groupBy(
    placements.filter(hasMoved),
    (it) => valuesKey(it.current!.values, plain),
  );
  if (moved.size === 0) return;
  const unbound = placements.filter(({ binding }) => binding === undefined);
  // The list grows, since the record that a row gives up may in turn be another's.
  for (const { values } of unbound) {
    const placement = moved.get(valuesKey(values, plain))?.pop();
    if (placement === undefined) continue;
    placement.binding = placement.current = undefined;
    unbound.push(placement);
  }
}
