/** What a transaction may not do to the devices' rows. @module */
import { isDeviceMac, normalMac } from "../../../base/mac.ts";
import type { ChangedRow, Changes, ManagerDatabase } from "../../../manager/manager.ts";
import { shareOf } from "../../../ovsdb/confinement.ts";
import { violation } from "../../../ovsdb/constraints.ts";
import { OvsdbError } from "../../../ovsdb/error.ts";
import type { Schema } from "../../../ovsdb/schema.ts";
import { CONFIG_TABLE, type ConfigRow, GROUP_TABLE, OWN_TABLES } from "../tables.ts";
import { readSchedule, type Registry } from "./registry.ts";

/** With two changes for each, and four more for each device, a policy fits in the kernel's map. */
const MAX_PERIODS = 14_000;
/** The year 5138. A time in milliseconds is far past it. */
const MAX_UNTIL = 1e11;

/**
 * Throws an OvsdbError. Only the columns that change are judged, so that a bad row which a restore
 * has brought can be edited. `before` has the rows as they were.
 */
export function checkChanges(changes: Changes, db: ManagerDatabase, before: Registry): void {
  if (changes.cause !== "commit") return;
  const rows = changes.rows.filter(({ table }) => OWN_TABLES.includes(table));
  const written = rows.filter(({ kind }) => kind !== "delete");
  for (const row of written) checkRow(row);
  if (written.length === 0) return;
  checkPeriods(before.after(db, rows), before, shareOf(changes.author, MAX_PERIODS));
}

function checkRow({ table, kind, columns, after }: ChangedRow): void {
  const row = after as unknown as ConfigRow;
  const refuse = (column: string, fault: string) =>
    violation(`column ${column} of table ${table}: ${fault}`, table, column);
  if (table === CONFIG_TABLE && (kind === "insert" || columns.includes("mac"))) {
    const mac = normalMac(row.mac);
    if (mac === undefined) throw refuse("mac", "expected an address such as 02:1a:2b:3c:4d:5e");
    if (!isDeviceMac(mac)) throw refuse("mac", "no device has a multicast or zero address");
  }
  const fault = columns.includes("schedule") ? readSchedule(row.schedule).fault : undefined;
  if (fault !== undefined) throw refuse("schedule", fault);
  if (columns.includes("until") && (row.until ?? 0) > MAX_UNTIL) {
    throw refuse("until", "expected a Unix time in seconds, not in milliseconds");
  }
}

/** Rows that are past the limit already may still shrink. */
export function checkPeriods(after: Registry, before: Registry, limit = MAX_PERIODS): void {
  const count = after.countPeriods();
  if (count <= limit || count <= before.countPeriods()) return;
  throw new OvsdbError(
    "resources exhausted",
    `the schedules would have ${count} times of no access a week, and the limit is ` +
      `${limit}; a group's count once for each member`,
  );
}

const SHARED_COLUMNS = {
  name: "string",
  access: "string",
  schedule: "set of strings",
  paused: "optional boolean",
  until: "optional integer",
};

/** Returns what a foreign schema's tables of the same names lack, if anything. */
export function checkColumns(schema: Schema): string | undefined {
  const wanted = {
    [CONFIG_TABLE]: { ...SHARED_COLUMNS, mac: "string", group: "string" },
    [GROUP_TABLE]: SHARED_COLUMNS,
  };
  for (const [table, columns] of Object.entries(wanted)) {
    for (const [name, shape] of Object.entries(columns)) {
      const type = schema.tables.get(table)?.columnsByName.get(name)?.type;
      const fits = type !== undefined && type.value === undefined &&
        shape.includes(type.key.kind) && type.max > 1 === shape.startsWith("set") &&
        (shape === "string" || type.min === 0);
      if (!fits) return `${table}.${name} to have the type "${shape}"`;
    }
  }
  return undefined;
}
