/**
 * JSON with exact 64-bit integers. An integer that a double cannot hold, and an int64 can, is a
 * bigint; every other number is a number. So each value has one form, and `===` compares them.
 * @module
 */

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [member: string]: Json | undefined;
}

export const INT64_MIN = -(2n ** 63n);
export const INT64_MAX = 2n ** 63n - 1n;

/** Text that the native parser alone could misread: long numbers, exponents and `\u` escapes. */
const NEEDS_CARE = /(?:^|[\[,:\s])-?(?:[\d.]{16}|[\d.]{1,15}[eE])|\\u(?:0000|[dD][89a-fA-F])/;
const NUMBER = /^(-?\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?$/;

export function isObject(json: Json | undefined): json is JsonObject {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

/** The one form of an integer: a number where that is exact, else a bigint. */
export function narrowInteger(value: bigint): number | bigint {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) ? rounded : value;
}

/** Throws a SyntaxError, also for NUL and lone surrogates, which OVSDB strings cannot hold. */
export function parseJson(text: string): Json {
  return NEEDS_CARE.test(text) ? JSON.parse(text, revive) : JSON.parse(text);
}

function revive(key: string, value: Json, context?: { source?: string }): Json {
  checkString(key);
  if (typeof value === "string") checkString(value);
  return typeof value === "number" ? exactNumber(context!.source!) : value;
}

function checkString(text: string): void {
  if (text.includes("\0")) throw new SyntaxError("a string holds a null byte");
  if (!text.isWellFormed()) throw new SyntaxError("a string holds half a surrogate pair");
}

/** The value of a JSON number literal. */
export function exactNumber(literal: string): number | bigint {
  const rounded = Number(literal);
  if (!Number.isFinite(rounded)) throw new SyntaxError("a number is outside the valid range");
  if (Math.abs(rounded) <= Number.MAX_SAFE_INTEGER || Math.abs(rounded) > 2 ** 63) return rounded;
  const [, whole, fraction = "", exponent = "0"] = NUMBER.exec(literal)!;
  const digits = whole + fraction;
  const shift = Number(exponent) - fraction.length;
  if (shift < 0 && /[1-9]/.test(digits.slice(shift))) return rounded;
  const exact = BigInt(shift < 0 ? digits.slice(0, shift) : digits + "0".repeat(shift));
  return exact < INT64_MIN || exact > INT64_MAX ? rounded : exact;
}

/** Compact JSON text. */
export function stringifyJson(json: Json): string {
  if (typeof json === "bigint") return String(json);
  if (!holdsBigint(json)) return JSON.stringify(json);
  if (Array.isArray(json)) return `[${json.map(stringifyJson).join(",")}]`;
  const members: string[] = [];
  for (const [name, value] of Object.entries(json as JsonObject)) {
    if (value !== undefined) members.push(`${JSON.stringify(name)}:${stringifyJson(value)}`);
  }
  return `{${members.join(",")}}`;
}

function holdsBigint(json: Json | undefined): boolean {
  if (typeof json !== "object" || json === null) return typeof json === "bigint";
  if (Array.isArray(json)) return json.some(holdsBigint);
  for (const name in json) if (holdsBigint(json[name])) return true;
  return false;
}
