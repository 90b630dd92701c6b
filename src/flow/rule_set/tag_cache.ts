/**
 * Reads tags for rules, within the quota MAX_TAG_READS. Rules with the same term, such as
 * `nw_dst=${ads}`, share its parsed values, and the term is charged once. The charge is computed
 * from the sizes of the tags, so it is the same whether or not the values are cached.
 * @module
 */
import { MAX_FLOWS, MAX_FLOWS_PER_RULE, MAX_TAG_READS } from "../limits.ts";
import { RuleError } from "../rules/error.ts";
import { type FieldTerm, TaggedValues } from "../rules/field_values.ts";
import { type TagReader, tooManyFlows } from "../rules/match.ts";
import { referencesIn, TAG_REFERENCE } from "../rules/tag_reference.ts";
import type { Tags } from "../rules/tags.ts";
import type { Fault } from "./fault.ts";
import { fitsQuota, quotaFault } from "./quota.ts";

/** A term that is large enough to be charged for. */
export interface TermCost {
  readonly key: string;
  readonly reads: number;
}

export interface CachedTerm extends TermCost {
  readonly values: TaggedValues;
}

/** A term with at most this many reads is not charged. Only the most recent ones are cached. */
const FREE_READS = 8;
const MAX_RECENT_SMALL = 256;
/** An extra charge for each cached term, which bounds their number. */
const READS_PER_TERM = 32;
/**
 * The most combinations that several tags in one term may make, including duplicate and invalid
 * ones.
 */
const MAX_COMBINATIONS = 4 * MAX_FLOWS_PER_RULE;
/** A term's parsed values are always cached if it took at least this many reads to find each. */
const SPARSE = 8;

const TOO_MANY_READS = quotaFault(`the rules read at most ${MAX_TAG_READS} tag values`);

export class TagCache {
  /** The terms that have been charged for since `restart`, by key. */
  #charged = new Map<string, CachedTerm>();
  /** During `restart`: the terms that were charged before it, whose values can be reused. */
  #earlier = new Map<string, CachedTerm>();
  readonly #recentSmall = new Map<string, TaggedValues>();
  #reads = 0;
  #keptValues = 0;
  #hasRefused = false;

  constructor(private readonly tags: Tags) {}

  /** True if the same terms in another order might not all fit. */
  get dependsOnOrder(): boolean {
    return this.#hasRefused || this.#reads > MAX_TAG_READS / 2;
  }

  get reads(): number {
    return this.#reads;
  }

  /** Returns an empty cache of other tags, which starts from this one's usage of the quota. */
  fork(tags: Tags): TagCache {
    const fork = new TagCache(tags);
    fork.#reads = this.#reads;
    fork.#hasRefused = this.#hasRefused;
    return fork;
  }

  /**
   * Resets the quota and calls `chargeAll`. Then drops the cached terms that were not charged
   * again.
   */
  restart(chargeAll: () => void): void {
    this.#earlier = this.#charged;
    this.#charged = new Map();
    this.#reads = 0;
    this.#keptValues = 0;
    this.#hasRefused = false;
    chargeAll();
    this.#earlier.clear();
  }

  /** Drops the terms whose tags have changed. It refunds them, so charge their rules again. */
  invalidate(hasChanged: (reference: string) => boolean): void {
    this.#recentSmall.clear();
    for (const { key, reads, values } of this.#charged.values()) {
      if (!referencesIn(values.term.text).some(hasChanged)) continue;
      this.#charged.delete(key);
      this.#reads -= reads + READS_PER_TERM;
      this.#keptValues -= values.kept;
    }
  }

  /** Returns a reader for one rule. It appends to `used` the terms that the rule is charged for. */
  reader(bridge: string, used: CachedTerm[]): TagReader {
    return {
      isEmpty: ({ text }) => referencesIn(text).some((it) => this.tags.summaryOf(it).values === 0),
      read: (term) => {
        const reads = this.#readsFor(term.text);
        const key = `${term.name}=${term.text} ${bridge}`;
        if (reads <= FREE_READS) return this.#readSmall(key, term);
        if (!this.#mayRead(key, reads)) throw new ReadQuotaExceeded({ key, reads });
        const cached = this.#charged.get(key) ?? this.#earlier.get(key) ??
          { key, reads, values: this.#parse(term, this.#maxKept(reads)) };
        this.#charge(cached);
        used.push(cached);
        return cached.values;
      },
    };
  }

  /** Repeats the charges that `reader` made for a rule whose tags have not changed since. */
  chargeAgain(terms: readonly CachedTerm[]): Fault | undefined {
    for (const term of terms) {
      if (!this.#mayRead(term.key, term.reads)) return TOO_MANY_READS;
      this.#charge(term);
    }
    return undefined;
  }

  /** Returns a fault if the term exceeds the remaining quota. It charges nothing. */
  check({ key, reads }: TermCost): Fault | undefined {
    return this.#mayRead(key, reads) ? undefined : TOO_MANY_READS;
  }

  #readSmall(key: string, term: FieldTerm): TaggedValues {
    const values = this.#recentSmall.get(key) ?? this.#parse(term);
    if (this.#recentSmall.size === MAX_RECENT_SMALL) this.#recentSmall.clear();
    this.#recentSmall.set(key, values);
    return values;
  }

  #readsFor(text: string): number {
    const summaries = referencesIn(text).map((reference) => this.tags.summaryOf(reference));
    const reads = summaries.reduce((sum, { values, members }) => sum + values + members, 0);
    if (summaries.length === 1) return reads;
    const combinations = summaries.reduce((product, { values }) => product * values, 1);
    if (combinations > MAX_COMBINATIONS) throw tooManyFlows();
    return reads + combinations;
  }

  #mayRead(key: string, reads: number): boolean {
    if (this.#charged.has(key)) return true;
    const fits = fitsQuota(reads + READS_PER_TERM, this.#reads, MAX_TAG_READS);
    this.#hasRefused ||= !fits;
    return fits;
  }

  #charge(term: CachedTerm): void {
    const { key, reads, values } = term;
    if (this.#charged.has(key)) return;
    this.#charged.set(key, term);
    this.#reads += reads + READS_PER_TERM;
    if (values.kept > this.#maxKept(reads)) values.forget();
    this.#keptValues += values.kept;
  }

  /** The most parsed values that may be cached for a further term, which takes `reads` reads. */
  #maxKept(reads: number): number {
    return Math.max(reads / SPARSE, MAX_FLOWS - this.#keptValues);
  }

  #parse(term: FieldTerm, maxKept?: number): TaggedValues {
    return new TaggedValues(term, () => fillIn(term.text, this.tags), maxKept);
  }
}

/** Unlike a rule's other errors, this one depends on the rules that were charged before it. */
export class ReadQuotaExceeded extends RuleError {
  constructor(readonly term: TermCost) {
    super(TOO_MANY_READS.reason);
  }
}

/**
 * Tags are substituted after the match is split into terms, so a tag's value cannot add terms or
 * tags.
 */
export function fillIn(text: string, tags: Tags): Iterable<string> {
  const [first, ...literals] = text.split(TAG_REFERENCE);
  let texts: Iterable<string> = [first];
  for (const [index, reference] of referencesIn(text).entries()) {
    texts = extendEach(texts, tags.valuesOf(reference), literals[index]);
  }
  return texts;
}

function* extendEach(starts: Iterable<string>, values: readonly string[], end: string) {
  for (const start of starts) for (const value of values) yield start + value + end;
}
