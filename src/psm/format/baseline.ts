/**
 * The store as a rollback would leave it, kept as its difference from the store as it is.
 *
 * The owner's edits are made to the store alone, and everybody else's to the baseline too. They are
 * repeated there row by row, and not record by record, because identical rows share a record.
 * @module
 */
import { compareBytes } from "../../osps/record.ts";
import { RecordMap } from "../../osps/record_map.ts";
import { withId } from "./row_records.ts";
import { type Records, type RowEdit, RowStore } from "./row_store.ts";

/** Old values by key. An empty one means that the key did not exist. */
export type Layer = Pick<RecordMap, "get" | "set" | "delete" | "entries">;

export interface Baseline {
  /** What undoes the owner's changes. */
  readonly owner: Layer;
  /** What undoes everybody else's too, where that differs from `owner`. */
  readonly all: Layer;
}

/** A change to the store's records, and the edits to rows that it consists of. */
export interface Write {
  readonly changed: Pick<RecordMap, "has" | "keys">;
  /** Returns the value that any key had. */
  before(key: string): Uint8Array;
  readonly after: Records;
  readonly edits: Iterable<RowEdit>;
}

export interface Ownership {
  /** Without a uuid, the edit was made to flash first, as by an import. */
  isOwners(uuid: string | undefined): boolean;
  /** Whether this is the owner's first change to a row to which other rows can refer. */
  needsId(uuid: string): boolean;
}

const NO_VALUE = new Uint8Array(0);

export function updateBaseline({ owner, all }: Baseline, write: Write, ownership: Ownership): void {
  const { changed, before, after } = write;
  const repeated = repeat(owner, write, ownership);
  const update = (key: string) => {
    const ownersOld = owner.get(key) ?? before(key);
    const old = repeated.get(key) ?? ownersOld;
    keepIfDifferent(all, key, all.get(key) ?? ownersOld, old);
    keepIfDifferent(owner, key, old, after.get(key) ?? NO_VALUE);
  };
  for (const key of changed.keys()) update(key);
  for (const key of repeated.keys()) if (!changed.has(key)) update(key);
}

function keepIfDifferent(layer: Layer, key: string, old: Uint8Array, other: Uint8Array): void {
  if (compareBytes(old, other) === 0) layer.delete(key);
  else layer.set(key, old);
}

/**
 * Somebody else may come to refer to an owner's row, by the id that it is then given. So the row's
 * old version gets that id beforehand.
 */
export function editsToRepeat(edit: RowEdit, ownership: Ownership): RowEdit[] {
  const { uuid } = edit;
  if (!ownership.isOwners(uuid)) return [edit];
  if (edit.kind !== "remove" || uuid === undefined || !ownership.needsId(uuid)) return [];
  const named = withId(edit.row, uuid);
  return named === edit.row ? [] : [edit, { ...edit, kind: "add", row: named }];
}

/** Returns the records that the write's edits change in the baseline. */
function repeat(owner: Layer, write: Write, ownership: Ownership): RecordMap {
  const repeated = new RecordMap();
  let rows: RowStore | undefined;
  // A row that the baseline lacks is the owner's, and stays so when an import replaces it.
  const owners = new Set<string>();
  for (const made of write.edits) {
    for (const edit of editsToRepeat(made, ownership)) {
      rows ??= rowsOfBaseline(owner, write, repeated);
      if (edit.kind === "seed") rows.setSeedRowDeleted(edit.name, edit.table);
      else if (edit.kind === "remove") {
        if (!rows.removeAlike(edit.row, edit.copy)) owners.add(edit.row.key);
      } else if (!edit.row.replaces?.some(({ key }) => owners.delete(key))) {
        rows.add(edit.row, { key: edit.row.key, copy: edit.copy });
      }
    }
  }
  return repeated;
}

/** Returns the baseline as it was before the write. What is done to it goes to `repeated`. */
function rowsOfBaseline(owner: Layer, write: Write, repeated: RecordMap): RowStore {
  const { changed, before, after } = write;
  const old = new RecordMap();
  for (const [key, value] of owner.entries()) old.set(key, value);
  for (const key of changed.keys()) if (!old.has(key)) old.set(key, before(key));
  return new RowStore({
    get(key) {
      const value = repeated.get(key) ?? old.get(key) ?? after.get(key);
      return value?.length === 0 ? undefined : value;
    },
    set: (key, value) => repeated.set(key, value),
    delete: (key) => repeated.set(key, NO_VALUE),
    forEach(visit, prefix) {
      after.forEach((key, value) => old.has(key) || visit(key, value), prefix);
      old.forEach((key, value) => value.length > 0 && visit(key, value), prefix);
    },
  });
}
