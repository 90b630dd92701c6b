/** The schema that the agent serves: the configured one, with what its features need. @module */
import { isObject, type Json, type JsonObject } from "../base/json/json.ts";
import { parseSchema, type Schema } from "../ovsdb/schema.ts";
import { readSchemaFile } from "../ovsdb/schema_file.ts";
import { checkPersistConfig, FLAG, withPersistColumns } from "../psm/schema.ts";
import type { Config } from "./config.ts";
import { FEATURES } from "./features.ts";
import { withDurableLimits } from "./remote_limits.ts";

export type AdaptSchema = (json: Json) => Json;

export async function readSchema(config: Config, adapt?: AdaptSchema): Promise<Schema> {
  adapt ??= await schemaAdapter(config);
  const schema = config.schema === undefined
    ? parseSchema(adapt(await builtinSchema()))
    : readSchemaFile(config.schema, adapt);
  checkPersistConfig(schema, config.persist, config.errorAt);
  return schema;
}

/** Returns the function that amends the configured schema, and any that a client converts to. */
export async function schemaAdapter(config: Config): Promise<AdaptSchema> {
  const stateTables = FEATURES.flatMap((feature) => feature.stateTables ?? []);
  const named = stateTables.find((table) => config.persist.has(table));
  if (named !== undefined) {
    throw config.errorAt(["persist", named], `persist: ${named} is state, and is never stored`);
  }
  const needed = FEATURES.filter((feature) => feature.isOn?.(config) ?? true)
    .flatMap((feature) => feature.tables ?? []);
  const builtinTables = needed.length > 0 ? (await builtinSchema()).tables as JsonObject : {};
  return (json) => {
    // Whatever is malformed is left for `parseSchema` to name.
    if (!isObject(json) || !isObject(json.tables)) return json;
    const tables = { ...json.tables };
    const hasRoots = Object.values(tables).some((table) => isObject(table) && table.isRoot);
    for (const name of needed) {
      tables[name] = completed(tables[name], builtinTables[name] as JsonObject, hasRoots);
    }
    for (const name of stateTables.filter((name) => name in tables)) {
      tables[name] = withoutFlag(tables[name]!);
    }
    for (const [name, table] of Object.entries(tables)) tables[name] = withDurableLimits(table!);
    return withPersistColumns({ ...json, tables }, config.persist);
  };
}

async function builtinSchema(): Promise<JsonObject> {
  return (await import("./builtin_schema.ts")).BUILTIN_SCHEMA;
}

/** Returns `table` with the columns of `builtin` that it lacks, or `builtin` if there is no table. */
function completed(table: Json | undefined, builtin: JsonObject, hasRoots: boolean): Json {
  // In a schema that names no root table, all are roots. One named root would empty the others.
  if (table === undefined) return hasRoots ? builtin : { ...builtin, isRoot: false };
  if (!isObject(table) || !isObject(table.columns)) return table;
  const { columns } = table;
  const missing = Object.entries(builtin.columns as JsonObject).filter(([it]) => !(it in columns));
  return { ...table, columns: { ...columns, ...Object.fromEntries(missing) } };
}

function withoutFlag(table: Json): Json {
  if (!isObject(table) || !isObject(table.columns)) return table;
  const { [FLAG]: _, ...columns } = table.columns;
  return { ...table, columns };
}
