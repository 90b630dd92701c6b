/**
 * The operator's commands. A running agent answers them on its control socket; without one, the
 * `psm` tool runs them itself.
 * @module
 */
import { UserError } from "../base/errors.ts";
import { compareUtf8 } from "../base/text.ts";
import { type JsonObject, parseJson, stringifyJson } from "../json/json.ts";
import { whenUnlocked } from "../osps/stores.ts";
import type { ControlCommand } from "../base/control_command.ts";
import type { Persister } from "./persister.ts";
import type { Problem } from "./stored_row_index.ts";
import { NOT_YET } from "./restore/plan.ts";
import { maskSecrets } from "./secrets.ts";
import { addressText, columnsOf } from "./format/row_store.ts";
import { countRows, describeProblems, summarize } from "./status.ts";
import { importRevision, parseExport } from "./transfer.ts";

/** An element of `psm list --json`. */
export type ListedRow = {
  /** The record's key, with `.N` after it for a further identical row. */
  key: string;
  table: string;
  state: "stored" | "partial" | "held";
  reason?: string;
  row: JsonObject;
};

export const SHOW_SECRETS = "--show-secrets";
export const ALL = "--all";
const MIN_KEY_PREFIX = 4;

export function psmCommands(persister: Persister): ControlCommand[] {
  return [
    {
      name: "psm/list",
      usage: `[${SHOW_SECRETS}]`,
      minArgs: 0,
      maxArgs: 1,
      run: ([option]) => list(persister, option === SHOW_SECRETS),
    },
    {
      name: "psm/discard",
      usage: `${ALL}|KEY...`,
      minArgs: 1,
      maxArgs: Infinity,
      run: (keys) => whenUnlocked(() => discard(persister, keys)),
    },
    { name: "psm/erase", usage: "", minArgs: 0, maxArgs: 0, run: () => erase(persister) },
    {
      name: "psm/import",
      usage: "JSON",
      minArgs: 1,
      maxArgs: 1,
      run: ([text]) => importRows(persister, text),
    },
  ];
}

/** A JSON array of ListedRow, by table. */
async function list({ index }: Persister, showsSecrets: boolean): Promise<string> {
  const rows = await whenUnlocked(() => index.refresh());
  const problems = new Map(
    index.problems().map((problem) => [addressText(problem.address), problem]),
  );
  const texts = Array.from(rows, (stored) => {
    const key = addressText(stored);
    const problem = problems.get(key);
    const row = columnsOf(stored);
    const listed: ListedRow = {
      table: stored.table,
      key,
      state: problem === undefined ? "stored" : problem.columns ? "partial" : "held",
      reason: problem?.reason,
      row: showsSecrets ? row : maskSecrets(row),
    };
    return { table: stored.table, text: stringifyJson(listed) };
  });
  return `[${texts.sort((a, b) => compareUtf8(a.table, b.table)).map(({ text }) => text)}]`;
}

function discard({ index }: Persister, keys: string[]): string {
  index.refresh();
  const problems = index.problems();
  const chosen = new Set(
    keys[0] === ALL
      ? problems.filter(({ reason }) => reason !== NOT_YET)
      : keys.map((key) => problemNamed(key, problems)),
  );
  if (chosen.size === 0) return "nothing to discard\n";
  index.write([], new Set(Array.from(chosen, ({ address }) => addressText(address))));
  const partial = [...chosen].filter(({ columns }) => columns !== undefined).length;
  return `discarded ${countRows(chosen.size - partial)}, ` +
    `and the unrestored columns of ${countRows(partial)}\n`;
}

function problemNamed(name: string, problems: readonly Problem[]): Problem {
  const [prefix, copy = "0"] = name.split(".");
  const matches = problems.filter(({ address }) =>
    prefix.length >= MIN_KEY_PREFIX && address.key.startsWith(prefix) && `${address.copy}` === copy
  );
  if (matches.length === 1) return matches[0];
  throw new UserError(
    matches.length > 1
      ? `"${name}" is the start of several keys; give more of it`
      : `no held or partial row has the key "${name}"; see "ovsagent psm list"`,
  );
}

async function erase(persister: Persister): Promise<string> {
  const { length } = await whenUnlocked(() => persister.index.refresh());
  await persister.revise({
    erasesStore: true,
    edit: () => ({ remove: [], add: [] }),
    clears: () => true,
  });
  return `erased ${countRows(length)}\n`;
}

async function importRows(persister: Persister, text: string): Promise<string> {
  const rows = parseExport(parseJson(text));
  await persister.revise(importRevision(rows, persister));
  const problems = describeProblems(summarize(persister.index.problems()));
  return [`imported ${countRows(rows.length)}`, ...problems].map((line) => `${line}\n`).join("");
}
