/** Splits text in `ovs-ofctl` syntax into `name`, `name=value`, `name:value` and `name(value)`. @module */
import { quote, RuleError } from "./error.ts";

export interface Term {
  readonly name: string;
  /** Empty if the term has no value. */
  readonly value: string;
}

/** Skips separators, and captures a name and the character that opens its value. */
const NAME = /[,\s]*([^:=(,\s]*)([:=(]?)/y;
const PARENTHESIS_OR_SEPARATOR = /[(),\s]/g;

export function splitTerms(text: string): Term[] {
  const terms: Term[] = [];
  for (let at = 0; at < text.length; at++) {
    NAME.lastIndex = at;
    const { 1: name, 2: opening } = NAME.exec(text)!;
    if (name === "" && opening === "") break;
    const valueStart = NAME.lastIndex;
    at = opening === "" ? valueStart : endOfValue(text, valueStart, opening === "(");
    terms.push({ name, value: text.slice(valueStart, at) });
  }
  return terms;
}

function endOfValue(text: string, start: number, inParentheses: boolean): number {
  let depth = inParentheses ? 1 : 0;
  PARENTHESIS_OR_SEPARATOR.lastIndex = start;
  while (PARENTHESIS_OR_SEPARATOR.test(text)) {
    const at = PARENTHESIS_OR_SEPARATOR.lastIndex - 1;
    if (text[at] === "(") depth++;
    else if (text[at] !== ")") {
      if (depth === 0) return at;
    } else if (depth > 0 && --depth === 0 && inParentheses) return at;
  }
  if (depth > 0) throw new RuleError("a parenthesis is not closed", quote(text));
  return text.length;
}
