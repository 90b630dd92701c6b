/** The rules as rows describe them: which are installed, why others are not, and their counts. @module */
import { UserError } from "../base/errors.ts";
import type { Bridge } from "./bridge.ts";
import { LAST_TABLE, MAX_PRIORITY, MAX_RULES } from "./limits.ts";
import { parseActions } from "./rules/actions.ts";
import { RuleError } from "./rules/error.ts";
import { parseMatch } from "./rules/match.ts";
import { type TagKind, Tags } from "./rules/tags.ts";
import { ClassifierWriter, NoRoomError, type Placed } from "./tables/classifier_writer.ts";
import { ruleCountersAt, sumCounter } from "./tables/counters.ts";
import { IdPool } from "./tables/id_pool.ts";
import { RULE_SLOTS, tableId } from "./tables/layout.ts";

/** An `Openflow_Config` row. */
export interface RuleRow {
  readonly bridge: Bridge;
  readonly table: number;
  readonly priority: number;
  readonly match: string;
  readonly actions: string;
  readonly token: string;
}

export interface Traffic {
  readonly packets: number;
  readonly bytes: number;
}

/** A Worker may still count a packet for a rule that has just gone, so its slot rests. */
const RESTING_SLOTS = 256;

export class Rule implements Placed {
  /** 0 until the rule is first installed. */
  slot = 0;
  keys: readonly string[] = [];
  /** Not the RuleError itself, whose stack trace would weigh more than the rule. */
  error: Pick<RuleError, "reason" | "message"> | undefined;
  /** The tags and groups that its match reads. */
  subjects: readonly string[] = [];
  /** What the slot's counters stood at when this rule got it. */
  baseline: Traffic | undefined;

  constructor(readonly uuid: string, readonly row: RuleRow) {}

  get tableId(): number {
    return tableId(this.row.bridge.index, this.row.table);
  }

  get priority(): number {
    return this.row.priority;
  }
}

export interface Commit {
  /** The rules that are new, or whose outcome has changed. */
  readonly outcomes: readonly Rule[];
  /** See ClassifierWriter.commit. */
  readonly tablesReplaced: boolean;
}

export class RuleSet {
  readonly classifier = new ClassifierWriter();
  readonly #rules = new Map<string, Rule>();
  readonly #bySlot = new Map<number, Rule>();
  /** Rules that are in `#bySlot` only because an answer that is on its way may name them. */
  readonly #gone: Rule[] = [];
  readonly #slots = new IdPool(RULE_SLOTS, RESTING_SLOTS);
  readonly #tags = new Tags();
  readonly #readers = new Map<string, Set<Rule>>();
  readonly #added = new Set<Rule>();
  readonly #retagged = new Set<Rule>();
  readonly #waitingForRoom = new Map<Rule, () => boolean>();
  readonly #retired: Rule[] = [];
  #slotsInUse = 0;
  /** How often a held slot had to be let go, to bound memory or for want of others. */
  #brokenHolds = 0;

  /** `counters` has one array for each Worker. */
  constructor(private readonly counters: readonly Float64Array[]) {}

  /** By the uuid of their row. */
  get rules(): ReadonlyMap<string, Rule> {
    return this.#rules;
  }

  /** Adds, replaces or, without `row`, removes a rule. Nothing takes effect before `commit`. */
  setRule(uuid: string, row: RuleRow | undefined): void {
    const old = this.#rules.get(uuid);
    if (old !== undefined) {
      if (row !== undefined && sameRow(old.row, row)) return;
      this.#rules.delete(uuid);
      this.#added.delete(old);
      this.#retired.push(old);
    }
    if (row === undefined) return;
    const rule = new Rule(uuid, row);
    this.#rules.set(uuid, rule);
    this.#added.add(rule);
  }

  setTag(kind: TagKind, name: string, uuid: string, values: readonly string[]): void {
    for (const subject of this.#tags.set(kind, name, uuid, values)) {
      for (const rule of this.#readers.get(subject) ?? []) this.#retagged.add(rule);
    }
  }

  commit(): Commit {
    const { classifier } = this, { flows, masks } = classifier;
    const retired = this.#retired.splice(0);
    for (const rule of retired) {
      this.#uninstall(rule);
      this.#retagged.delete(rule);
      if (rule.slot !== 0) this.#slotsInUse--;
    }
    for (const rule of this.#retagged) this.#uninstall(rule);
    // Rules that were in place have the first claim on room.
    const outcomes = [...this.#retagged].filter((rule) => this.#install(rule));
    const waiting = [...this.#waitingForRoom];
    for (const rule of this.#added) {
      this.#install(rule);
      outcomes.push(rule);
    }
    if (retired.length > 0 || classifier.flows < flows || classifier.masks < masks) {
      for (const [rule, mayFitNow] of waiting) {
        if (!mayFitNow()) continue;
        this.#uninstall(rule);
        if (this.#install(rule)) outcomes.push(rule);
      }
    }
    this.#added.clear();
    this.#retagged.clear();
    const tablesReplaced = classifier.commit();
    for (const { slot } of retired) if (slot !== 0) this.#slots.give(slot);
    for (const rule of retired) this.#gone.push(rule);
    this.#forgetGoneRules();
    return { outcomes, tablesReplaced };
  }

  traffic(rule: Rule): Traffic {
    if (rule.slot === 0) return { packets: 0, bytes: 0 };
    const at = ruleCountersAt(rule.slot);
    return {
      packets: sumCounter(this.counters, at) - (rule.baseline?.packets ?? 0),
      bytes: sumCounter(this.counters, at + 1) - (rule.baseline?.bytes ?? 0),
    };
  }

  /** For work whose answer names rules by slot: `ruleIn` is true to it, or throws a UserError. */
  async withSlotsHeld<T>(work: (ruleIn: (slot: number) => Rule) => Promise<T>): Promise<T> {
    const brokenBefore = this.#brokenHolds;
    this.#slots.holds++;
    try {
      return await work((slot) => {
        if (this.#brokenHolds === brokenBefore) return this.#bySlot.get(slot)!;
        throw new UserError("too many rules changed before the answer was ready; try again");
      });
    } finally {
      this.#slots.holds--;
      this.#forgetGoneRules();
    }
  }

  #forgetGoneRules(): void {
    if (this.#slots.holds > 0 && this.#gone.length < MAX_RULES) return;
    if (this.#slots.holds > 0) this.#brokenHolds++;
    for (const rule of this.#gone.splice(0)) {
      if (this.#bySlot.get(rule.slot) === rule) this.#bySlot.delete(rule.slot);
    }
  }

  /** True if the outcome differs from the rule's last one. */
  #install(rule: Rule): boolean {
    const { bridge, table, priority, match, actions } = rule.row;
    const before = rule.error?.message, subjects = new Set<string>();
    try {
      checkColumn("table", table, LAST_TABLE);
      checkColumn("priority", priority, MAX_PRIORITY);
      const program = parseActions(actions, { table, portNames: bridge.portNames });
      const tags = this.#tags.resolver(subjects);
      const flows = parseMatch(match, bridge.portNames, tags, this.classifier.checkRoom);
      if (rule.slot === 0) this.#giveSlot(rule, program);
      this.classifier.add(rule, flows);
      rule.error = undefined;
    } catch (error) {
      if (!(error instanceof RuleError)) throw error;
      rule.error = { reason: error.reason, message: error.message };
      if (error instanceof NoRoomError) this.#waitingForRoom.set(rule, error.mayFitNow);
    }
    rule.subjects = [...subjects];
    for (const subject of subjects) {
      this.#readers.set(subject, (this.#readers.get(subject) ?? new Set<Rule>()).add(rule));
    }
    return rule.error?.message !== before;
  }

  #uninstall(rule: Rule): void {
    this.classifier.remove(rule);
    this.#waitingForRoom.delete(rule);
    for (const subject of rule.subjects) {
      const readers = this.#readers.get(subject)!;
      readers.delete(rule);
      if (readers.size === 0) this.#readers.delete(subject);
    }
    rule.subjects = [];
  }

  #giveSlot(rule: Rule, program: readonly number[]): void {
    NoRoomError.unless(() => this.#slotsInUse < MAX_RULES, MAX_RULES, "rules");
    this.#slotsInUse++;
    rule.slot = this.#slots.take();
    if (this.#bySlot.has(rule.slot)) this.#brokenHolds++;
    const inherited = this.traffic(rule);
    if (inherited.packets > 0) rule.baseline = inherited;
    this.#bySlot.set(rule.slot, rule);
    this.classifier.setProgram(rule.slot, program);
  }
}

function sameRow(a: RuleRow, b: RuleRow): boolean {
  return (Object.keys(a) as (keyof RuleRow)[]).every((column) => a[column] === b[column]);
}

function checkColumn(name: string, value: number, most: number): void {
  if (Number.isInteger(value) && value >= 0 && value <= most) return;
  throw new RuleError(`${name} must be from 0 to ${most}`);
}
