/**
 * OpenSync's own `psm --restore` inserts every stored row, whether the database has it or not. If
 * it is left in an image that runs `serve`, it would double the store at each boot, so we refuse
 * it.
 * @module
 */
import type { Problem } from "../manager/manager.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import { OvsdbError } from "../ovsdb/error.ts";
import { isPersistent } from "./schema.ts";
import type { View } from "./view.ts";

/** OpenSync's library starts each transaction with a comment: its manager and the operation. */
const COMMENT = "PSM - insert";
const ADVICE =
  'OpenSync\'s own "psm --restore" tried to insert rows that ovsagent has restored already, and ' +
  "was refused; replace OpenSync's bin/psm with a link to ovsagent";

export class OpenSyncRestoreGuard {
  #hasRefused = false;

  constructor(private readonly view: View) {}

  /** OpenSync's daemon uses the same comment, but inserts only volatile rows, which are allowed. */
  check(changeSet: ChangeSet): void {
    const { comment, changes } = changeSet.parts?.at(-1) ?? changeSet;
    if (comment !== COMMENT) return;
    const addsPersistentRow = changes.some(({ table: { name }, after }) => {
      const table = this.view.catalog.get(name);
      return table !== undefined && isPersistent(table, after);
    });
    if (!addsPersistentRow) return;
    this.#hasRefused = true;
    throw new OvsdbError("not allowed", ADVICE);
  }

  problems(): Problem[] {
    return this.#hasRefused ? [{ kind: "opensync", text: ADVICE }] : [];
  }
}
