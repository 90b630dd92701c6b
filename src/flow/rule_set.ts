/**
 * The rules as rows describe them: which are installed, why others are not, and their counts.
 *
 * The outcome depends on the rows alone. Rules get room in the order of `byRank`, and one that does
 * not fit in what is left is refused whole. While there is room to spare the order cannot matter, so
 * a commit then looks only at the rules that changed.
 * @module
 */
import { LAST_TABLE, MAX_PRIORITY } from "./limits.ts";
import { type Fault, sharedFault } from "./rule_set/fault.ts";
import { Room } from "./rule_set/room.ts";
import { byRank, isSameRow, Rule, type RuleRow, type Traffic } from "./rule_set/rule.ts";
import { Slots } from "./rule_set/slots.ts";
import { type CachedTerm, NoReadsLeft, TagCache } from "./rule_set/tag_cache.ts";
import { parseActions, prerequisitesOf } from "./rules/actions.ts";
import { RuleError } from "./rules/error.ts";
import { expandMatch, type Expansion, type Match, parseMatch } from "./rules/match.ts";
import type { Skipped } from "./rules/skipped.ts";
import { referencesIn } from "./rules/tag_reference.ts";
import { type TagKind, Tags } from "./rules/tags.ts";
import { ClassifierWriter, maskNamesOf } from "./tables/classifier_writer.ts";

export type { Rule, RuleRow, Traffic };

export interface Commit {
  /** The rules that are new, or whose outcome has changed. */
  readonly outcomes: readonly Rule[];
  /** See ClassifierWriter.commit. */
  readonly tablesReplaced: boolean;
}

interface ParsedRule {
  readonly program: readonly number[];
  readonly match: Match;
}

const NO_TERMS: readonly CachedTerm[] = [];

export class RuleSet {
  readonly classifier = new ClassifierWriter();
  readonly #rules = new Map<string, Rule>();
  readonly #slots: Slots;
  readonly #tags = new Tags();
  readonly #tagCache = new TagCache(this.#tags);
  /** Counts every installed rule, and also those that have gone since room was last shared out. */
  #room = new Room();
  readonly #added = new Set<Rule>();
  #hasRemoved = false;
  /** During a commit: the earlier `reason` of each old rule that has had another since. */
  readonly #earlierReasons = new Map<Rule, string | undefined>();

  /** `trafficOf` reads a slot's counters, which never start again. */
  constructor(trafficOf: (slot: number) => Traffic) {
    this.#slots = new Slots(trafficOf);
  }

  /** By the uuid of their row. */
  get rules(): ReadonlyMap<string, Rule> {
    return this.#rules;
  }

  /** Adds, replaces or, without `row`, removes a rule. Nothing takes effect before `commit`. */
  setRule(uuid: string, row: RuleRow | undefined): void {
    const old = this.#rules.get(uuid);
    if (old !== undefined) {
      if (row !== undefined && isSameRow(old.row, row)) return;
      this.#rules.delete(uuid);
      this.#added.delete(old);
      this.#uninstall(old);
      this.#hasRemoved = true;
    }
    if (row === undefined) return;
    const rule = new Rule(uuid, row);
    this.#rules.set(uuid, rule);
    this.#added.add(rule);
  }

  /** See Tags.set. Nothing takes effect before `commit`. */
  setTag(kind: TagKind, name: string, uuid: string, values: readonly string[] | undefined): void {
    this.#tags.set(kind, name, uuid, values);
  }

  clearTags(): void {
    this.#tags.clear();
  }

  commit(): Commit {
    const changed = [...this.#resetRetagged(), ...this.#added];
    for (const rule of changed) {
      if (this.#isTight) break;
      this.#place(rule);
    }
    if (this.#isTight && (changed.length > 0 || this.#hasRemoved)) this.#shareOutRoom();
    const tablesReplaced = this.classifier.commit();
    this.#slots.committed();

    const outcomes = [...this.#added];
    for (const [rule, reason] of this.#earlierReasons) {
      if (rule.reason !== reason) outcomes.push(rule);
    }
    this.#earlierReasons.clear();
    this.#added.clear();
    this.#hasRemoved = false;
    return { outcomes, tablesReplaced };
  }

  traffic(rule: Rule): Traffic {
    return this.#slots.traffic(rule);
  }

  /** The tags and groups that a rule names, or its groups do, and that have no row. */
  missingTags({ row }: Rule): string[] {
    return [...new Set(referencesIn(row.match).flatMap((it) => this.#tags.summaryOf(it).missing))];
  }

  /** Worked out again on request, since keeping the values for every rule could fill the heap. */
  skippedValues(rule: Rule): Skipped | undefined {
    return rule.warning && expandMatch(this.#parseMatch(rule.row, [])).skipped;
  }

  /** For work whose answer names rules by slot. See Slots.whileHeld. */
  withSlotsHeld<T>(work: (ruleIn: (slot: number) => Rule) => Promise<T>): Promise<T> {
    return this.#slots.whileHeld(work);
  }

  get #isTight(): boolean {
    return this.#room.isTight || this.#tagCache.isTight;
  }

  /** Gives the old rules whose tags have changed, with their demands forgotten. */
  #resetRetagged(): Rule[] {
    const hasChanged = this.#tags.takeChanges();
    if (hasChanged === undefined) return [];
    this.#tagCache.invalidate(hasChanged);
    const retagged: Rule[] = [];
    for (const rule of this.#rules.values()) {
      if (this.#added.has(rule) || !referencesIn(rule.row.match).some(hasChanged)) continue;
      rule.demand = undefined;
      retagged.push(rule);
    }
    return retagged;
  }

  #shareOutRoom(): void {
    this.#room = new Room();
    this.#tagCache.restart(() => {
      for (const rule of [...this.#rules.values()].sort(byRank)) this.#place(rule);
    });
  }

  #place(rule: Rule): void {
    const earlierReason = rule.reason;
    rule.error = this.#tryInstall(rule);
    if (rule.error !== undefined) this.#uninstall(rule);
    if (this.#added.has(rule) || this.#earlierReasons.has(rule)) return;
    if (rule.reason !== earlierReason) this.#earlierReasons.set(rule, earlierReason);
  }

  /** A rule whose demand is known is parsed again only if it is about to be installed. */
  #tryInstall(rule: Rule): Fault | undefined {
    if (rule.demand !== undefined) {
      const { terms, flows, fault, unread } = rule.demand;
      const refusal = this.#tagCache.chargeAgain(terms) ?? fault ??
        (unread ? this.#tagCache.refusesAgain(unread) : this.#room.check(flows));
      if (refusal !== undefined) return refusal;
      if (rule.slot !== 0) return this.#room.claim(flows, this.classifier.maskNames(rule));
    }
    const parsed = this.#parse(rule);
    if ("reason" in parsed) return parsed;
    return this.#room.check(parsed.match.count) ?? this.#install(rule, parsed);
  }

  /** Also sets the rule's demand. */
  #parse(rule: Rule): ParsedRule | Fault {
    const { bridge, table, priority, actions } = rule.row;
    const { portNames } = bridge;
    const used: CachedTerm[] = [];
    const terms = () => used.length > 0 ? used.slice() : NO_TERMS;
    try {
      checkColumn("table", table, LAST_TABLE);
      checkColumn("priority", priority, MAX_PRIORITY);
      const program = parseActions(actions, { table, portNames, isKernel: bridge.kernel });
      const match = this.#parseMatch(rule.row, used);
      rule.demand = { terms: terms(), flows: match.count };
      return { program, match };
    } catch (error) {
      const fault = faultFor(error);
      rule.demand = error instanceof NoReadsLeft
        ? { terms: terms(), flows: 0, unread: error.term }
        : { terms: terms(), flows: 0, fault };
      return fault;
    }
  }

  #parseMatch({ bridge, match, actions }: RuleRow, used: CachedTerm[]): Match {
    const tags = this.#tagCache.reader(bridge.name, used);
    return parseMatch(match, bridge.portNames, tags, prerequisitesOf(actions));
  }

  #install(rule: Rule, { program, match }: ParsedRule): Fault | undefined {
    let expansion: Expansion;
    try {
      expansion = expandMatch(match);
    } catch (error) {
      this.#room.waste(match.count);
      return faultFor(error);
    }
    const refusal = this.#room.claim(match.count, maskNamesOf(rule.tableId, expansion.flows));
    if (refusal !== undefined) return refusal;
    if (rule.slot === 0) {
      this.#slots.assign(rule);
      this.classifier.setProgram(rule.slot, program);
    }
    this.classifier.setFlows(rule, expansion.flows);
    rule.warning = expansion.skipped && warningFor(expansion.skipped);
    return undefined;
  }

  #uninstall(rule: Rule): void {
    this.classifier.remove(rule);
    this.#slots.release(rule);
    rule.warning = undefined;
  }
}

/** Throws what is not a RuleError again. */
function faultFor(error: unknown): Fault {
  if (!(error instanceof RuleError)) throw error;
  return sharedFault(error.reason, error.message);
}

function warningFor({ count, reason, detail }: Skipped): Fault {
  const subject = count === 1 ? "a tag value was" : `${count} tag values were`;
  const summary = `${subject} skipped: ${reason}`;
  return sharedFault(summary, `${summary}: ${detail}`);
}

function checkColumn(name: string, value: number, most: number): void {
  if (Number.isInteger(value) && value >= 0 && value <= most) return;
  throw new RuleError(`${name} must be from 0 to ${most}`);
}
