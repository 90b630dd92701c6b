/** A database's first contents, from an OVSDB file or a JSONC list of operations. @module */
import { UserError } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { isObject, type Json, type JsonObject } from "../json/json.ts";
import { JsoncFile, type JsonPath } from "../json/jsonc.ts";
import { copyRows } from "../ovsdb/convert.ts";
import type { Database } from "../ovsdb/database.ts";
import { equalDatums } from "../ovsdb/datum.ts";
import { OvsdbError } from "../ovsdb/error.ts";
import { describeFault, replayFile } from "../ovsdb/log_replay.ts";
import { kindOfFile } from "./file_kind.ts";

type Results = readonly (JsonObject | null)[];

/** One transaction: after a UserError, nothing has changed. The file is only read. */
export function applySeed(database: Database, path: string, logger: Logger): void {
  if (kindOfFile(path) === "other") runOperations(database, JsoncFile.read(path), logger);
  else copyDatabase(database, path, logger);
}

function copyDatabase(database: Database, path: string, logger: Logger): void {
  const { database: seed, fault } = replayFile(path, logger);
  if (fault?.torn) logger.warn(describeFault(path, fault));
  else if (fault) throw new UserError(`${path}: damaged at byte ${fault.offset}: ${fault.reason}`);
  if (seed.name !== database.name) {
    throw new UserError(
      `${path}: holds database ${seed.name}, but the schema is of ${database.name}`,
    );
  }
  try {
    database.write((transaction) => copyRows(seed.tables, database.tables, transaction));
  } catch (cause) {
    if (!(cause instanceof OvsdbError)) throw cause;
    throw new UserError(`${path}: does not fit the schema: ${cause.details}`, 1, { cause });
  }
  const dropped = namesLeftOut(seed, database);
  if (dropped.length > 0) {
    logger.warn(`${path}: left out, as the schema lacks them: ${dropped.sort().join(", ")}`);
  }
}

/** The tables and columns that hold something in `seed`, and that `database` does not have. */
function namesLeftOut(seed: Database, database: Database): string[] {
  return [...seed.tables.values()].flatMap(({ name, schema, rows }) => {
    const kept = database.table(name)?.schema.columnsByName;
    if (kept === undefined) return rows.size > 0 ? [name] : [];
    const isUsed = (index: number) =>
      [...rows.values()].some((row) => !equalDatums(row.values[index], schema.defaults[index]));
    return schema.columns
      .filter((column) => !kept.has(column.name) && isUsed(column.index))
      .map((column) => `${name}.${column.name}`);
  });
}

function runOperations(database: Database, file: JsoncFile, logger: Logger): void {
  const list = file.parse();
  if (!Array.isArray(list)) {
    throw file.errorAt([], "a seed must be a list of operations in [ ], or an OVSDB database file");
  }
  // The database's name may come first, as in the argument of `ovsdb-tool transact`.
  const first = typeof list[0] === "string" ? 1 : 0;
  if (first === 1 && list[0] !== database.name) {
    throw file.errorAt([0], `names database "${list[0]}", but the schema is of ${database.name}`);
  }
  const operations = list.slice(first), results = database.transact(operations);
  const failed = results.findIndex((result) => result?.error !== undefined);
  if (failed >= 0) {
    const details = String(results[failed]!.details);
    const index = failed < operations.length ? failed : blameCommit(details, operations, results);
    const place = index < 0 ? [] : [first + index, ...placeWithin(operations[index], details)];
    throw file.errorAt(place, `${results[failed]!.error}: ${details}`);
  }
  const collected = findCollected(database, operations, results);
  if (collected >= 0) {
    const message = "this row is gone: its table is not a root, and no other row refers to it";
    logger.warn(file.errorAt([first + collected], message).message);
  }
}

/** The member, or the column of the row, that the error's details name. */
function placeWithin(operation: Json, details: string): JsonPath {
  if (!isObject(operation)) return [];
  const name = /column (\w+) of table|"([\w-]+)"/.exec(details)?.slice(1).find(Boolean);
  if (name === undefined) return [];
  if (isObject(operation.row) && Object.hasOwn(operation.row, name)) return ["row", name];
  return [Object.keys(operation).find((member) => operation[member] === name) ?? name];
}

/** A refused commit is no one operation's. Blames the last on a row, else a table, that it names. */
function blameCommit(details: string, operations: Json[], results: Results): number {
  const words = new Set<Json | undefined>(details.match(/[\w-]+/g));
  const byRow = results.findLastIndex((result) => words.has(insertedUuid(result)));
  if (byRow >= 0) return byRow;
  return operations.findLastIndex((operation) => words.has((operation as JsonObject).table));
}

/** The first insert whose row was collected as garbage, or -1. */
function findCollected(database: Database, operations: Json[], results: Results): number {
  return results.findIndex((result, index) => {
    const uuid = insertedUuid(result);
    if (uuid === undefined) return false;
    const table = database.table((operations[index] as JsonObject).table as string)!;
    return !table.schema.isRoot && !table.rows.has(uuid);
  });
}

function insertedUuid(result: JsonObject | null): string | undefined {
  return (result?.uuid as string[] | undefined)?.[1];
}
