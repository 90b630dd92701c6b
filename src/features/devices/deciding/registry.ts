/**
 * The rows of `Device_Config` and `Device_Group`, each read once. A restore, an import or the seed
 * can bring rows that a transaction could not, so what cannot be read is passed over, and is a problem.
 * @module
 */
import { isDeviceMac, normalMac } from "../../../base/mac.ts";
import type { ManagerDatabase, Problem } from "../../../manager/manager.ts";
import {
  CONFIG_TABLE,
  type ConfigRow,
  GROUP_TABLE,
  type GroupRow,
  NEW_GROUP,
  OWN_TABLES,
} from "../tables.ts";
import { parsePeriod, type Period, ScheduleError } from "./schedule.ts";
import { type Week, weekOf } from "./week.ts";

export type Row = ConfigRow | GroupRow;

export interface RowId {
  readonly table: string;
  readonly uuid: string;
}

interface Schedule {
  /** The column as JSON. */
  readonly text: string;
  readonly week: Week;
  readonly fault: string | undefined;
}

/** A row, and what has been read from it. */
interface Entry {
  readonly table: string;
  readonly row: Row;
  /** Undefined for a group, and if `mac` is not the address of a device. */
  readonly mac: string | undefined;
  readonly schedule: Schedule;
}

const MAX_PROBLEMS = 5;

export class Registry {
  /** By MAC address, in its normal form. */
  readonly devices = new Map<string, ConfigRow>();
  readonly groups = new Map<string, GroupRow>();

  private constructor(
    /** By uuid. */
    private readonly entries: ReadonlyMap<string, Entry>,
    /** The router's own gateways. They are never in `new`, since closing that would cut off the home. */
    readonly gateways: ReadonlySet<string>,
  ) {
    entries.forEach(({ table, row, mac }) => {
      if (table === GROUP_TABLE) this.groups.set(row.name!, row as GroupRow);
      if (mac === undefined) return;
      // Of two rows for one device, the stored one has the owner's last word.
      const rival = this.devices.get(mac);
      if (rival === undefined || row.os_persist && !rival.os_persist) {
        this.devices.set(mac, row as ConfigRow);
      }
    });
  }

  static read(db: ManagerDatabase): Registry {
    const all = OWN_TABLES.flatMap((table) => db.uuids(table).map((uuid) => ({ table, uuid })));
    return new Registry(new Map(), new Set()).after(db, all);
  }

  /** Returns a registry in which these rows are as `db` has them. It reads no others. */
  after(db: ManagerDatabase, changed: readonly RowId[]): Registry {
    const entries = new Map(this.entries);
    let schedules: Map<string, Schedule> | undefined;
    for (const { table, uuid } of changed) {
      const row = db.row(table, uuid) as Row | undefined;
      if (row === undefined) {
        entries.delete(uuid);
        continue;
      }
      const text = JSON.stringify(row.schedule);
      let schedule = entries.get(uuid)?.schedule;
      if (schedule?.text !== text) {
        schedules ??= new Map(
          Array.from(entries.values(), (it) => [it.schedule.text, it.schedule]),
        );
        schedule = schedules.get(text) ?? { text, ...readSchedule(row.schedule) };
        schedules.set(text, schedule);
      }
      const mac = table === CONFIG_TABLE ? normalMac((row as ConfigRow).mac) : undefined;
      entries.set(uuid, { table, row, schedule, mac: mac && isDeviceMac(mac) ? mac : undefined });
    }
    return new Registry(entries, this.gateways);
  }

  get hasStoredRow(): boolean {
    for (const { row } of this.entries.values()) if (row.os_persist) return true;
    return false;
  }

  withGateways(gateways: ReadonlySet<string>): Registry {
    return gateways === this.gateways ? this : new Registry(this.entries, gateways);
  }

  /** Returns "" for a device that is in no group. */
  groupOf(mac: string): string {
    const row = this.devices.get(mac);
    const group = row === undefined ? NEW_GROUP : row.group ?? "";
    return group === NEW_GROUP && this.gateways.has(mac) ? "" : group;
  }

  /** Returns the normal form of a row's `mac`, unless this row or another has that already. */
  respellingOf(row: ConfigRow): string | undefined {
    const { mac } = this.entries.get(row._uuid)!;
    if (mac === row.mac) return undefined;
    const isTaken = [...this.entries.values()].some((it) => "mac" in it.row && it.row.mac === mac);
    return isTaken ? undefined : mac;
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

  /** "" is no group, even if a row has that name. */
  groupRow(name: string | undefined): GroupRow | undefined {
    return name ? this.groups.get(name) : undefined;
  }

  rowsOfGroup(name: string): Row[] {
    const row = this.groupRow(name);
    return row === undefined ? [] : [row];
  }

  /** Returns the first schedule that `rows` have. Equal schedules are the same object. */
  weekOf(rows: readonly Row[]): Week {
    return rows.map((row) => this.#ownWeek(row)).find((week) => week.length > 0) ?? NO_WEEK;
  }

  /** The times of no access in a week, where a group's count once for each member. */
  countPeriods(): number {
    const ofGroup = new Map<string | undefined, number>();
    for (const name of this.groups.keys()) {
      ofGroup.set(name, this.weekOf(this.rowsOfGroup(name)).length);
    }
    let count = ofGroup.get(NEW_GROUP) ?? 0;
    this.devices.forEach((row) => {
      count += this.#ownWeek(row).length || (ofGroup.get(row.group) ?? 0);
    });
    return count;
  }

  problems(): Problem[] {
    const faults: string[] = [];
    this.entries.forEach(({ table, row, mac, schedule }) => {
      const note = (what: string, why: string) =>
        faults.push(`${what}${table} row ${row._uuid} is ignored: ${why}`);
      if (table === CONFIG_TABLE && mac === undefined) {
        note("", "its mac is not the address of a device");
      } else if (mac !== undefined && this.devices.get(mac) !== row) {
        note("", "another row has the same mac");
      } else if (schedule.fault !== undefined) note("a schedule of ", schedule.fault);
    });
    const texts = faults.slice(0, MAX_PROBLEMS);
    const more = faults.length - texts.length;
    if (more > 0) texts.push(`${more} more rows of devices and groups have such faults`);
    return texts.map((text) => ({ kind: "devices", text }));
  }

  #ownWeek(row: Row): Week {
    return this.entries.get(row._uuid)!.schedule.week;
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
