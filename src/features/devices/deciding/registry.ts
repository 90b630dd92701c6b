/**
 * The rows of `Device_Config` and `Device_Group`, read once. A restore, an import or the seed can
 * bring rows that a transaction could not, so what cannot be read is passed over, and is a problem.
 * @module
 */
import { isDeviceMac, normalMac } from "../../../base/mac.ts";
import type { ManagerDatabase, Problem } from "../../../manager/manager.ts";
import { CONFIG_TABLE, type ConfigRow, GROUP_TABLE, type GroupRow, NEW_GROUP } from "../tables.ts";
import { parsePeriod, type Period, ScheduleError } from "./schedule.ts";
import { type Week, weekOf } from "./week.ts";

export type Row = ConfigRow | GroupRow;

const MAX_PROBLEMS = 5;

export class Registry {
  /** By MAC address, in its normal form. */
  readonly devices = new Map<string, ConfigRow>();
  readonly groups = new Map<string, GroupRow>();
  readonly #weeks = new Map<Row, Week>();
  readonly #weeksByText = new Map<string, { week: Week; fault: string | undefined }>();
  readonly #faults: string[] = [];

  constructor(db: ManagerDatabase) {
    for (const row of db.rows<GroupRow>(GROUP_TABLE)) {
      this.groups.set(row.name, row);
      this.#readSchedule(GROUP_TABLE, row);
    }
    // Of two rows for one device, the stored one has the owner's last word.
    const rows = db.rows<ConfigRow>(CONFIG_TABLE);
    for (const row of rows.sort((a, b) => Number(b.os_persist) - Number(a.os_persist))) {
      const mac = normalMac(row.mac);
      const ignored = `${CONFIG_TABLE} row ${row._uuid} is ignored`;
      if (mac === undefined || !isDeviceMac(mac)) {
        this.#faults.push(`${ignored}: its mac is not the address of a device`);
      } else if (this.devices.has(mac)) {
        this.#faults.push(`${ignored}: another row has the same mac`);
      } else {
        this.devices.set(mac, row);
        this.#readSchedule(CONFIG_TABLE, row);
      }
    }
  }

  /** Returns "" for a device that has a row and no group. */
  groupOf(mac: string): string {
    const row = this.devices.get(mac);
    return row === undefined ? NEW_GROUP : row.group ?? "";
  }

  /** The groups that have a row or a member, and `new`. */
  groupNames(): string[] {
    const named = Array.from(this.devices.values(), ({ group }) => group ?? "").filter(Boolean);
    return [...new Set([NEW_GROUP, ...this.groups.keys(), ...named])].sort();
  }

  /** Returns the rows that apply to a device: its own, and then its group's. */
  rowsOfDevice(mac: string): Row[] {
    const own = this.devices.get(mac);
    return [...own === undefined ? [] : [own], ...this.rowsOfGroup(this.groupOf(mac))];
  }

  rowsOfGroup(name: string): Row[] {
    const row = this.groups.get(name);
    return row === undefined ? [] : [row];
  }

  /** Returns the first schedule that `rows` have. Equal schedules are the same object. */
  weekOf(rows: readonly Row[]): Week {
    return rows.map((row) => this.#weeks.get(row)!).find((week) => week.length > 0) ?? NO_WEEK;
  }

  /** The times of no access in a week, where a group's count once for each member. */
  countPeriods(): number {
    const all = Array.from(this.devices.keys(), (mac) => this.rowsOfDevice(mac));
    all.push(this.rowsOfGroup(NEW_GROUP));
    return all.reduce((sum, rows) => sum + this.weekOf(rows).length, 0);
  }

  problems(): Problem[] {
    const texts = this.#faults.slice(0, MAX_PROBLEMS);
    const more = this.#faults.length - texts.length;
    if (more > 0) texts.push(`${more} more rows of devices and groups have such faults`);
    return texts.map((text) => ({ kind: "devices", text }));
  }

  #readSchedule(table: string, row: Row): void {
    const text = JSON.stringify(row.schedule);
    const read = this.#weeksByText.get(text) ?? readSchedule(row.schedule);
    this.#weeksByText.set(text, read);
    this.#weeks.set(row, read.week);
    if (read.fault === undefined) return;
    this.#faults.push(`a schedule of ${table} row ${row._uuid} is ignored: ${read.fault}`);
  }
}

const NO_WEEK: Week = [];

/** Returns the week of the entries that can be read, and what is wrong with the first that cannot. */
export function readSchedule(entries: readonly string[]) {
  const periods: Period[] = [];
  let fault: string | undefined;
  // A tool that sets a column to "" means to clear it.
  for (const entry of entries.filter((entry) => entry !== "")) {
    try {
      periods.push(parsePeriod(entry));
    } catch (error) {
      if (!(error instanceof ScheduleError)) throw error;
      fault ??= error.message;
    }
  }
  return { week: weekOf(periods), fault };
}
