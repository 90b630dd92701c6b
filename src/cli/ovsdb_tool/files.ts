/** What ovsdb-tool does to database files. @module */
import { kindOfFile } from "../../ovsdb/file_kind.ts";
import { UserError } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import { type Logger, silentLogger } from "../../base/logger.ts";
import { printError } from "../../base/output.ts";
import { printable } from "../../base/text.ts";
import type { Json } from "../../base/json/json.ts";
import { splitPath } from "../../net/unix_path.ts";
import { Database } from "../../ovsdb/database.ts";
import { DatabaseFile } from "../../ovsdb/database_file.ts";
import { OvsdbError, syntaxError } from "../../ovsdb/error.ts";
import {
  describeFault,
  readSchemaRecord,
  replayFile,
  withLogReader,
} from "../../ovsdb/log_replay.ts";
import { ROLE_TABLE } from "../../ovsdb/rbac.ts";
import type { Schema } from "../../ovsdb/schema.ts";

/** The most symbolic links to follow, which is also Linux's limit. */
const MAX_LINKS = 40;

const warn = (message: string) => printError(`ovsdb-tool: warning: ${printable(message)}\n`);
const bug = (place: string, error: unknown) => {
  const stack = (error instanceof Error && error.stack) || String(error);
  for (const line of `internal error in ${place}: ${stack}`.split("\n")) warn(line);
};
const logger: Logger = { ...silentLogger, bug, error: warn, warn };

export function schemaOfDatabase(path: string): Schema {
  return withLogReader(path, readSchemaRecord);
}

export function create(path: string, schema: Schema): void {
  // The file will contain keys and passwords, so it is not world-readable.
  DatabaseFile.create(followLinks(path), new Database(schema), { logger, mode: 0o640 }).close();
}

/** Replaces the log with one snapshot, converted to `schema` if there is one. */
export function rewrite(path: string, schema: Schema | undefined): void {
  withOpenFile(path, (file) => file.convert(underSchema(path, file.database, schema)));
}

/**
 * Like `rewrite`, but writes to `destination`. `path` is only read, so it may be in use or damaged.
 */
export function rewriteTo(path: string, schema: Schema | undefined, destination: string): void {
  const target = followLinks(destination);
  if (target === followLinks(path)) return rewrite(path, schema);
  if (exists(target) && !isReplaceable(target)) {
    throw new UserError(`${destination} exists and is not a standalone database file`);
  }
  const { database, fault } = replayFile(path, logger);
  if (fault) warn(describeFault(path, fault));
  // The copy contains the same passwords, so it must be no more readable than the original.
  const options = { logger, replace: true, mode: Deno.statSync(path).mode! | 0o200 };
  DatabaseFile.create(target, underSchema(path, database, schema), options).close();
}

/** Runs the transaction in memory only. */
export function query(path: string, request: Json, role?: string): Json {
  const { database, fault } = replayUndamaged(path);
  if (fault) warn(describeFault(path, fault));
  return runRequest(database, request, role);
}

export function transact(path: string, request: Json, role?: string): Json {
  return withOpenFile(path, ({ database }) => runRequest(database, request, role));
}

function runRequest(database: Database, request: Json, role: string | undefined): Json {
  if (role !== undefined && database.table(ROLE_TABLE) === undefined) {
    throw new UserError(`--rbac-role: the database has no table ${ROLE_TABLE}`);
  }
  if (!Array.isArray(request) || request[0] !== database.name) {
    return syntaxError(`expected an array that starts with "${database.name}"`).toJSON();
  }
  return database.transact(request.slice(1), { kind: "client", name: "ovsdb-tool", role }) as Json;
}

function underSchema(path: string, database: Database, schema: Schema | undefined): Database {
  try {
    return schema === undefined ? database : database.convertedTo(schema);
  } catch (cause) {
    if (!(cause instanceof OvsdbError)) throw cause;
    throw new UserError(`${path} does not fit the new schema: ${cause.details}`, 1, { cause });
  }
}

function withOpenFile<T>(path: string, use: (file: DatabaseFile) => T): T {
  // A server must carry on after damage, but here the user can decide.
  const { file } = DatabaseFile.open(path, logger, () => replayUndamaged(path));
  try {
    return use(file);
  } finally {
    file.close();
  }
}

function replayUndamaged(path: string) {
  const replayed = replayFile(path, logger);
  const { fault } = replayed;
  if (fault === undefined || fault.torn) return replayed;
  throw new UserError(
    `${path}: damaged at byte ${fault.offset}: ${fault.reason}; ` +
      "`compact DB NEW` copies the records before that to a new file",
  );
}

/**
 * Whether the destination may be overwritten: it is a database, or is empty, as from mktemp. This
 * protects a schema file that was passed in the wrong position.
 */
function isReplaceable(path: string): boolean {
  const { isFile, size } = Deno.lstatSync(path);
  return isFile && (size === 0 || kindOfFile(path) === "standalone");
}

/**
 * Resolves symbolic links, even to a missing file: Debian links conf.db to a file that does not
 * exist yet.
 */
function followLinks(path: string): string {
  let target = path;
  for (let links = 0; links < MAX_LINKS; links++) {
    const { folder, file } = splitPath(target);
    try {
      target = `${Deno.realPathSync(folder).replace(/\/$/, "")}/${file}`;
      const next = Deno.readLinkSync(target);
      target = next.startsWith("/") ? next : `${folder}/${next}`;
    } catch {
      return target; // It is not a link, or does not exist.
    }
  }
  throw new UserError(`${path}: too many levels of symbolic links`);
}
