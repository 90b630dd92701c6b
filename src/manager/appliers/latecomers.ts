/**
 * Remembers which of two clashing rows came later. A reboot or an import gives rows new uuids and a
 * new order, so the later one could otherwise displace the one that worked. The record is itself a
 * persistent row, so it goes wherever they go.
 *
 * A clash that ends stays on record until the next boot. If a controller has ended it, the guard may
 * bring it back at that boot, and the guard undoes nothing that the agent has written.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import type { ManagerDatabase } from "../manager.ts";
import { LATECOMERS_TABLE } from "./applier.ts";
import { NOT_SETTINGS } from "./outcomes.ts";
import { type AppliedRow, MAX_APPLIED_ROWS, type Round } from "./round.ts";

const DIGEST_LENGTH = 16;

interface LatecomersRow {
  readonly table: string;
  readonly digests: readonly string[];
}

export class Latecomers {
  constructor(
    private readonly db: ManagerDatabase,
    private readonly table: string,
    /** Whether the record is from an earlier boot. */
    private isOld: boolean,
  ) {}

  putLast(rows: AppliedRow[]): AppliedRow[] {
    const digests = new Set(this.#digests());
    if (digests.size === 0) return rows;
    const late = new Set(rows.filter((row) => digests.has(digestOf(row))));
    return [...rows.filter((row) => !late.has(row)), ...late];
  }

  /** Throws an OvsdbError if flash refuses. The next round then tries again. */
  save({ rows, outranked, winners }: Round): void {
    const late = new Set(outranked.filter((row) => Reflect.get(row, "os_persist")).map(digestOf));
    // A mere copy of a working row must not drag that one down with it.
    if (late.size > 0) { for (const row of rows) late.delete(digestOf(row)); }
    const recorded = this.#digests();
    if (!this.isOld && recorded.length > 0) {
      const first = new Set(rows.filter(({ _uuid }) => winners.has(_uuid)).map(digestOf));
      for (const digest of recorded) {
        if (!first.has(digest) && late.size < MAX_APPLIED_ROWS) late.add(digest);
      }
    }
    this.isOld = false;
    const digests = [...late].sort();
    if (digests.join() === recorded.join()) return;
    const { table } = this;
    this.db.write((transaction) => {
      transaction.delete(LATECOMERS_TABLE, { table });
      if (late.size > 0) transaction.insert(LATECOMERS_TABLE, { table, digests, os_persist: true });
    });
  }

  #digests(): readonly string[] {
    const rows = this.db.rows<LatecomersRow>(LATECOMERS_TABLE);
    return rows.find(({ table }) => table === this.table)?.digests ?? [];
  }
}

function digestOf(row: AppliedRow): string {
  const settings = Object.entries(row).filter(([it]) =>
    it[0] !== "_" && !NOT_SETTINGS.includes(it)
  );
  return sha256Hex(settings.sort().join("\n")).slice(0, DIGEST_LENGTH);
}
