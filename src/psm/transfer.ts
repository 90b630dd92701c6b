/** Stored rows as a JSON file, to carry them to another router. @module */
import { UserError } from "../base/errors.ts";
import { isObject, type Json, nestsTooDeeply, stringifyJson } from "../json/json.ts";
import { decode } from "./format/decode.ts";
import { type Persister, tooManyRows } from "./persister.ts";
import type { Revision } from "./stored_row_index.ts";
import { valuesKey } from "./restore/placement.ts";
import type { Catalog } from "./schema.ts";
import {
  encodeContent,
  isRowContent,
  type RowAddress,
  type RowContent,
  type StoredRow,
} from "./format/row_store.ts";

const FORMAT = "ovsagent-psm-1";

/** A row on each line. Records that are not rows are left out. */
export function exportText(
  rows: Iterable<StoredRow>,
  onLeftOut: (address: RowAddress) => void,
): string {
  const lines: string[] = [];
  for (const { table, row, id, columns, names, fault, key, copy } of rows) {
    if (fault !== undefined) onLeftOut({ key, copy });
    else lines.push(`\n${stringifyJson({ table, row, id, columns, names })}`);
  }
  return `{"format":"${FORMAT}","rows":[${lines.join(",")}\n]}\n`;
}

/** `errorAt` gets the place of the fault in `json`. */
export function parseExport(
  json: Json,
  errorAt = (_path: (string | number)[], message: string): Error => new UserError(message),
): RowContent[] {
  if (!isObject(json) || json.format !== FORMAT || !Array.isArray(json.rows)) {
    throw errorAt([], `this is not from "psm export": it needs "format": "${FORMAT}" and "rows"`);
  }
  return json.rows.map((item, index) => {
    if (nestsTooDeeply(item)) throw errorAt(["rows", index], "this row nests too deeply");
    if (isRowContent(item)) return item;
    const message = 'a row needs a "table" and an object "row"; "id" must be a uuid, ' +
      'and "columns" and "names" objects';
    throw errorAt(["rows", index], message);
  });
}

/**
 * Adds the rows to the store. One that is there already changes nothing, and one with the id, index
 * or identity of a stored row replaces that row.
 */
export function importRevision(imported: readonly RowContent[], persister: Persister): Revision {
  if (imported.length > persister.maxRows) throw tooManyRows(persister);
  return {
    edit(rows) {
      const byName = new Map<string, RowAddress[]>();
      for (const row of rows) {
        const address = { key: row.key, copy: row.copy };
        for (const name of row.fault ? [] : namesOf(row, persister.view.catalog)) {
          if (byName.get(name)?.push(address) === undefined) byName.set(name, [address]);
        }
      }
      const claimed = new Set<RowAddress>();
      const claim = (name: string): RowAddress[] => {
        for (let address; (address = byName.get(name)?.pop());) {
          if (claimed.size < claimed.add(address).size) return [address];
        }
        return [];
      };
      const fresh = imported
        .map((content) => ({ content, names: namesOf(content, persister.view.catalog) }))
        .filter(({ names: [whole] }) => claim(whole).length === 0);
      const remove = fresh.flatMap(({ names }) => names.slice(1).flatMap(claim));
      if (rows.length - remove.length + fresh.length > persister.maxRows) {
        throw tooManyRows(persister);
      }
      return { remove, add: fresh.map(({ content }) => encodeContent(content)) };
    },
  };
}

/** Texts that two rows share if they are identical (the first), or stand for the same thing. */
function namesOf(content: RowContent, catalog: Catalog): string[] {
  const { key, supplement } = encodeContent(content);
  const decoded = decode(content, catalog);
  const names = [key + supplement];
  if (content.id !== undefined) names.push(content.id);
  if (typeof decoded === "string" || decoded.refused.length > 0) return names;
  const { table, values } = decoded;
  return names.concat(
    table.identityKeys.map((by, i) => `${table.name} ${i} ${valuesKey(values, by)}`),
  );
}
