/** What a monitor asks to see (RFC 7047, 4.1.5, and `monitor_cond` of ovsdb-server(7)). @module */
import { isObject, type Json, type JsonObject } from "../base/json/json.ts";
import { type Clause, isExactMatch, matches, parseClauses, stepsPerRow } from "./condition.ts";
import { datumKey, EMPTY } from "./datum.ts";
import { quoted, syntaxError } from "./error.ts";
import { objectWith, optional } from "./members.ts";
import { type Row, valueOf } from "./row.ts";
import { type Column, parseColumnNames, VERSION_COLUMN } from "./schema.ts";
import type { Table } from "./table.ts";
import { didYouMean } from "../base/text.ts";
import type { Datum } from "./types.ts";

const EVENTS = ["initial", "insert", "delete", "modify"] as const;
export type RowEvent = typeof EVENTS[number];

/** A monitor's `where`: a row is shown if it matches any clause, or if there are no clauses. */
export class RowFilter {
  readonly key: string;
  readonly stepsPerRow: number;
  /**
   * The values of the `==` clauses, by column. Clients send thousands, so they are looked up
   * instead of tested one by one.
   */
  readonly #wanted = new Map<Column, Set<Datum>>();
  readonly #others: Clause[] = [];

  constructor(clauses: readonly Clause[]) {
    for (const clause of clauses.length === 0 ? [true] : clauses) {
      if (!isExactMatch(clause)) this.#others.push(clause);
      else {
        const { column, argument } = clause;
        this.#wanted.set(column, (this.#wanted.get(column) ?? new Set()).add(argument));
      }
    }
    this.stepsPerRow = this.#wanted.size + stepsPerRow(this.#others);
    this.key = clauses.map((clause) =>
      typeof clause === "boolean"
        ? clause
        : `${clause.column.index}${clause.operator}${datumKey(clause.argument)}`
    ).join();
  }

  shows(row: Row): boolean {
    for (const clause of this.#others) if (matches(clause, row)) return true;
    for (const [column, wanted] of this.#wanted) {
      const datum = valueOf(row, column);
      if (wanted.has(typeof datum === "object" ? EMPTY : datum)) return true;
    }
    return false;
  }
}

export interface TableRequest {
  readonly table: Table;
  /** The columns to send for each event. An event that nobody selected is absent. */
  readonly columns: Partial<Record<RowEvent, readonly Column[]>>;
  readonly filter: RowFilter;
}

function eachTable<T>(
  json: Json,
  tables: ReadonlyMap<string, Table>,
  parse: (table: Table, requests: Json) => T,
): T[] {
  if (!isObject(json)) throw syntaxError("the monitor requests must be an object");
  return Object.entries(json).map(([name, requests]) => {
    const table = tables.get(name);
    if (table !== undefined) return parse(table, requests!);
    throw syntaxError(`No table named ${quoted(name)}${didYouMean(name, tables.keys())}`);
  });
}

function parseFilter(table: Table, requests: JsonObject[]): RowFilter {
  const wheres = requests.map((request) => optional(request, "where", "an array") ?? []);
  return new RowFilter(parseClauses(table.schema, wheres.flat()));
}

export function parseMonitorRequests(
  tables: ReadonlyMap<string, Table>,
  json: Json,
  conditional: boolean,
): TableRequest[] {
  const members = conditional ? ["columns", "select", "where"] : ["columns", "select"];
  return eachTable(json, tables, (table, list) => {
    const requests = (Array.isArray(list) ? list : [list])
      .map((request) => objectWith(request, members, "a monitor request"));
    const columns: TableRequest["columns"] = {};
    const seen = new Set<Column>();
    for (const request of requests) {
      const named = request.columns === undefined
        ? [VERSION_COLUMN, ...table.schema.columns]
        : parseColumnNames(table.schema, request.columns);
      const repeated = named.find((column) => seen.size === seen.add(column).size);
      if (repeated) throw syntaxError(`column ${repeated.name} mentioned more than once`);
      const select = objectWith(
        optional(request, "select", "an object") ?? {},
        [...EVENTS],
        "select",
      );
      for (const event of EVENTS) {
        const isSelected = optional(select, event, "a boolean") ?? true;
        if (isSelected) columns[event] = columns[event]?.concat(named) ?? named;
      }
    }
    return { table, columns, filter: parseFilter(table, requests) };
  });
}

/** Returns the requests with their conditions replaced by those of a `monitor_cond_change`. */
export function withChangedConditions(
  tables: ReadonlyMap<string, Table>,
  requests: readonly TableRequest[],
  json: Json,
): TableRequest[] {
  const filters = new Map(eachTable(json, tables, (table, list) => {
    if (!requests.some((request) => request.table === table)) {
      throw syntaxError(`table ${table.name} is not monitored`);
    }
    if (!Array.isArray(list)) throw syntaxError("a table's condition changes must be an array");
    const changes = list.map((change) => objectWith(change, ["where"], "a condition change"));
    // Each change replaces the one before, as in Open vSwitch.
    return [table, changes.map((change) => parseFilter(table, [change])).at(-1)] as const;
  }));
  return requests.map((request) => ({
    ...request,
    filter: filters.get(request.table) ?? request.filter,
  }));
}

/** Returns a key that is the same for requests that get the same updates. */
export function requestsKey(requests: readonly TableRequest[]): string {
  return requests.map(({ table, columns, filter }) => {
    const events = EVENTS.map((event) => columns[event]?.map((column) => column.index) ?? "-");
    return `${table.name} ${events.join(" ")} ${filter.key.length}:${filter.key}`;
  }).sort().join("\n");
}
