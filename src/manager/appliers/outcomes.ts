/** Keeps the columns `status` and `reason` of an applier's table true. @module */
import type { Changes, ManagerDatabase } from "../manager.ts";
import type { Round } from "./round.ts";

/** Changing these asks for nothing new. */
export const NOT_SETTINGS = ["status", "reason", "os_persist"];

export class Outcomes {
  /** By uuid, why a row is not in force, or "" if it is. A row that awaits its round has none. */
  readonly #reasons = new Map<string, string>();
  readonly #refused = new Set<string>();
  /** The rows that have changed since the last round began, which that round says nothing about. */
  readonly #edited = new Set<string>();
  /** The rows whose columns may be out of date. */
  readonly #unwritten: Set<string>;

  constructor(private readonly db: ManagerDatabase, private readonly table: string) {
    this.#unwritten = new Set(db.uuids(table));
  }

  get refusedCount(): number {
    return this.#refused.size;
  }

  /** Returns whether the router has anything new to follow. */
  changed({ cause, rows }: Changes): boolean {
    let isEdit = cause === "load";
    if (isEdit) this.#refused.clear();
    for (const { uuid, kind, columns } of rows) {
      this.#unwritten.add(uuid);
      if (kind === "update" && columns.every((it) => NOT_SETTINGS.includes(it))) continue;
      isEdit = true;
      this.#edited.add(uuid);
      this.#reasons.delete(uuid);
      this.#refused.delete(uuid);
    }
    return isEdit;
  }

  beginRound(): void {
    this.#edited.clear();
  }

  /** With `ignoresObstacles`, a blocked row keeps the outcome that it had. */
  endRound({ rows, refused, blocked }: Round, ignoresObstacles: boolean): void {
    for (const uuid of [...rows.map(({ _uuid }) => _uuid), ...refused.keys()]) {
      if (this.#edited.has(uuid) || (ignoresObstacles && blocked.has(uuid))) continue;
      this.#reasons.set(uuid, refused.get(uuid) ?? blocked.get(uuid) ?? "");
      this.#unwritten.add(uuid);
      if (refused.has(uuid)) this.#refused.add(uuid);
      else this.#refused.delete(uuid);
    }
  }

  /** Also undoes what clients have written there. */
  write(): void {
    const updates = [...this.#unwritten].flatMap((_uuid) => {
      const row = this.db.row(this.table, _uuid);
      const known = this.#reasons.get(_uuid);
      const status = known === undefined ? undefined : known === "" ? "success" : "error";
      const reason = known || undefined;
      const isTrue = row === undefined || (row.status === status && row.reason === reason);
      return isTrue ? [] : { _uuid, status, reason };
    });
    if (updates.length > 0) {
      this.db.write((transaction) => {
        for (const { _uuid, ...values } of updates) {
          transaction.update(this.table, { _uuid }, values);
        }
      });
    }
    this.#unwritten.clear();
  }
}
