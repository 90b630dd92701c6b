/** Database schemas, to and from their JSON form (RFC 7047, 3.2). @module */
import { didYouMean, encodeUtf8 } from "../base/text.ts";
import { type Json, type JsonObject, parseJson } from "../base/json/json.ts";
import type { Fragment } from "../base/json/writer.ts";
import { defaultDatum } from "./datum.ts";
import { errorAt, OvsdbError, quoted, syntaxError, type Tag } from "./error.ts";
import { isIdentifier, objectWith, optional, required } from "./members.ts";
import { columnTypeText, parseColumnType } from "./type_json.ts";
import { type ColumnType, type Datum, setOf, unconstrained } from "./types.ts";

export interface Column {
  readonly name: string;
  /**
   * The column's position in `Row.values`. Negative for `_uuid` and `_version`, which are not
   * there.
   */
  readonly index: number;
  readonly type: ColumnType;
  readonly mutable: boolean;
  readonly ephemeral: boolean;
  /** The column's name as an encoded JSON member, cached when it is first written. */
  label?: Fragment;
  /** For a string with several spellings: returns the one that rows and conditions get. */
  respell?: (typed: string) => string;
}

export interface TableSchema {
  readonly name: string;
  /**
   * The columns, by index. `_uuid` and `_version` are neither here nor in `columnsByName`, but
   * `findColumn` finds them.
   */
  readonly columns: readonly Column[];
  readonly columnsByName: ReadonlyMap<string, Column>;
  /** The default value of each column, by index. */
  readonly defaults: readonly Datum[];
  /**
   * Whether rows stay without being referred to. If a schema marks no table as a root, all are
   * roots.
   */
  readonly isRoot: boolean;
  readonly mutable: boolean;
  /** Infinity if there is no limit. */
  readonly maxRows: number;
  readonly indexes: readonly (readonly Column[])[];
}

export interface Schema {
  readonly name: string;
  readonly version: string | undefined;
  readonly cksum: string | undefined;
  readonly tables: ReadonlyMap<string, TableSchema>;
}

function builtInColumn(name: string, index: number, ephemeral: boolean): Column {
  const type = setOf(unconstrained("uuid"), 1, 1);
  return { name, index, type, mutable: false, ephemeral, label: undefined };
}

export const UUID_COLUMN = builtInColumn("_uuid", -1, false);
export const VERSION_COLUMN = builtInColumn("_version", -2, true);

type Columns = Pick<TableSchema, "name" | "columnsByName">;

/** Throws an error with `tag` if there is no such column. */
export function findColumn(table: Columns, name: Json, tag: Tag = "unknown column"): Column {
  if (typeof name !== "string") throw syntaxError("a column's name must be a string");
  const column = table.columnsByName.get(name);
  if (column !== undefined) return column;
  if (name === "_uuid") return UUID_COLUMN;
  if (name === "_version") return VERSION_COLUMN;
  const hint = didYouMean(name, table.columnsByName.keys());
  throw new OvsdbError(tag, `No column ${quoted(name)} in table ${table.name}${hint}`, {
    path: ["row", name],
  });
}

export function parseColumnNames(table: Columns, json: Json): Column[] {
  if (!Array.isArray(json)) throw syntaxError("expected an array of column names");
  const columns = new Set<Column>();
  for (const name of json) {
    const column = findColumn(table, name, "syntax error");
    if (columns.has(column)) throw syntaxError(`column ${column.name} mentioned more than once`);
    columns.add(column);
  }
  return [...columns];
}

/** Throws an OvsdbError that names the table and column at fault. */
export function parseSchema(json: Json): Schema {
  const schema = objectWith(json, ["name", "version", "cksum", "tables"], "a schema");
  const name = required(schema, "name", "an identifier");
  const version = optional(schema, "version", "a string");
  if (version !== undefined && !/^\d+\.\d+\.\d+$/.test(version)) {
    throw syntaxError(`"version" must look like 1.2.3, and is ${quoted(version)}`, "version");
  }
  const tablesJson = required(schema, "tables", "an object");
  const names = Object.keys(tablesJson);
  const marked = names.filter((table) => (tablesJson[table] as JsonObject | null)?.isRoot === true);
  const roots = new Set(marked.length > 0 ? marked : names);
  const rootness = new Map(names.map((table) => [table, roots.has(table)]));
  const parseColumn = columnParser(rootness);
  const tables = new Map(parseEach("table", tablesJson, (table, json) => {
    return [table, parseTable(table, json, roots.has(table), parseColumn)] as const;
  }));
  return { name, version, cksum: optional(schema, "cksum", "a string") || undefined, tables };
}

/** Whether each table of the schema is a root. */
type Rootness = ReadonlyMap<string, boolean>;
type ColumnParser = (name: string, json: Json, index: number) => Column;
type ColumnDefinition = Pick<Column, "type" | "mutable" | "ephemeral">;

function parseEach<T>(
  what: "table" | "column",
  members: JsonObject,
  parse: (name: string, json: Json, index: number) => T,
): T[] {
  return Object.keys(members).map((name, index) => {
    try {
      if (name.startsWith("_")) throw syntaxError('names beginning with "_" are reserved');
      if (!isIdentifier(name)) throw syntaxError("the name must be an identifier");
      return parse(name, members[name]!, index);
    } catch (error) {
      throw errorAt(`${what} ${quoted(name)}`, error, `${what}s`, name);
    }
  });
}

function parseTable(
  name: string,
  json: Json,
  isRoot: boolean,
  parseColumn: ColumnParser,
): TableSchema {
  const table = objectWith(json, ["columns", "mutable", "maxRows", "isRoot", "indexes"], "a table");
  const maxRows = Number(optional(table, "maxRows", "an integer") ?? Infinity);
  if (maxRows < 1) throw syntaxError('"maxRows" must be at least 1', "maxRows");
  optional(table, "isRoot", "a boolean");
  const columns = parseEach("column", required(table, "columns", "an object"), parseColumn);
  if (columns.length === 0) throw syntaxError("a table must have at least one column");
  const columnsByName = new Map(columns.map((column) => [column.name, column]));
  return {
    name,
    columns,
    columnsByName,
    defaults: columns.map((column) => defaultDatum(column.type)),
    isRoot,
    mutable: optional(table, "mutable", "a boolean") ?? true,
    maxRows: maxRows >= 2 ** 32 - 1 ? Infinity : maxRows,
    indexes: optional(table, "indexes", "an array")
      ?.map((index) => parseIndex({ name, columnsByName }, index)) ?? [],
  };
}

function parseIndex(table: Columns, json: Json): Column[] {
  const columns = parseColumnNames(table, json);
  if (columns.length === 0) throw syntaxError("an index must have at least one column");
  const ephemeral = columns.find((column) => column.ephemeral);
  if (ephemeral) throw syntaxError(`ephemeral column ${ephemeral.name} may not be indexed`);
  return columns;
}

/**
 * Returns a column parser. Most columns have the same definition as some other column, so each
 * distinct definition is parsed and kept only once.
 */
function columnParser(rootness: Rootness): ColumnParser {
  const definitions = new Map<Json, ColumnDefinition>();
  return (name, json, index) => {
    const key = keyOf(json);
    let definition = definitions.get(key);
    if (definition === undefined) {
      definition = parseDefinition(json, rootness);
      definitions.set(key, definition);
    }
    const { type, mutable, ephemeral } = definition;
    return { name, index, type, mutable, ephemeral, label: undefined };
  };
}

/**
 * Returns a definition's JSON text, as a cache key. A definition that contains a bigint or nests
 * too deeply cannot be stringified, so it is its own key.
 */
function keyOf(json: Json): Json {
  try {
    return JSON.stringify(json);
  } catch {
    return json;
  }
}

function parseDefinition(json: Json, rootness: Rootness): ColumnDefinition {
  const column = objectWith(json, ["type", "mutable", "ephemeral"], "a column");
  if (column.type === undefined) throw syntaxError('"type" is missing');
  const type = parseColumnType(column.type);
  let mutable = optional(column, "mutable", "a boolean") ?? true;
  let ephemeral = optional(column, "ephemeral", "a boolean") ?? false;
  for (const base of [type.key, type.value]) {
    if (base?.refTable === undefined) continue;
    if (!rootness.has(base.refTable)) {
      const hint = didYouMean(base.refTable, rootness.keys());
      throw syntaxError(`refers to undefined table ${quoted(base.refTable)}${hint}`);
    }
    // A weak reference must be removable, so its column is mutable. A strong reference that keeps a
    // non-root row alive must survive a restart, so its column is not ephemeral.
    if (base.weak) mutable = true;
    else if (!rootness.get(base.refTable)) ephemeral = false;
  }
  return { type, mutable, ephemeral };
}

const texts = new WeakMap<Schema, Uint8Array>();

/**
 * Returns the schema as UTF-8 JSON, in the shortest form, as Open vSwitch writes it. Every start
 * needs this text, so it is built without intermediate objects, and cached.
 */
export function schemaText(schema: Schema): Uint8Array {
  if (texts.has(schema)) return texts.get(schema)!;
  const tables = [...schema.tables.values()];
  const marksRoots = tables.some((table) => !table.isRoot);
  const { name, version, cksum } = schema;
  const head = JSON.stringify({ name, version, cksum });
  const typeTexts = new Map<ColumnType, string>();
  const members = tables.map((table) =>
    `"${table.name}":${tableText(table, marksRoots, typeTexts)}`
  );
  texts.set(schema, encodeUtf8(`${head.slice(0, -1)},"tables":{${members.join()}}}`));
  return texts.get(schema)!;
}

export function schemaToJson(schema: Schema): JsonObject {
  return parseJson(new TextDecoder().decode(schemaText(schema))) as JsonObject;
}

function tableText(
  table: TableSchema,
  marksRoots: boolean,
  typeTexts: Map<ColumnType, string>,
): string {
  const columns = table.columns.map(({ name, type, mutable, ephemeral }) => {
    const flags = (mutable ? "" : ',"mutable":false') + (ephemeral ? ',"ephemeral":true' : "");
    if (!typeTexts.has(type)) typeTexts.set(type, columnTypeText(type));
    return `"${name}":{"type":${typeTexts.get(type)}${flags}}`;
  });
  let members = table.mutable ? "" : ',"mutable":false';
  if (marksRoots && table.isRoot) members += ',"isRoot":true';
  if (table.maxRows !== Infinity) members += `,"maxRows":${table.maxRows}`;
  const indexes = table.indexes.map((index) => index.map((column) => column.name));
  if (indexes.length > 0) members += `,"indexes":${JSON.stringify(indexes)}`;
  return `{"columns":{${columns.join()}}${members}}`;
}
