/** Carries out the write commands. Each is stored and in force when it returns. @module */
import { didYouMean, printable } from "../../base/text.ts";
import type { Gate } from "../../flow/kernel/gate_types.ts";
import { badArgument } from "../../manager/command.ts";
import type { ManagerTransaction } from "../../manager/manager.ts";
import type { PlainValue, PlainValues } from "../../ovsdb/plain_row.ts";
import type { Decider } from "./deciding/decider.ts";
import type { RowId } from "./deciding/registry.ts";
import { formatPeriod, parsePeriod, type Period, ScheduleError } from "./deciding/schedule.ts";
import { type Action, bypassNotes, notesAfter, scheduleNotes } from "./notes.ts";
import type { Queries } from "./queries.ts";
import type { Access, ChangeReport } from "./reports.ts";
import type { Lan } from "./seeing/lan_types.ts";
import { CONFIG_TABLE, GROUP_TABLE, NEW_GROUP } from "./tables.ts";
import { readsAsName, type Target } from "./who.ts";

const MAX_NAME_LENGTH = 64;
const MAX_SCHEDULES = 16;

/** An empty value clears its column. */
export interface Columns {
  readonly name?: string;
  readonly group?: string;
  readonly access?: Access | "";
  readonly schedule?: readonly string[];
}

/** Returns the rows that it has changed. */
export type Change = (transaction: ManagerTransaction) => RowId[];

export class Edits {
  constructor(
    private readonly queries: Queries,
    private readonly decider: Decider,
    private readonly lan: Lan,
    private readonly gate: Pick<Gate, "problems">,
    /** With `isUrgent`, the kernel gets the change ahead of flash, so it must free nobody. */
    private readonly commit: (change: Change, isUrgent?: boolean) => void,
  ) {}

  set(who: string, { name, group, access, schedule }: Columns): ChangeReport {
    const target = this.queries.find(who);
    const values: Record<string, PlainValue> = { os_persist: true };
    if (access !== undefined) values.access = access || undefined;
    const periods = readPeriods(schedule ?? []);
    if (schedule !== undefined) values.schedule = periods.map(formatPeriod);
    if (target.kind === "group") {
      if (group !== undefined) throw badArgument("group", "a group cannot be in another group");
      checkName("who", target.name);
      return this.#report("set", this.#setGroup(target.name, name, values), scheduleNotes(periods));
    }
    if (name !== undefined) values.name = deviceName(name);
    const present = this.decider.registry.devices.get(target.mac)?.group ?? NEW_GROUP;
    if (group !== undefined) values.group = this.#groupName("group", group);
    else if (present === NEW_GROUP) values.group = undefined;
    this.commit((transaction) => [this.#put(transaction, target, values)]);
    return this.#report("set", target, scheduleNotes(periods));
  }

  pause(who: string, seconds?: number): ChangeReport {
    return this.#setPaused("pause", this.#findKnown(who), true, seconds);
  }

  resume(who: string, seconds?: number): ChangeReport {
    const paused = seconds === undefined ? undefined : false;
    return this.#setPaused("resume", this.#findKnown(who), paused, seconds);
  }

  forget(who: string): ChangeReport {
    const target = this.#findKnown(who);
    const { table, row } = this.#rowOf(target);
    this.commit((transaction) => {
      if (row === undefined) return [];
      transaction.delete(table, { _uuid: row._uuid });
      return [{ table, uuid: row._uuid }];
    });
    if (target.kind === "device") this.lan.forget(target.mac);
    return this.#report("forget", target, row === undefined ? ["It had no settings."] : []);
  }

  #setGroup(old: string, typedName: string | undefined, values: PlainValues): Target {
    const name = typedName === undefined ? old : this.#newGroupName(old, typedName);
    const members = [...this.decider.registry.devices.values()]
      .filter(({ group }) => name !== old && group === old);
    this.commit((transaction) => [
      this.#put(transaction, { kind: "group", name: old }, { ...values, name }),
      ...members.map(({ _uuid }) => {
        transaction.update(CONFIG_TABLE, { _uuid }, { group: name });
        return { table: CONFIG_TABLE, uuid: _uuid };
      }),
    ]);
    return { kind: "group", name };
  }

  #newGroupName(old: string, typed: string): string {
    const found = this.#groupName("name", typed);
    if (found === undefined) throw badArgument("name", "a group needs a name");
    if (old === NEW_GROUP && found !== old) throw badArgument("name", "@new cannot be renamed");
    if (found === old) return old === NEW_GROUP ? old : bareGroupName(typed);
    if (!this.decider.registry.groupNames().includes(found)) return found;
    throw badArgument("name", `there is a group named "${found}" already`);
  }

  #setPaused(action: Action, target: Target, paused?: boolean, seconds?: number): ChangeReport {
    const { clock } = this.decider;
    const until = seconds === undefined ? undefined : Math.round(clock.exactly()) + seconds;
    const { row } = this.#rowOf(target);
    const before = row && this.decider.plan.pauseOf(row);
    // A reboot drops a row that is not stored, so clearing its pause is no reason to store it.
    const staysVolatile = paused === undefined && row?.os_persist === false;
    this.commit((transaction) => {
      const id = this.#put(transaction, target, { paused, until, os_persist: !staysVolatile });
      if (until !== undefined) clock.noteUntil(id.uuid, until);
      return [id];
    }, paused === true);
    const endsLongerPause = paused === false && before?.paused && before.until > until!;
    const remarks = endsLongerPause ? ["Its pause will not come back after that time."] : [];
    return this.#report(action, target, remarks);
  }

  /** A group that has no row and no member is a typing mistake, and pausing it would stop nobody. */
  #findKnown(who: string): Target {
    const target = this.queries.find(who);
    if (target.kind === "device") return target;
    const names = this.decider.registry.groupNames();
    if (names.includes(target.name)) return target;
    const all = names.map((name) => `@${name}`);
    const hint = didYouMean(`@${target.name}`, all) || `; the groups are ${all.join(", ")}`;
    throw badArgument("who", printable(`there is no group @${target.name}${hint}`));
  }

  #groupName(argument: string, typed: string): string | undefined {
    const name = checkName(argument, bareGroupName(typed));
    return name === "" ? undefined : this.queries.groupNamed(name);
  }

  #rowOf(target: Target) {
    const { devices, groups } = this.decider.registry;
    return target.kind === "device"
      ? { table: CONFIG_TABLE, row: devices.get(target.mac) }
      : { table: GROUP_TABLE, row: groups.get(target.name) };
  }

  /** A device's new row keeps it in `new`, unless `values` says otherwise. */
  #put(transaction: ManagerTransaction, target: Target, values: PlainValues): RowId {
    const { table, row } = this.#rowOf(target);
    if (row !== undefined) {
      transaction.update(table, { _uuid: row._uuid }, values);
      return { table, uuid: row._uuid };
    }
    const key = target.kind === "device"
      ? { mac: target.mac, group: NEW_GROUP }
      : { name: target.name };
    return { table, uuid: transaction.insert(table, { ...key, ...values }) };
  }

  /** `remarks` are about what was typed, or about how things were before. */
  #report(action: Action, target: Target, remarks: readonly string[]): ChangeReport {
    const { queries, decider } = this;
    this.lan.catchUp();
    const report = target.kind === "device"
      ? queries.device(target.mac)
      : queries.group(target.name);
    const notes = [...remarks, ...notesAfter(action, report, queries, decider.plan)];
    if (action !== "forget") notes.push(...bypassNotes(report, this.gate.problems()));
    return { ...report, note: notes.join(" ") };
  }
}

function bareGroupName(typed: string): string {
  return typed.trim().replace(/^@\s*/, "");
}

function checkName(argument: string, name: string): string {
  if ([...name].length > MAX_NAME_LENGTH) {
    throw badArgument(argument, `a name has at most ${MAX_NAME_LENGTH} characters`);
  }
  if (printable(name) === name && name.isWellFormed()) return name;
  throw badArgument(argument, "a name cannot contain control characters");
}

function deviceName(typed: string): string | undefined {
  const name = checkName("name", typed.trim());
  if (readsAsName(name)) return name || undefined;
  throw badArgument("name", "a name cannot start with @, or look like a MAC or IP address");
}

function readPeriods(typed: readonly string[]): Period[] {
  const entries = typed.filter((entry) => entry.trim() !== "");
  if (entries.length > MAX_SCHEDULES) {
    throw badArgument("schedule", `a device or a group has at most ${MAX_SCHEDULES} schedules`);
  }
  return entries.map((entry) => {
    try {
      return parsePeriod(entry);
    } catch (error) {
      if (!(error instanceof ScheduleError)) throw error;
      throw badArgument("schedule", `schedule "${entry.slice(0, 128)}": ${error.message}`);
    }
  });
}
