/**
 * The stored rows, less the bulk that no check reads. Restoring 14,000 rules takes 25 MiB, which a
 * router may not have beside an agent that is stuck.
 * @module
 */
import { CONFIG_TABLE, GROUP_TABLE } from "../../features/devices/tables.ts";
import { TABLE as WAN_TABLE } from "../../features/wan/status.ts";
import { type Snapshot, snapshotOf } from "../../osps/foreign_change.ts";
import { RecordMap } from "../../osps/record_map.ts";
import { AGENT_STORE_NAME, storeFolder } from "../../osps/stores.ts";
import type { Schema } from "../../ovsdb/schema.ts";
import {
  isMainKey,
  parseRecord,
  parseWithinHeap,
  prefixOfRecord,
} from "../../psm/format/row_records.ts";
import { UndoableStore } from "../../psm/format/undoable_store.ts";
import { isColumnReference, referenceNames } from "../../server/remotes/column_reference.ts";
import type { Config } from "../config.ts";

/** About 1,000 rules. Up to this size, the rows that no check reads are restored too. */
const SPARE_BYTES = 128 * 1024;

export class PartialStore extends UndoableStore {
  /** The tables whose rows a restore was not given. */
  leftOut: readonly string[] = [];
  readonly #spareTables: ReadonlySet<string>;

  constructor(config: Config, schema: Schema) {
    super(storeFolder(config.stateDir, { preserved: true }), AGENT_STORE_NAME);
    this.#spareTables = spareTables(config, schema);
  }

  /** The spare tables go all together, since rules without their tags would seem to be faulty. */
  override snapshot(): Snapshot {
    const whole = super.snapshot();
    const [spareRows, tables] = [new Set<number>(), new Set<string>()];
    let bytes = 0;
    whole.forEach((key, value) => {
      const record = isMainKey(key) && parseRecord(value, parseWithinHeap);
      if (typeof record !== "object" || !this.#spareTables.has(String(record.table))) return;
      spareRows.add(rowNumber(key));
      tables.add(String(record.table));
      bytes += value.length;
    });
    if (bytes <= SPARE_BYTES) return whole;
    this.leftOut = [...tables].sort();
    const kept = new RecordMap();
    whole.forEach((key, value) => spareRows.has(rowNumber(key)) || kept.set(key, value));
    return snapshotOf(kept);
  }
}

/** Returns what a row's records have in common. As a number, it takes little memory. */
function rowNumber(key: string): number {
  return parseInt(prefixOfRecord(key).slice(0, 13), 16);
}

/** Returns the tables that no check reads, and that no chain of references ties to such a table. */
function spareTables({ remotes, tls }: Config, { tables }: Schema): Set<string> {
  const named = [...remotes, ...Object.values(tls ?? {}).map(String)].filter(isColumnReference)
    .map((setting) => referenceNames(setting)[1]);
  const ties = [...tables.values()].flatMap(({ name, columns }) =>
    columns.flatMap(({ type }) => [type.key.refTable, type.value?.refTable])
      .filter((target) => target !== undefined).map((target) => [name, target])
  );
  const needed = new Set([WAN_TABLE, CONFIG_TABLE, GROUP_TABLE, ...named]);
  for (const name of needed) { // This also visits those that it adds.
    for (const tied of ties.filter((tie) => tie.includes(name)).flat()) needed.add(tied);
  }
  return new Set([...tables.keys()].filter((name) => !needed.has(name)));
}
