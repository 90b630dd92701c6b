/** Conditions on rows (RFC 7047, 5.1), with Open vSwitch's booleans and optional numbers. @module */
import type { Json } from "../base/json/json.ts";
import { countShared, equalDatums, sizeOf, stepsToCompare } from "./datum.ts";
import { parseDatum, type UuidNames } from "./datum_json.ts";
import { errorAt, OvsdbError, quoted, syntaxError } from "./error.ts";
import { placeOf, respelled, type Row, valueOf } from "./row.ts";
import { type Column, findColumn, type TableSchema } from "./schema.ts";
import {
  type ColumnType,
  type Datum,
  holdsOneAtMost,
  isNumeric,
  isScalar,
  resized,
} from "./types.ts";

const OPERATORS = ["==", "!=", "includes", "excludes", "<", "<=", ">", ">="] as const;
type Operator = typeof OPERATORS[number];

export interface Comparison {
  readonly column: Column;
  readonly operator: Operator;
  readonly argument: Datum;
}

export type Clause = Comparison | boolean;

export function parseClauses(table: TableSchema, json: Json[], names?: UuidNames): Clause[] {
  // Avoid `map`: once V8 optimizes this function, `map` returns another internal kind of array, and
  // all code that reads the array has to be optimized again.
  const clauses: Clause[] = [];
  for (const clause of json) clauses.push(parseClause(table, clause, names));
  return clauses;
}

function parseClause(table: TableSchema, json: Json, names?: UuidNames): Clause {
  if (typeof json === "boolean") return json;
  if (!Array.isArray(json) || json.length !== 3 || typeof json[1] !== "string") {
    throw syntaxError("a condition must be [column, function, value], true or false");
  }
  const column = findColumn(table, json[0]);
  const operator = OPERATORS[OPERATORS.indexOf(json[1] as Operator)];
  if (operator === undefined) {
    const details = `No function named ${quoted(json[1])}; there are ${OPERATORS.join(" ")}`;
    throw new OvsdbError("unknown function", details);
  }
  try {
    const argument = parseDatum(argumentType(column.type, operator), json[2], names);
    return { column, operator, argument: respelled(column, argument) };
  } catch (error) {
    throw errorAt(`condition on ${placeOf(table, column)}`, error);
  }
}

function argumentType(type: ColumnType, operator: Operator): ColumnType {
  switch (operator) {
    case "==":
    case "!=":
      return type;
    case "includes":
      return isScalar(type) ? type : resized(type, 0, type.max);
    case "excludes":
      return isScalar(type) ? type : resized(type, 0, Infinity);
    default:
      if (holdsOneAtMost(type) && isNumeric(type.key)) return resized(type, 1, 1);
      throw syntaxError(`"${operator}" applies only to a single integer or real`);
  }
}

export function matches(clause: Clause, row: Row): boolean {
  if (typeof clause === "boolean") return clause;
  const { column, operator, argument } = clause;
  const datum = valueOf(row, column);
  switch (operator) {
    case "==":
      return equalDatums(datum, argument);
    case "!=":
      return !equalDatums(datum, argument);
    case "includes":
      return countShared(column.type, datum, argument) === sizeOf(column.type, argument);
    case "excludes":
      return countShared(column.type, datum, argument) === 0;
  }
  if (typeof datum === "object") return false; // An optional number that is not set.
  if (operator === "<") return datum < argument;
  if (operator === "<=") return datum <= argument;
  return operator === ">" ? datum > argument : datum >= argument;
}

export function matchesAll(clauses: readonly Clause[], row: Row): boolean {
  for (const clause of clauses) if (!matches(clause, row)) return false;
  return true;
}

/**
 * Whether the clause is a plain equality test on a scalar or optional column, so that a lookup by
 * its argument finds exactly the matching rows.
 */
export function isExactMatch(clause: Clause): clause is Comparison {
  if (typeof clause === "boolean" || !holdsOneAtMost(clause.column.type)) return false;
  return clause.operator === "==" ||
    (clause.operator === "includes" && typeof clause.argument !== "object");
}

/** Returns the cost, in steps, of testing all the clauses on one row. */
export function stepsPerRow(clauses: readonly Clause[]): number {
  let steps = 1;
  for (const clause of clauses) {
    steps += typeof clause === "boolean" ? 1 : stepsToCompare(clause.argument);
  }
  return steps;
}
