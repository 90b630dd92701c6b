/**
 * An import may bring a reference to a row that was volatile at the export and is stored now. The
 * running database finds that row by its uuid or its identity, but a boot finds it only by its id.
 * So the import's own write gives the target an id, and makes the reference use it.
 * @module
 */
import { isObject, type Json, type JsonObject, stringifyJson } from "../base/json/json.ts";
import { addressText, encodeContent, type Supplement } from "./format/row_records.ts";
import type { RowStore } from "./format/row_store.ts";
import { type PlanOptions, planRestore } from "./restore/plan.ts";
import type { View } from "./view.ts";

/** Changes supplements only, so every row keeps its address. */
export function linkByIds(rowStore: RowStore, view: View, options: PlanOptions): void {
  const rows = rowStore.rows();
  const takenIds = new Set<string | undefined>();
  let hasReferences = false;
  for (const { id, table, columns } of rows) {
    takenIds.add(id);
    hasReferences ||= columns !== undefined && Boolean(view.catalog.get(table)?.references.length);
  }
  if (!hasReferences) return;

  const changes = new Map<string, Supplement>();
  for (const { stored, targetsWithoutId } of planRestore(rows, view, options).placements) {
    if (targetsWithoutId === undefined) continue;
    const ids = new Map<string, string>();
    for (const [label, { stored: target, uuid }] of targetsWithoutId) {
      const change = changes.get(addressText(target));
      const id = change?.id ?? target.id ?? (takenIds.has(uuid) ? crypto.randomUUID() : uuid);
      changes.set(addressText(target), { ...change, id });
      ids.set(label, id);
    }
    changes.set(addressText(stored), {
      ...changes.get(addressText(stored)),
      columns: relabel(stored.columns!, ids) as JsonObject,
      names: Object.fromEntries(Object.entries(stored.names ?? {}).filter(([it]) => !ids.has(it))),
    });
  }
  for (const row of changes.size > 0 ? rows : []) {
    const change = changes.get(addressText(row));
    if (change === undefined) continue;
    rowStore.remove(row);
    rowStore.add(encodeContent({ ...row, ...change }), row);
  }
}

/** Replaces uuids in columns or in a datum. Elements that become equal are merged. */
function relabel(json: Json, ids: ReadonlyMap<string, string>): Json {
  if (isObject(json)) {
    return Object.fromEntries(Object.entries(json).map(([name, it]) => [name, relabel(it!, ids)]));
  }
  if (!Array.isArray(json)) return json;
  const [tag, content] = json;
  if (tag === "uuid") return [tag, ids.get(content as string) ?? content];
  if (!Array.isArray(content)) return json;
  const byKey = new Map(content.map((element) => {
    const isPair = tag === "map" && Array.isArray(element);
    const parts = (isPair ? element : [element]).map((atom) => relabel(atom, ids));
    return [stringifyJson(parts[0]), isPair ? parts : parts[0]];
  }));
  return [tag, [...byKey.values()]];
}
