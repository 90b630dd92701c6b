/**
 * What ovsh asks the schema. It can be far larger than any reply, so it is fetched only for a value
 * such as `1.5`, and to explain a failure.
 * @module
 */
import { didYouMean } from "../base/text.ts";
import type { OvsdbClient, RpcError } from "../client/client.ts";
import { isObject, type JsonObject } from "../json/json.ts";
import type { Request } from "./request.ts";
import { looksLikeCondition, mayBeReal, type Term } from "./terms.ts";

interface TableUse {
  readonly table: string;
  readonly columns: string[];
  readonly terms: Term[];
}

/** By table, then by column: the type of its atoms or keys. */
type KeyTypes = Map<string, Map<string, string>>;

export function termsOf(request: Request): Term[] {
  return usesOf(request).flatMap(({ terms }) => terms);
}

/** Turns text such as `1.5` into a number wherever its column holds reals. */
export async function resolveReals(client: OvsdbClient, request: Request): Promise<void> {
  if (!termsOf(request).some(mayBeReal)) return;
  const types = await fetchKeyTypes(client, request.database);
  for (const { table, terms } of usesOf(request)) {
    for (const term of terms.filter(mayBeReal)) {
      if (types.get(table)?.get(term.column) === "real") term.value = Number(term.value);
    }
  }
}

/** A better message than the server's, where the command line shows the cause. */
export async function explain(
  client: OvsdbClient,
  request: Request,
  error: RpcError,
): Promise<string | undefined> {
  if (error.tag === "unknown database") {
    const names = await client.listDbs();
    const hint = didYouMean(request.database, names) || `; the server has ${names.join(", ")}`;
    return `unknown database "${request.database}"${hint}`;
  }
  if (error.tag !== "syntax error" && error.tag !== "unknown column") return undefined;
  const types = await fetchKeyTypes(client, request.database);
  return usesOf(request).map((use) => findMistake(use, types)).find(Boolean);
}

function findMistake({ table, columns, terms }: TableUse, types: KeyTypes): string | undefined {
  const known = types.get(table);
  if (known === undefined) return `unknown table "${table}"${suggest(table, [...types.keys()])}`;
  const unknown = [...columns, ...terms.map(({ column }) => column)].find((c) => !known.has(c));
  if (unknown !== undefined) {
    const hint = looksLikeCondition(unknown)
      ? "; a condition needs -w before it"
      : suggest(unknown, [...known.keys()]);
    return `table ${table} has no column "${unknown}"${hint}`;
  }
  for (const { column, operator, value, guessedFrom } of terms) {
    if (guessedFrom === undefined || typeof value === "object") continue;
    const type = known.get(column);
    if (type === "string" && typeof value !== "string") {
      const fix = operator === ":=" ? `${column}~=${guessedFrom}` : `'"${guessedFrom}"'`;
      const kind = typeof value === "boolean" ? "a boolean" : "an integer";
      return `${table}.${column} holds strings, but ${guessedFrom} reads as ${kind}; write ${fix}`;
    }
    if (type !== "string" && typeof value === "string") {
      const fix = type === "uuid" ? `; write '["uuid","${value}"]'` : "";
      return `${table}.${column} holds ${type}s, but "${value}" reads as a string${fix}`;
    }
  }
}

/** People also type part of a long name, such as AWLAN for AWLAN_Node. */
function suggest(typed: string, names: string[]): string {
  const longer = names.find((name) => typed && name.toLowerCase().includes(typed.toLowerCase()));
  return didYouMean(typed, names) || (longer === undefined ? "" : `; did you mean "${longer}"?`);
}

function usesOf({ table, columns, where, assignments, mutations, parents }: Request): TableUse[] {
  return [
    { table, columns, terms: [...where, ...assignments, ...mutations] },
    ...parents.map(({ table, column, where }) => ({ table, columns: [column], terms: where })),
  ];
}

async function fetchKeyTypes(client: OvsdbClient, database: string): Promise<KeyTypes> {
  const tables = (await client.getSchema(database)).tables as Record<string, JsonObject>;
  const types: KeyTypes = new Map();
  for (const [table, { columns }] of Object.entries(tables)) {
    const byColumn = new Map([["_uuid", "uuid"], ["_version", "uuid"]]);
    for (const [column, { type }] of Object.entries(columns as Record<string, JsonObject>)) {
      const key = isObject(type) ? type.key : type;
      byColumn.set(column, String(isObject(key) ? key.type : key));
    }
    types.set(table, byColumn);
  }
  return types;
}
