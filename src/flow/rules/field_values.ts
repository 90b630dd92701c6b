/**
 * The values that one term of a match allows. They are counted when parsed, and expanded only on
 * demand.
 * @module
 */
import type { PortNames } from "../bridge.ts";
import { place } from "../packet/key.ts";
import { MAX_FLOWS_PER_RULE } from "../limits.ts";
import { quote, RuleError } from "./error.ts";
import { type Field, FIELDS } from "./fields.ts";
import { type Skipped, SkippedValues } from "./skipped.ts";
import { countPrefixes, coverRange, type Masked, ones, parseIpv4, parseIpv6 } from "./values.ts";

/** A value and a mask over the whole key, and the text that they came from. */
export interface Choice extends Masked {
  readonly text: string;
}

export interface FieldValues {
  /** The number of `choices()`. Past MAX_FLOWS_PER_RULE it is only a lower bound. */
  readonly count: number;
  readonly skipped?: Skipped;
  choices(): Iterable<Choice>;
}

/** One term of a match, such as `nw_dst=${servers}/24`. */
export interface FieldTerm {
  readonly name: string;
  readonly field: Field;
  readonly text: string;
  readonly portNames: PortNames;
}

interface Range {
  readonly first: bigint;
  readonly last: bigint;
  readonly text: string;
}

/**
 * A value that is not yet shifted to its position in the key, where it would take several times the
 * memory.
 */
type Parsed = Choice | Range;

const RANGE = /^\$<([^-]+)-([^-]+)>$/;
/** The address that a prefix or a range starts with. */
const FIRST_ADDRESS = /^(?:\$<)?([^/-]*)/;
/** For each syntax of IP addresses, the parser of the other address family. */
const OTHER_FAMILY = new Map([
  [FIELDS.get("nw_dst")!.syntax, parseIpv6],
  [FIELDS.get("ipv6_dst")!.syntax, parseIpv4],
]);

/** Parses a term without tags. Throws a RuleError if its value is invalid for its field. */
export function literalValues(term: FieldTerm): FieldValues {
  const parsed = parse(term, term.text);
  if (typeof parsed === "string") throw new RuleError(parsed, `got ${quote(term.text)}`);
  return { count: countOf(parsed), choices: () => expand(term.field, [parsed]) };
}

/**
 * The values of a term with tags. One that is invalid for the field is skipped, and the others
 * still apply.
 */
export class TaggedValues implements FieldValues {
  count = 0;
  skipped: Skipped | undefined;
  #parsed: readonly Parsed[] | undefined;

  /**
   * `texts` yields the term's text with each combination of its tags' values filled in. If there are
   * more than `maxKept` values, they are only counted, and so never leave the young generation.
   */
  constructor(
    readonly term: FieldTerm,
    private readonly texts: () => Iterable<string>,
    maxKept = Infinity,
  ) {
    this.#parsed = this.#parseAll(maxKept);
  }

  /** The number of parsed values in memory. */
  get kept(): number {
    return this.#parsed?.length ?? 0;
  }

  /** Frees the parsed values. `choices` then parses them again. */
  forget(): void {
    this.#parsed = undefined;
  }

  choices(): Iterable<Choice> {
    return expand(this.term.field, this.#parsed ?? this.#parseAll(Infinity)!);
  }

  #parseAll(maxKept: number): Parsed[] | undefined {
    const { term } = this;
    let values: Parsed[] | undefined = [];
    const skipped = new SkippedValues();
    this.count = 0;
    for (const text of this.texts()) {
      const parsed = parse(term, text);
      if (typeof parsed === "string") {
        if (!isOfOtherFamily(term.field, text)) skipped.add(text, term.text, parsed);
        continue;
      }
      this.count += countOf(parsed);
      if (this.count > MAX_FLOWS_PER_RULE) return [];
      if (values !== undefined && values.push(parsed) > maxKept) values = undefined;
    }
    this.skipped = skipped.summary();
    return values;
  }
}

/**
 * Returns an error as a string, since creating an Error for each bad value of a large tag would
 * take too long.
 */
function parse({ name, field, portNames }: FieldTerm, text: string): Parsed | string {
  const { syntax, bits: { width } } = field;
  const bounds = RANGE.exec(text);
  if (bounds === null) {
    const masked = syntax.parse(text, width, portNames);
    if (masked !== undefined) return { value: masked.value, mask: masked.mask, text };
  } else {
    const first = syntax.parseBound?.(bounds[1]);
    const last = syntax.parseBound?.(bounds[2]);
    if (first !== undefined && last !== undefined && last <= ones(width)) {
      return first <= last ? { first, last, text } : "a range ends before it starts";
    }
  }
  return `${name} takes ${syntax.description}`;
}

/** As in OpenSync, one list of addresses may serve both an IPv4 and an IPv6 rule. */
function isOfOtherFamily({ syntax }: Field, text: string): boolean {
  return OTHER_FAMILY.get(syntax)?.(FIRST_ADDRESS.exec(text)![1]) !== undefined;
}

function countOf(parsed: Parsed): number {
  return "first" in parsed ? countPrefixes(parsed.first, parsed.last) : 1;
}

/**
 * Yields one choice at a time, since a whole tag's choices would outlive the garbage collector's
 * young generation.
 */
function* expand({ bits }: Field, values: readonly Parsed[]): Iterable<Choice> {
  for (const parsed of values) {
    const prefixes = "first" in parsed
      ? coverRange(parsed.first, parsed.last, bits.width)
      : [parsed];
    for (const { value, mask } of prefixes) {
      yield { value: place(bits, value), mask: place(bits, mask), text: parsed.text };
    }
  }
}
