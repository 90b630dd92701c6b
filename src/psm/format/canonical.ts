/**
 * A row's text exactly as OpenSync's PSM writes it, since the row's key is the hash of that text:
 * compact, sorted, ASCII, with upper-case escapes and with reals as C prints them.
 * @module
 */
import { compareUtf8 } from "../../base/text.ts";
import { isObject, type Json } from "../../json/json.ts";
import type { Atom, BaseType, ColumnType, Datum } from "../../ovsdb/types.ts";

/** Open vSwitch sends a real with this many digits, and jansson prints it again with 17. */
const WIRE_DIGITS = 15;

export function stringText(text: string): string {
  return JSON.stringify(text).replace(
    /\\u[\da-f]{4}|\\.|[\x80-\uffff]/g,
    (match) =>
      match.length === 2 ? match : "\\u" +
        (match.slice(2) || match.charCodeAt(0).toString(16).padStart(4, "0")).toUpperCase(),
  );
}

/** `members` holds the text of each value, by name. */
export function objectText(members: Iterable<readonly [string, string]>): string {
  const sorted = [...members].sort(([a], [b]) => compareUtf8(a, b));
  return `{${sorted.map(([name, text]) => `${stringText(name)}:${text}`).join(",")}}`;
}

export function datumText({ key, value }: ColumnType, datum: Datum): string {
  if (typeof datum !== "object") return atomText(key, datum);
  if (value === undefined) return `["set",[${datum.map((atom) => atomText(key, atom))}]]`;
  const pairs: string[] = [];
  for (let i = 0; i < datum.length; i += 2) {
    pairs.push(`[${atomText(key, datum[i])},${atomText(value, datum[i + 1])}]`);
  }
  return `["map",[${pairs}]]`;
}

/** For a value whose column is not in the schema. */
export function jsonText(json: Json): string {
  if (typeof json === "string") return stringText(json);
  if (typeof json === "number" && !Number.isSafeInteger(json)) return seventeenDigits(json);
  if (Array.isArray(json)) return `[${json.map(jsonText)}]`;
  if (!isObject(json)) return String(json);
  return objectText(Object.entries(json).map(([name, value]) => [name, jsonText(value!)]));
}

/** What is left of a real in OpenSync's text. */
export function roundedReal(real: number): number {
  const rounded = Number(real.toPrecision(WIRE_DIGITS));
  return Number.isFinite(rounded) ? rounded : real;
}

function atomText({ kind }: BaseType, atom: Atom): string {
  if (kind === "string") return stringText(atom as string);
  if (kind === "uuid") return `["uuid","${atom}"]`;
  if (kind !== "real") return String(atom);
  const real = roundedReal(atom as number);
  const looksWhole = Number.isInteger(real) && Math.abs(real) < 10 ** WIRE_DIGITS;
  return looksWhole ? String(real) : seventeenDigits(real);
}

/** C's `%.17g`, with `.0` after a whole number and a bare exponent. */
function seventeenDigits(real: number): string {
  const [mantissa, exponentText] = real.toExponential(16).split("e");
  const exponent = Number(exponentText);
  if (exponent < -4 || exponent >= 17) return `${mantissa.replace(/\.?0*$/, "")}e${exponent}`;
  const [whole, fraction = ""] = real.toFixed(16 - exponent).split(".");
  return `${whole}.${fraction.replace(/0+$/, "") || "0"}`;
}
