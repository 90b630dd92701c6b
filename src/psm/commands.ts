/**
 * The operator's commands. A running agent answers them on its control socket; without one, the
 * `psm` tool runs them itself.
 * @module
 */
import { freeBytes } from "../base/bytes.ts";
import type { Clock } from "../base/clock.ts";
import { command, type ControlCommand } from "../base/control_command.ts";
import { UserError } from "../base/errors.ts";
import { stringifyJson } from "../base/json/json.ts";
import { whenUnlocked } from "../osps/stores.ts";
import { hasLostRows } from "./damage.ts";
import { addressText, type RowAddress } from "./format/row_records.ts";
import { ImportFiles } from "./import_files.ts";
import { OTHER_ROWS, type RowState } from "./listing.ts";
import type { Persister } from "./persister.ts";
import { TOO_LARGE } from "./restore/capacity.ts";
import { NOT_YET } from "./restore/plan.ts";
import { countRows, describeProblems } from "./status.ts";

export const ALL = "--all";
export const REPLACE = "--replace";
const MIN_KEY_PREFIX = 4;

export interface CommandOptions {
  readonly clock: Clock;
  /** The folder in RAM through which an import reaches the agent. */
  readonly runDir: string;
  /** Runs after `psm erase`, to remove the copies of erased rows that are not in the store. */
  afterErase?(): void;
  /** Runs after `psm discard --all` and `psm erase`, which end the problems about lost rows. */
  acceptLosses?(): void;
}

/** Returns the commands, and a function that drops any unfinished import. */
export function psmCommands(
  persister: Persister,
  { clock, runDir, afterErase, acceptLosses }: CommandOptions,
): { commands: ControlCommand[]; stop(): void } {
  const importFiles = new ImportFiles(runDir, clock);
  const commands = [
    command("psm/states", "", async () => {
      await whenUnlocked(() => persister.index.refresh());
      return stringifyJson(rowStates(persister));
    }),
    command("psm/discard", `${ALL}|KEY...`, async (keys) => {
      const lines = [await whenUnlocked(() => discard(persister, keys))];
      if (keys[0] === ALL) {
        lines.push(await whenUnlocked(() => discardDamage(persister)));
        acceptLosses?.();
      }
      return lines.join("") || "nothing to discard\n";
    }),
    command("psm/erase", "", async () => {
      const reply = await erase(persister);
      afterErase?.();
      acceptLosses?.();
      return reply;
    }),
    command("psm/import-begin", "", () => importFiles.create()),
    command("psm/import-finish", `NAME [${REPLACE}]`, async ([name, option]) => {
      const bytes = importFiles.take(name);
      try {
        if (option && option !== REPLACE) throw new UserError(`the only option is ${REPLACE}`);
        return await importRows(persister, bytes, option === REPLACE);
      } finally {
        freeBytes(bytes);
      }
    }),
  ];
  return { commands, stop: () => importFiles.closeAll() };
}

function rowStates({ index }: Persister): RowState[] {
  const states = index.problems().map(({ address, columns, reason }): RowState => ({
    key: addressText(address),
    state: columns === undefined ? "held" : "partial",
    reason,
  }));
  if (index.excess.count === 0) return states;
  // The excess rows may be too many to name, so all the others are named instead.
  const stored = Array.from(index.bindings().keys(), (key): RowState => ({ key, state: "stored" }));
  return [...stored, ...states, { key: OTHER_ROWS, state: "held", reason: TOO_LARGE }];
}

function discard({ index }: Persister, keys: string[]): string {
  const rows = index.refresh();
  const problems = index.problems();
  const isAll = keys[0] === ALL;
  const named = new Set(
    isAll ? [] : addressesNamed(keys, function* () {
      for (const { address } of problems) yield address;
      yield* index.excessAmong(rows);
    }),
  );
  const isChosen = (address: RowAddress) => isAll || named.has(addressText(address));
  const chosen = problems.filter(({ address, reason }) =>
    isChosen(address) && !(isAll && reason === NOT_YET)
  );
  const excess = index.discardExcess(isChosen);
  if (chosen.length + excess === 0) return "";
  if (chosen.length > 0) {
    index.write(
      [],
      new Set(chosen.map(({ address }) => addressText(address))),
    );
  }
  const partial = chosen.filter(({ columns }) => columns !== undefined).length;
  return `discarded ${countRows(excess + chosen.length - partial)}, ` +
    `and the unrestored columns of ${countRows(partial)}\n`;
}

function discardDamage({ index: { store } }: Persister): string {
  if (!hasLostRows(store)) return "";
  store.discardDamage();
  return "discarded the damaged bytes, and their copy\n";
}

/** Returns the `addressText` of the one candidate that each name is the start of. */
function addressesNamed(
  names: readonly string[],
  candidates: () => Iterable<RowAddress>,
): string[] {
  const searches = names.map((name) => {
    const [prefix, copy = "0"] = name.split(".");
    return { name, prefix, copy, matches: [] as string[] };
  });
  for (const address of candidates()) {
    for (const { prefix, copy, matches } of searches) {
      const isMatch = prefix.length >= MIN_KEY_PREFIX && address.key.startsWith(prefix);
      if (isMatch && `${address.copy}` === copy) matches.push(addressText(address));
    }
  }
  return searches.map(({ name, matches }) => {
    if (matches.length === 1) return matches[0];
    throw new UserError(
      matches.length > 1
        ? `"${name}" is the start of several keys; type more of it`
        : `no held or partial row has the key "${name}"; see "ovsagent psm list"`,
    );
  });
}

async function erase(persister: Persister): Promise<string> {
  // The index has the count, and the store may be too large or too damaged to read.
  const { index } = persister;
  const count = index.size + index.excess.count +
    index.problems().filter(({ columns }) => !columns).length;
  await persister.revise({
    cause: "psm erase",
    erasesStore: true,
    edit: () => ({ remove: [], add: [] }),
    clears: () => true,
  });
  return `erased ${countRows(count)}\n`;
}

export async function importRows(
  persister: Persister,
  bytes: Uint8Array,
  replacesAll: boolean,
): Promise<string> {
  const { ExportFile } = await import("./format/export_file.ts");
  const { importRevision } = await import("./import.ts");
  const file = new ExportFile("import", bytes);
  const { index } = persister;
  const revision = importRevision(file, persister, replacesAll);
  // An imported row may replace an unsaved one or refer to it, and only flash's rows are matched.
  if (!replacesAll && index.unsaved.size > 0) await whenUnlocked(() => index.write([]));
  await persister.revise(revision);
  const problems = describeProblems(index.summary());
  return [`imported ${countRows(file.length)}`, ...problems].map((line) => `${line}\n`).join("");
}
