/** Keeps a client with a role from taking all the rows that a feature can use. @module */
import type { ChangeSet } from "../ovsdb/change_set.ts";
import { overShare, shareOf } from "../ovsdb/confinement.ts";

/** Throws an OvsdbError if a table grows past the author's share of its limit. */
export function checkRowShares(
  { author, changes }: ChangeSet,
  limits: Readonly<Record<string, number>>,
): void {
  for (const [name, limit] of Object.entries(limits)) {
    const own = changes.filter(({ table }) => table.name === name);
    const growth = own.reduce((sum, it) => sum + Number(!it.before) - Number(!it.after), 0);
    if (growth > 0 && own[0].table.rows.size > shareOf(author, limit)) {
      throw overShare(`the ${limit} rows of ${name}`);
    }
  }
}
