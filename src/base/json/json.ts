/**
 * JSON with exact 64-bit integers. An integer that fits an int64 but not a double is a
 * bigint; every other number is a number. So each value has one form, and `===` compares them.
 * @module
 */

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [member: string]: Json | undefined;
}

export const INT64_MIN = -(2n ** 63n);
export const INT64_MAX = 2n ** 63n - 1n;

/** A number that the native parser may round: 16 digits or more, or an exponent. */
const LONG_NUMBER = /[-\d](?<![-+\w.].)(?:\d{15}|[\d.]*[eE])[-+\d.eE]*(?=\s*(?:[,\]}]|$))/g;
/**
 * Text with such a number matches one of these, which search it four times as fast. V8 skips ahead
 * only if the digits are spelt out, and only if the two patterns are apart.
 */
const SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));
const EXPONENT = /\d[eE][-+]?\d+(?:[\s,\]}]|$)/;
const NUMBER = /^(-?(?:0|[1-9]\d*))(?:\.(\d+))?(?:[eE]([-+]?\d+))?$/;
const SUSPECT_ESCAPE = /\\u(?:0000|d[89a-f])/i;
/**
 * Matches every escape. The group captures one that stands for NUL or for an unfinished surrogate
 * pair.
 */
const ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|(u0000|ud[89ab])|.)/gis;

export function isObject(json: Json | undefined): json is JsonObject {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

/**
 * Checks a user's row or value. A valid row has 5 levels at most. Far more could overflow our
 * stack, or make a server drop the connection.
 */
export function nestsTooDeeply(json: Json | undefined, levels = 16): boolean {
  if (typeof json !== "object" || json === null) return false;
  return levels === 0 || Object.values(json).some((item) => nestsTooDeeply(item, levels - 1));
}

/** Returns an integer in its one form: a number where that is exact, and otherwise a bigint. */
export function narrowInteger(value: bigint): number | bigint {
  const rounded = Number(value);
  return Number.isSafeInteger(rounded) ? rounded : value;
}

/**
 * Throws a SyntaxError for bad JSON and, as Open vSwitch does, for NUL or half a surrogate pair.
 */
export function parseJson(text: string): Json {
  if (text.includes("\\u") && SUSPECT_ESCAPE.test(text)) checkEscapes(text);
  if (!SIXTEEN_DIGITS.test(text) && !EXPONENT.test(text)) return JSON.parse(text);
  const marked = markLongNumbers(text);
  if (marked.count === 0) return JSON.parse(text);
  try {
    const top = [JSON.parse(marked.text)];
    unmark(top, marked.count);
    return top[0];
  } catch (error) {
    JSON.parse(text); // This throws too, with the position in the original text.
    throw error;
  }
}

function checkEscapes(text: string): void {
  for (const [, forbidden] of text.matchAll(ESCAPE)) {
    if (forbidden === "u0000") throw new SyntaxError("a string contains a null byte");
    if (forbidden !== undefined) throw new SyntaxError("a string contains half a surrogate pair");
  }
}

/**
 * Long numbers cross the native parser as strings that start with NUL. A reviver would do as well,
 * but one such number would make the whole text eight times as slow to parse.
 */
function markLongNumbers(text: string): { text: string; count: number } {
  let marked = "";
  let count = 0;
  let copied = 0;
  let inString = false;
  let quote = text.indexOf('"');
  let seen = 0;
  for (const { 0: literal, index } of text.matchAll(LONG_NUMBER)) {
    // No string spans lines, so the quotes of earlier lines need no counting.
    const newline = text.slice(seen, index).lastIndexOf("\n");
    if (newline >= 0) [inString, quote] = [false, text.indexOf('"', seen + newline)];
    seen = index;
    for (; quote >= 0 && quote < index; quote = text.indexOf('"', quote + 1)) {
      let backslashes = 0;
      while (text[quote - 1 - backslashes] === "\\") backslashes++;
      if (backslashes % 2 === 0) inString = !inString;
    }
    if (inString) continue;
    marked += `${text.slice(copied, index)}"\\u0000${literal}"`;
    copied = index + literal.length;
    count++;
  }
  return { text: marked + text.slice(copied), count };
}

/** Puts numbers in place of up to `count` marks. Returns how many are still to be found. */
function unmark(parent: JsonObject | Json[], count: number): number {
  const members = parent as JsonObject;
  const names = Array.isArray(parent) ? undefined : Object.keys(parent);
  const { length } = names ?? parent as Json[];
  // An iterator would add 2 ms to a start on a large schema, where this code is not yet compiled.
  for (let i = 0; i < length && count > 0; i++) {
    const name = names?.[i] ?? i;
    const value = members[name];
    if (typeof value === "object" && value !== null) count = unmark(value, count);
    else if (typeof value === "string" && value[0] === "\0") {
      members[name] = exactNumber(value.slice(1));
      count--;
    }
  }
  return count;
}

/** Returns the exact value of a JSON number literal. */
function exactNumber(literal: string): number | bigint {
  const parts = NUMBER.exec(literal);
  const rounded = Number(literal);
  if (parts === null) throw new SyntaxError("a number is malformed");
  if (!Number.isFinite(rounded)) throw new SyntaxError("a number is outside the valid range");
  if (Math.abs(rounded) <= Number.MAX_SAFE_INTEGER || Math.abs(rounded) > 2 ** 63) return rounded;
  const [, whole, fraction = "", exponent = "0"] = parts;
  const digits = whole + fraction;
  const shift = Number(exponent) - fraction.length;
  if (shift < 0 && /[1-9]/.test(digits.slice(shift))) return rounded;
  const exact = BigInt(shift < 0 ? digits.slice(0, shift) : digits + "0".repeat(shift));
  return exact < INT64_MIN || exact > INT64_MAX ? rounded : exact;
}

/** Returns compact JSON text, with bigints written as integers. */
export function stringifyJson(json: Json): string {
  try {
    return JSON.stringify(json);
  } catch {
    return stringifyWithBigints(json);
  }
}

function stringifyWithBigints(json: Json): string {
  if (typeof json === "bigint") return String(json);
  if (Array.isArray(json)) return `[${json.map(stringifyWithBigints).join(",")}]`;
  if (!isObject(json)) return JSON.stringify(json);
  const { toJsonText } = json as { toJsonText?: unknown }; // A LongList has this method.
  if (typeof toJsonText === "function") return toJsonText.call(json);
  const members = Object.entries(json).filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${JSON.stringify(name)}:${stringifyWithBigints(value!)}`);
  return `{${members.join(",")}}`;
}
