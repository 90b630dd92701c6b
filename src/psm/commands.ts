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
import type { Keeper } from "./persister.ts";
import type { Problem } from "./stored_row_index.ts";
import { NOT_YET } from "./restore/plan.ts";
import { maskSecrets } from "./secrets.ts";
import { columnsOf, slotName } from "./format/row_store.ts";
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

export function psmCommands(keeper: Keeper): ControlCommand[] {
  return [
    {
      name: "psm/list",
      usage: `[${SHOW_SECRETS}]`,
      minArgs: 0,
      maxArgs: 1,
      run: ([option]) => list(keeper, option === SHOW_SECRETS),
    },
    {
      name: "psm/discard",
      usage: `${ALL}|KEY...`,
      minArgs: 1,
      maxArgs: Infinity,
      run: (keys) => whenUnlocked(() => discard(keeper, keys)),
    },
    { name: "psm/erase", usage: "", minArgs: 0, maxArgs: 0, run: () => erase(keeper) },
    {
      name: "psm/import",
      usage: "JSON",
      minArgs: 1,
      maxArgs: 1,
      run: ([text]) => importRows(keeper, text),
    },
  ];
}

/** A JSON array of ListedRow, by table. */
async function list({ ledger }: Keeper, showsSecrets: boolean): Promise<string> {
  const rows = await whenUnlocked(() => ledger.refresh());
  const problems = new Map(ledger.problems().map((problem) => [slotName(problem.slot), problem]));
  const texts = Array.from(rows, (stored) => {
    const key = slotName(stored), problem = problems.get(key), row = columnsOf(stored);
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

function discard({ ledger }: Keeper, keys: string[]): string {
  ledger.refresh();
  const problems = ledger.problems();
  const chosen = new Set(
    keys[0] === ALL
      ? problems.filter(({ reason }) => reason !== NOT_YET)
      : keys.map((key) => problemNamed(key, problems)),
  );
  if (chosen.size === 0) return "nothing to discard\n";
  ledger.write([], new Set(Array.from(chosen, ({ slot }) => slotName(slot))));
  const partial = [...chosen].filter(({ columns }) => columns !== undefined).length;
  return `discarded ${countRows(chosen.size - partial)}, ` +
    `and the unrestored columns of ${countRows(partial)}\n`;
}

function problemNamed(name: string, problems: readonly Problem[]): Problem {
  const [prefix, copy = "0"] = name.split(".");
  const matches = problems.filter(({ slot }) =>
    prefix.length >= MIN_KEY_PREFIX && slot.key.startsWith(prefix) && `${slot.copy}` === copy
  );
  if (matches.length === 1) return matches[0];
  throw new UserError(
    matches.length > 1
      ? `"${name}" is the start of several keys; give more of it`
      : `no held or partial row has the key "${name}"; see "ovsagent psm list"`,
  );
}

async function erase(keeper: Keeper): Promise<string> {
  const { length } = await whenUnlocked(() => keeper.ledger.refresh());
  await keeper.revise({
    erasesStore: true,
    edit: () => ({ remove: [], add: [] }),
    clears: () => true,
  });
  return `erased ${countRows(length)}\n`;
}

async function importRows(keeper: Keeper, text: string): Promise<string> {
  const rows = parseExport(parseJson(text));
  await keeper.revise(importRevision(rows, keeper));
  const problems = describeProblems(summarize(keeper.ledger.problems()));
  return [`imported ${countRows(rows.length)}`, ...problems].map((line) => `${line}\n`).join("");
}
