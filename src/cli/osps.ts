/** `ovsagent osps`: OpenSync's tool for key-value stores, with its commands. @module */
import { configuredStateDir } from "../base/config_file.ts";
import { UserError } from "../base/errors.ts";
import { getopt } from "../base/getopt.ts";
import { readAtMost } from "../base/input.ts";
import { print, printError, writeAll } from "../base/output.ts";
import { encodeUtf8, printable } from "../base/text.ts";
import { MAX_STORE_BYTES } from "../osps/disk.ts";
import { describeDamage, type Store } from "../osps/store.ts";
import { storeAt, whenUnlocked } from "../osps/stores.ts";
import { USAGE_EXIT_CODE } from "../base/options.ts";
import { checkOperands, findSubcommand, type Invocation, usageError } from "../base/tool.ts";

interface StoreCommand {
  /** The arguments after STORE, from which their number follows. */
  readonly usage: string;
  readonly summary: string;
  run(store: Store, args: string[]): Promise<void>;
}

const COMMANDS: Record<string, StoreCommand> = {
  get: { usage: "KEY", summary: "write a value to stdout, as it is", run: get },
  set: { usage: "KEY DATA", summary: 'store DATA; "-" reads stdin, "" deletes', run: set },
  del: {
    usage: "KEY...",
    summary: "delete keys, all or none",
    run: (store, keys) => change(store, () => keys.forEach((key) => store.delete(key))),
  },
  list: { usage: "", summary: "print the keys, one a line", run: list },
  erase: {
    usage: "",
    summary: "delete every key",
    run: (store) => whenUnlocked(() => store.erase()),
  },
  prune: {
    usage: "",
    summary: "rewrite the file without its old values",
    run: (store) => change(store, () => store.prune()),
  },
};

const OPTIONS = {
  preserve: { short: "p" },
  verbose: { short: "v" },
  debug: { short: "d" },
  help: { short: "h" },
};

const HELP = `Usage: ovsagent osps [-p] [-v] COMMAND STORE [ARGS]

Reads and writes key-value stores under the configuration's stateDir.

Commands:
${Object.keys(COMMANDS).map((name) => `  ${helpLine(name)}\n`).join("")}
Options, before the command:
  -p, --preserve   the store is in pdata/, which outlives an upgrade, not in data/
  -v, --verbose    report sizes and writes on stderr (so does -d, --debug)

Exit status: 0 done, 1 failed or no such store or key, 2 wrong usage.

Examples:
  ovsagent osps set notes owner "Flat 4"
  ovsagent osps get notes owner
  ovsagent osps -p list ovsdb_persist
`;

export async function run({ args, configPath }: Invocation): Promise<number> {
  const firstWord = args.findIndex((arg) => !arg.startsWith("-"));
  const options = firstWord < 0 ? args : args.slice(0, firstWord);
  const [name, storeName, ...rest] = args.slice(options.length);
  const given = new Set(getopt(options, OPTIONS, USAGE_EXIT_CODE).options.map(({ name }) => name));
  if (given.has("help") || storeName === "--help") print(HELP);
  else if (name === "help") printError(storeName === undefined ? HELP : `${helpLine(storeName)}\n`);
  else {
    if (name === undefined) throw usageError("a command is needed; see ovsagent osps --help");
    const command = findSubcommand(COMMANDS, name);
    checkOperands(name, `STORE ${command.usage}`, args.slice(options.length + 1));

    const stateDir = configuredStateDir(configPath);
    const store = storeAt(stateDir, storeName, { preserved: given.has("preserve") });
    // An erase must work on a store that cannot be read.
    const exists = name === "erase" ? store.hasFiles() : await whenUnlocked(() => store.exists());
    if (!exists && name !== "set") throw new UserError(`there is no store ${store.path}`);
    const damage = describeDamage(store);
    if (damage !== undefined) printError(`warning: ${printable(damage)}\n`);
    await command.run(store, rest);
    if (given.has("verbose") || given.has("debug")) printUsage(store);
  }
  return 0;
}

async function get(store: Store, [key]: string[]): Promise<void> {
  const value = await whenUnlocked(() => store.read(() => store.get(key)));
  if (value === undefined) throw new UserError(`there is no key "${key}" in ${store.path}`);
  writeAll(Deno.stdout, value);
}

async function set(store: Store, [key, data]: string[]): Promise<void> {
  const value = data === "-" ? await readStdin() : encodeUtf8(data);
  await change(store, () => store.set(key, value));
}

async function list(store: Store): Promise<void> {
  const keys = await whenUnlocked(() => store.read(() => store.keys()));
  const shown = Deno.stdout.isTerminal() ? keys.map(printable) : keys;
  print(shown.map((key) => `${key}\n`).join(""));
}

function change(store: Store, edit: () => void): Promise<void> {
  return whenUnlocked(() => store.batch(edit));
}

async function readStdin(): Promise<Uint8Array> {
  const bytes = await readAtMost(Deno.stdin.readable, MAX_STORE_BYTES / 2);
  if (bytes === undefined) throw new UserError("the input is too large for a store");
  return bytes;
}

function printUsage({ path, usage }: Store): void {
  printError(
    `${printable(path)}: ${usage.fileBytes} bytes, ${usage.liveBytes} live; ` +
      `wrote ${usage.bytesWritten} bytes with ${usage.syncs} syncs\n`,
  );
}

function helpLine(name: string): string {
  const { usage, summary } = findSubcommand(COMMANDS, name);
  return `${name} STORE ${usage}`.padEnd(21) + summary;
}
