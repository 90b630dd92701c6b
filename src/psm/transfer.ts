/** Stored rows as a JSON file, to carry them to another router. @module */
import { UserError } from "../base/errors.ts";
import { isObject, type Json, stringifyJson } from "../json/json.ts";
import { decode } from "./decode.ts";
import type { Revision } from "./ledger.ts";
import { valuesKey } from "./placement.ts";
import type { Catalog } from "./schema.ts";
import { encodeContent, isRowContent, type RowContent, type StoredRow } from "./shelf.ts";

const FORMAT = "ovsagent-psm-1";

/** A row on each line. Records that are not rows are left out. */
export function exportText(rows: readonly StoredRow[]): string {
  const lines = rows.filter(({ fault }) => fault === undefined).map(
    ({ table, row, id, columns, names }) =>
      `\n${stringifyJson({ table, row, id, columns, names })}`,
  );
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
export function importRevision(imported: readonly RowContent[], catalog: Catalog): Revision {
  const namesOf = (content: RowContent): string[] => {
    const { key, supplement } = encodeContent(content), decoded = decode(content, catalog);
    const byColumns = typeof decoded === "string" || decoded.refused.length > 0
      ? []
      : decoded.table.namings.map((columns, i) =>
        `${content.table} ${i} ${valuesKey(decoded.values, columns)}`
      );
    return [key + supplement, ...content.id === undefined ? [] : [content.id], ...byColumns];
  };
  return {
    edit(rows) {
      const byName = Map.groupBy(
        rows.flatMap((row) => row.fault ? [] : namesOf(row).map((name) => ({ name, row }))),
        ({ name }) => name,
      );
      const claimed = new Set<StoredRow>();
      const claim = (name: string): StoredRow[] => {
        for (let found; (found = byName.get(name)?.pop());) {
          if (claimed.size < claimed.add(found.row).size) return [found.row];
        }
        return [];
      };
      const fresh = imported.map((content) => ({ content, names: namesOf(content) }))
        .filter(({ names: [whole] }) => claim(whole).length === 0);
      return {
        remove: fresh.flatMap(({ names }) => names.slice(1).flatMap(claim)),
        add: fresh.map(({ content }) => encodeContent(content)),
      };
    },
  };
}
