/** `psm list`, `export`, `import`, `discard` and `erase`, with a server running or without. @module */
import type { Config } from "../agent/config.ts";
import { reasonOf, UserError } from "../base/errors.ts";
import { exists } from "../base/files.ts";
import { silentLogger } from "../base/logger.ts";
import { print, printError, writeAll } from "../base/output.ts";
import { encodeUtf8, printable } from "../base/text.ts";
import { ConnectionError, openSocket } from "../client/connection.ts";
import { callControl } from "../client/control.ts";
import { parseJson, stringifyJson } from "../json/json.ts";
import { JsoncFile } from "../json/jsonc.ts";
import { describeDamage } from "../osps/store.ts";
import { eraseStore, whenUnlocked } from "../osps/stores.ts";
import { ALL, type ListedRow, psmCommands, SHOW_SECRETS } from "../psm/commands.ts";
import { contact } from "../psm/remote/connect.ts";
import type { Persister } from "../psm/persister.ts";
import { InProcessPersister } from "../psm/in_process_persister.ts";
import { clientPersisters } from "../psm/remote/client_persister.ts";
import { RowStore, rowStoreAt } from "../psm/format/row_store.ts";
import { exportText, parseExport } from "../psm/transfer.ts";
import { DEFAULT_LIMITS } from "../server/limits.ts";

const SHOWN_KEY_LENGTH = 12;

export async function manage(
  command: string,
  operands: string[],
  options: ReadonlySet<string>,
  config: Config,
): Promise<void> {
  if (command === "export") return await exportRows(config, operands[0]);
  if (command === "list") {
    const reply = await ask(config, "list", options.has("show-secrets") ? [SHOW_SECRETS] : []);
    return options.has("json") ? print(`${reply}\n`) : printList(parseJson(reply) as ListedRow[]);
  }
  const args = command === "import"
    ? [await readExport(operands[0])]
    : options.has("all")
    ? [ALL]
    : operands;
  printLines((await ask(config, command, args)).trimEnd().split("\n"));
}

/** Runs a command in the agent; else beside another server; else on the store alone. */
async function ask(config: Config, command: string, args: string[]): Promise<string> {
  const name = `psm/${command}`;
  const runWith = (persister: Persister) => {
    warn(describeDamage(persister.index.store));
    return psmCommands(persister).find((candidate) => candidate.name === name)!.run(args);
  };
  if (await accepts(config.controlSocket)) {
    if (encodeUtf8(JSON.stringify(args)).length < DEFAULT_LIMITS.messageBytes - 1024) {
      return await callControl(config.controlSocket, name, args);
    }
    throw new UserError("that is too much for a running agent; stop it, and try again");
  }
  const { clientSocket: socket, stateDir, persist } = config;
  if (await accepts(socket)) {
    const { client, persistsItself } = await contact(socket, 0);
    try {
      if (!persistsItself) {
        const persister = await clientPersisters({
          socket,
          stateDir,
          persist,
          logger: silentLogger,
        })(
          client,
        );
        await persister.survey();
        return await runWith(persister);
      }
    } finally {
      client.close();
    }
    if (command !== "list") {
      throw new UserError(`the agent at ${socket} has another runDir; name its file with --config`);
    }
  }
  if (command === "erase") return await eraseWhileStopped(config);
  return await runWith(await dryRunRestore(config));
}

async function accepts(socket: string): Promise<boolean> {
  try {
    (await openSocket(socket)).close();
    return true;
  } catch (error) {
    const isDenied = (error as Error).cause instanceof Deno.errors.PermissionDenied;
    if (error instanceof ConnectionError && !isDenied) return false;
    throw error;
  }
}

/** Restores into a database in memory, to learn what the next boot would make of each row. */
async function dryRunRestore(config: Config): Promise<Persister> {
  const { startDatabase } = await import("../agent/startup.ts");
  const { database } = await startDatabase({ ...config, databaseFile: "" }, silentLogger);
  database.maxBytes = config.limits.databaseBytes;
  const persister = new InProcessPersister(
    database,
    rowStoreAt(config.stateDir),
    config.persist,
    silentLogger,
  );
  await whenUnlocked(() => persister.restore());
  return persister;
}

/** Needs neither schema nor seed: a factory reset must work when those are broken. */
async function eraseWhileStopped({ stateDir, databaseFile }: Config): Promise<string> {
  // The agent would resume from this log, and it holds the same passwords.
  if (exists(databaseFile)) Deno.removeSync(databaseFile);
  const store = rowStoreAt(stateDir);
  return await whenUnlocked(() => eraseStore(store)) ? `erased ${store.path}` : "nothing is stored";
}

async function exportRows({ stateDir }: Config, path = "-"): Promise<void> {
  const store = rowStoreAt(stateDir);
  const rows = await whenUnlocked(() => store.read(() => new RowStore(store).rows()));
  warn(describeDamage(store));
  const text = exportText(rows, ({ key }) => warn(`left out ${key}, which is not a row`));
  if (path === "-") return print(text);
  try {
    const file = Deno.openSync(path, { write: true, create: true, truncate: true, mode: 0o600 });
    try {
      if (file.statSync().isFile) Deno.chmodSync(path, 0o600);
      writeAll(file, encodeUtf8(text));
    } finally {
      file.close();
    }
  } catch (cause) {
    throw new UserError(`cannot write ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}

/** Checked here, where a fault can be shown with its line. */
async function readExport(path: string): Promise<string> {
  const file = path === "-"
    ? new JsoncFile("stdin", await new Response(Deno.stdin.readable).text())
    : JsoncFile.read(path);
  const json = file.parse();
  parseExport(json, (place, message) => file.errorAt(place, message));
  return stringifyJson(json);
}

function printList(rows: readonly ListedRow[]): void {
  if (rows.length === 0) return printError("no rows are stored\n");
  printLines(rows.flatMap(({ key, table, state, reason, row }) => {
    const [hash, ...copy] = key.split(".");
    const shownKey = [hash.slice(0, SHOWN_KEY_LENGTH), ...copy].join(".");
    const line = `${shownKey}  ${table || "?"}  ${stringifyJson(row)}`;
    return reason === undefined ? [line] : [line, `  ${state}: ${reason}`];
  }));
}

function printLines(lines: readonly string[]): void {
  print(lines.map((line) => `${printable(line)}\n`).join(""));
}

function warn(message: string | undefined): void {
  if (message !== undefined) printError(`warning: ${printable(message)}\n`);
}
