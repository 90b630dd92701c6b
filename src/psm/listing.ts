/** What `psm list` shows of the stored rows. @module */
import { compareUtf8, encodeUtf8 } from "../base/text.ts";
import type { JsonObject } from "../base/json/json.ts";
import { addressText, columnsOf, type StoredRow } from "./format/row_records.ts";
import { maskSecrets } from "./secrets.ts";

/** Why a stored row is not in the database, or not in full. */
export type RowState = {
  /** The record's key. Identical rows share a key, so all but the first have `.N` after it. */
  key: string;
  state: "stored" | "partial" | "held";
  reason?: string;
};

/** The key of a RowState that stands for every row that has none of its own. */
export const OTHER_ROWS = "*";

/** An element of `psm list --json`. */
export type ListedRow = RowState & { table: string; row: JsonObject };

export interface ListOptions {
  /** The held and partial rows. Any other row has the state `stored`. */
  readonly states: readonly RowState[];
  readonly showsSecrets: boolean;
  render(row: ListedRow): string;
}

/** Returns each row's text, sorted by table. As strings, a full store would not fit in the heap. */
export function listRows(rows: Iterable<StoredRow>, options: ListOptions): Uint8Array[] {
  const states = new Map(options.states.map((state) => [state.key, state]));
  const rendered = Array.from(rows, (stored) => {
    const { table } = stored;
    const key = addressText(stored);
    const { state = "stored", reason } = states.get(key) ?? states.get(OTHER_ROWS) ?? {};
    const row = options.showsSecrets ? columnsOf(stored) : maskSecrets(columnsOf(stored));
    return { table, bytes: encodeUtf8(options.render({ table, key, state, reason, row })) };
  });
  return rendered.sort((a, b) => compareUtf8(a.table, b.table)).map(({ bytes }) => bytes);
}
