/** Encodes a database row as a main record and a supplement. @module */
import { type Json, type JsonObject, stringifyJson } from "../../base/json/json.ts";
import { atomsOf, strideOf } from "../../ovsdb/datum.ts";
import { datumToJson } from "../../ovsdb/datum_json.ts";
import { type Row, rowToJson } from "../../ovsdb/row.ts";
import type { Column } from "../../ovsdb/schema.ts";
import { type BaseType, type Datum, ZERO_UUID } from "../../ovsdb/types.ts";
import { datumMember, jsonMember, type Member, roundedReal } from "./canonical.ts";
import type { KeptColumns } from "../entry.ts";
import { isPersistent, isReference, type TableInfo } from "../schema.ts";
import { type EncodedRow, encodeRow } from "./row_records.ts";
import type { View } from "../view.ts";

export interface Encoding {
  readonly view: View;
  readonly id: string | undefined;
  readonly kept: KeptColumns | undefined;
  /** Returns the id that stored references use for the row with this uuid. */
  idOf(uuid: string): string;
}

export function encode(table: TableInfo, row: Row, encoding: Encoding): EncodedRow {
  const { id, kept } = encoding;
  const seed = encoding.view.seeded?.nameOf(row.uuid);
  const main: Member[] = [];
  const columns: JsonObject = {};
  const names: JsonObject = {};
  for (const column of table.durable) {
    const { name, type } = column;
    const datum = row.values[column.index];
    if (atomsOf(datum).length === 0 || kept?.unrestoredColumns.has(name)) continue;
    if (isReference(column)) columns[name] = encodeReferences(column, datum, encoding, names);
    else if (datum === "" || (type.key.kind === "uuid" && type.value === undefined)) {
      const isDefault = type.min > 0 && (datum === "" || datum === ZERO_UUID);
      if (!isDefault) columns[name] = datumToJson(type, datum);
    } else {
      main.push(datumMember(name, type, datum));
      if (losesDigits(column, datum)) columns[name] = datumToJson(type, datum);
    }
  }
  for (const name of kept?.unrestoredColumns.keys() ?? []) {
    const { from } = kept!;
    if (Object.hasOwn(from.row, name)) main.push(jsonMember(name, from.row[name]!));
    if (!Object.hasOwn(from.columns ?? {}, name)) continue;
    columns[name] = from.columns![name]!;
    const text = stringifyJson(columns[name]);
    for (const uuid in from.names) if (text.includes(uuid)) names[uuid] ??= from.names[uuid];
  }
  return encodeRow(table.name, main, { id, columns, names, seed });
}

/** Whether OpenSync's text rounds one of the column's reals, so the supplement needs them too. */
function losesDigits({ type }: Column, datum: Datum): boolean {
  return atomsOf(datum).some((atom, i) =>
    (i % strideOf(type) === 0 ? type.key : type.value!).kind === "real" &&
    roundedReal(atom as number) !== atom
  );
}

/** Returns the column with ids for uuids. Adds each volatile target's identity to `names`. */
function encodeReferences(
  { type }: Column,
  datum: Datum,
  { view, idOf }: Encoding,
  names: JsonObject,
): Json {
  const label = ({ refTable }: BaseType, uuid: string) => {
    const table = view.catalog.get(refTable!)!;
    const target = view.rows(table.name).get(uuid);
    if (target === undefined) return uuid;
    const id = idOf(uuid);
    if (!isPersistent(table, target) && table.identityKeys.length > 0) {
      names[id] = rowToJson(target, table.identityKeys[0]);
    }
    return id;
  };
  const atoms = atomsOf(datum).map((atom, i) => {
    const base = i % strideOf(type) === 0 ? type.key : type.value!;
    return base.refTable === undefined ? atom : label(base, atom as string);
  });
  return datumToJson(type, atoms);
}
