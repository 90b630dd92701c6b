/**
 * The rules that the rows describe: which are installed, why others are not, and their counters.
 *
 * The outcome depends on the rows alone. Rules are charged to the quota in the order of `byRank`,
 * and one that exceeds the remaining quota is refused whole. While the quota is ample the order
 * cannot matter, so a commit then looks only at the rules that changed.
 * @module
 */
import type { Bridge } from "./bridge.ts";
import { Admission, type Admitted } from "./rule_set/admission.ts";
import { type Fault, sharedFault } from "./rule_set/fault.ts";
import { Forecast } from "./rule_set/forecast.ts";
import { isSameRow, Rule, type RuleRow, type Traffic } from "./rule_set/rule.ts";
import { Slots } from "./rule_set/slots.ts";
import { fillIn } from "./rule_set/tag_cache.ts";
import { TagUsers } from "./rule_set/tag_users.ts";
import { expandMatch } from "./rules/match.ts";
import type { Skipped } from "./rules/skipped.ts";
import { referencesIn } from "./rules/tag_reference.ts";
import { type TagKind, Tags } from "./rules/tags.ts";
import { ClassifierWriter } from "./tables/classifier_writer.ts";

export type { Rule, RuleRow, Traffic };

export interface Commit {
  /** The rules that are new, or whose outcome has changed. */
  readonly outcomes: readonly Rule[];
  /** The bridges on which a rule was installed, changed or taken out. */
  readonly changedBridges: readonly Bridge[];
  /** See ClassifierWriter.commit. */
  readonly tablesReplaced: boolean;
}

export class RuleSet {
  readonly classifier = new ClassifierWriter();
  readonly #rules = new Map<string, Rule>();
  readonly #slots: Slots;
  readonly #tags = new Tags();
  readonly #tagUsers = new TagUsers();
  readonly #admission = new Admission(this.#tags, (rule) => this.classifier.maskNames(rule));
  readonly #lackingTags = new Set<Rule>();
  readonly #changedBridges = new Set<Bridge>();
  readonly #added = new Set<Rule>();
  #hasRemoved = false;
  /** During a commit: the previous `reason` of each existing rule whose reason has changed. */
  readonly #earlierReasons = new Map<Rule, string | undefined>();

  /** `trafficOf` reads a slot's counters, which are never reset. */
  constructor(trafficOf: (slot: number) => Traffic) {
    this.#slots = new Slots(trafficOf);
  }

  /** All rules, by the uuid of their row. */
  get rules(): ReadonlyMap<string, Rule> {
    return this.#rules;
  }

  /** The rules that have `missingTags`, as of the last commit. */
  get lackingTags(): ReadonlySet<Rule> {
    return this.#lackingTags;
  }

  /** Adds, replaces or, without `row`, removes a rule. Nothing takes effect before `commit`. */
  setRule(uuid: string, row: RuleRow | undefined): void {
    const old = this.#rules.get(uuid);
    if (old !== undefined) {
      if (row !== undefined && isSameRow(old.row, row)) return;
      this.#rules.delete(uuid);
      this.#added.delete(old);
      this.#tagUsers.remove(old);
      this.#lackingTags.delete(old);
      this.#admission.refund(old);
      this.#uninstall(old);
      this.#hasRemoved = true;
    }
    if (row === undefined) return;
    const rule = new Rule(uuid, row);
    this.#rules.set(uuid, rule);
    this.#added.add(rule);
    this.#tagUsers.add(rule);
  }

  /** See Tags.set. Nothing takes effect before `commit`. */
  setTag(kind: TagKind, name: string, uuid: string, values: readonly string[] | undefined): void {
    this.#tags.set(kind, name, uuid, values);
  }

  clearTags(): void {
    this.#tags.clear();
  }

  /** Starts a forecast of further changes. There must be none that await `commit`. */
  forecast(): Forecast {
    return new Forecast(this.#rules, this.#tags, this.#tagUsers, this.#admission);
  }

  commit(): Commit {
    const changed = [...this.#resetRetagged(), ...this.#added];
    for (const rule of changed) {
      if (this.missingTags(rule).length > 0) this.#lackingTags.add(rule);
      else this.#lackingTags.delete(rule);
    }
    for (const rule of changed) {
      if (this.#admission.dependsOnOrder) break;
      this.#installOrRefuse(rule);
    }
    if (this.#admission.dependsOnOrder && (changed.length > 0 || this.#hasRemoved)) {
      this.#admission.restart([...this.#rules.values()], (rule) => this.#installOrRefuse(rule));
    }
    const tablesReplaced = this.classifier.commit();
    this.#slots.committed();

    const outcomes = [...this.#added];
    for (const [rule, reason] of this.#earlierReasons) {
      if (rule.reason !== reason) outcomes.push(rule);
    }
    this.#earlierReasons.clear();
    this.#added.clear();
    this.#hasRemoved = false;
    const changedBridges = [...this.#changedBridges];
    this.#changedBridges.clear();
    return { outcomes, changedBridges, tablesReplaced };
  }

  traffic(rule: Rule): Traffic {
    return this.#slots.traffic(rule);
  }

  /**
   * The tags and groups that have no row, among those that the rule names directly or through a
   * group.
   */
  missingTags({ row }: Rule): string[] {
    const references = referencesIn(row.match);
    if (references.length === 0) return references;
    return [...new Set(references.flatMap((it) => this.#tags.summaryOf(it).missing))];
  }

  /** Returns a term's value with each combination of its tags' values. Only for installed rules. */
  valuesOf(text: string): string[] {
    return [...fillIn(text, this.#tags)];
  }

  /**
   * The tag values that the rule skips. They are recomputed on request, since keeping them for
   * every rule could fill the heap.
   */
  skippedValues(rule: Rule): Skipped | undefined {
    return rule.warning && expandMatch(this.#admission.parseMatch(rule.row)).skipped;
  }

  /** Runs work whose result names rules by slot, such as a trace. See Slots.whilePinned. */
  withSlotsHeld<T>(work: (ruleIn: (slot: number) => Rule) => Promise<T>): Promise<T> {
    return this.#slots.whilePinned(work);
  }

  /** Clears the cost of each existing rule whose tags have changed, and returns those rules. */
  #resetRetagged(): Rule[] {
    const changes = this.#tags.takeChanges();
    if (changes === undefined) return [];
    this.#admission.forgetTags(changes.affects);
    const uuids = changes.wasCleared ? this.#rules.keys() : this.#tagUsers.affectedBy(changes);
    const retagged = [...uuids].map((uuid) => this.#rules.get(uuid)!)
      .filter((rule) => !this.#added.has(rule));
    for (const rule of retagged) {
      this.#admission.refund(rule);
      rule.cost = undefined;
    }
    return retagged;
  }

  #installOrRefuse(rule: Rule): void {
    const earlierReason = rule.reason;
    const outcome = this.#admission.admit(rule);
    rule.error = undefined;
    if (outcome !== undefined && "reason" in outcome) {
      rule.error = outcome;
      this.#uninstall(rule);
    } else if (outcome !== undefined) this.#install(rule, outcome);
    if (this.#added.has(rule) || this.#earlierReasons.has(rule)) return;
    if (rule.reason !== earlierReason) this.#earlierReasons.set(rule, earlierReason);
  }

  #install(rule: Rule, { program, flows, skipped }: Admitted): void {
    if (rule.slot === 0) {
      this.#slots.assign(rule);
      this.classifier.setProgram(rule.slot, program);
    }
    this.classifier.setFlows(rule, flows);
    rule.warning = skipped && warningFor(skipped);
    this.#changedBridges.add(rule.row.bridge);
  }

  #uninstall(rule: Rule): void {
    if (rule.slot !== 0) this.#changedBridges.add(rule.row.bridge);
    this.classifier.remove(rule);
    this.#slots.release(rule);
    rule.warning = undefined;
  }
}

function warningFor({ count, reason, detail }: Skipped): Fault {
  const subject = count === 1 ? "a tag value was" : `${count} tag values were`;
  const summary = `${subject} skipped: ${reason}`;
  return sharedFault(summary, `${summary}: ${detail}`);
}
