/**
 * Works out which installed rules some changes would take out, and changes nothing. It takes the
 * same steps as a commit: while the quotas are ample, it looks only at the rules that change.
 * @module
 */
import type { Skipped } from "../rules/skipped.ts";
import type { TagKind, Tags } from "../rules/tags.ts";
import type { Admission } from "./admission.ts";
import type { Fault } from "./fault.ts";
import { isQuotaFault } from "./quota.ts";
import { isSameRow, Rule, type RuleRow } from "./rule.ts";
import type { TagUsers } from "./tag_users.ts";

/** How much of each quota the rules use, and how many are refused for lack of one. */
export type Usage = Admission["usage"] & { readonly waiting: number };

export class Forecast {
  /** The tags as they would be. */
  readonly tags: Tags;
  /** The rules that would be added or replaced, by uuid. One that would be removed has no row. */
  readonly #rows = new Map<string, RuleRow | undefined>();
  /** By uuid: why a changed rule would have no flows, if that is because it skips tag values. */
  readonly #whollySkipped = new Map<string, Skipped>();
  #repairsRule = false;

  constructor(
    private readonly rules: ReadonlyMap<string, Rule>,
    tags: Tags,
    private readonly tagUsers: TagUsers,
    private readonly admission: Admission,
  ) {
    this.tags = tags.fork();
  }

  /** See RuleSet.setRule. */
  setRule(uuid: string, row: RuleRow | undefined): void {
    const old = this.rules.get(uuid)?.row;
    const isSame = old && row ? isSameRow(old, row) : old === row;
    if (!isSame) this.#rows.set(uuid, row);
  }

  /** See Tags.set. */
  setTag(kind: TagKind, name: string, uuid: string, values: readonly string[] | undefined): void {
    this.tags.set(kind, name, uuid, values);
  }

  /**
   * Returns, by uuid, why each rule that is installed would be refused, or with `isAny` each rule
   * that it judges. Call it only once.
   */
  lapses(isAny = false): Map<string, Fault> {
    const { refusals } = this.#admit(false);
    return isAny ? refusals : new Map([...refusals].filter(([uuid]) => this.rules.get(uuid)?.slot));
  }

  /** After `lapses`: whether a rule that is refused now would be installed. */
  get repairsRule(): boolean {
    return this.#repairsRule;
  }

  /** After `lapses`: each rule that has flows now and whose row or tags change, with its next row. */
  *changedRules(): Generator<{ rule: Rule; row: RuleRow; whollySkipped: Skipped | undefined }> {
    for (const [uuid, row] of this.#rows) {
      const rule = this.rules.get(uuid);
      if (row === undefined || rule === undefined || rule.keys.length === 0) continue;
      yield { rule, row, whollySkipped: this.#whollySkipped.get(uuid) };
    }
  }

  /**
   * Call this once, in place of `lapses`. Unless `isExact`, it may also count the masks and the tag
   * reads of rules that are gone, and leave out rules that were waiting already.
   */
  usage(isExact: boolean): Usage {
    const { admission, refusals } = this.#admit(isExact);
    return { ...admission.usage, waiting: [...refusals.values()].filter(isQuotaFault).length };
  }

  #admit(chargesAll: boolean): { admission: Admission; refusals: Map<string, Fault> } {
    const rows = this.#rows;
    const tagChanges = this.tags.takeChanges();
    for (const uuid of tagChanges ? this.tagUsers.affectedBy(tagChanges) : []) {
      if (!rows.has(uuid)) rows.set(uuid, this.rules.get(uuid)!.row);
    }
    const refusals = new Map<string, Fault>();
    if (rows.size === 0 && !chargesAll) return { admission: this.admission, refusals };

    const admission = this.admission.fork(this.tags);
    const changed: Rule[] = [];
    for (const [uuid, row] of rows) {
      if (this.rules.has(uuid)) admission.refund(this.rules.get(uuid)!);
      if (row !== undefined) changed.push(new Rule(uuid, row));
    }
    const judge = (rule: Rule) => {
      const outcome = admission.admit(rule);
      if (outcome === undefined) return;
      if ("reason" in outcome) return void refusals.set(rule.uuid, outcome);
      this.#repairsRule ||= this.rules.get(rule.uuid)?.error !== undefined;
      if (outcome.skipped !== undefined && outcome.flows.length === 0) {
        this.#whollySkipped.set(rule.uuid, outcome.skipped);
      }
    };
    for (const rule of changed) {
      if (chargesAll || admission.dependsOnOrder) break;
      judge(rule);
    }
    if (chargesAll || admission.dependsOnOrder) {
      refusals.clear();
      const untouched = [...this.rules.values()].filter(({ uuid }) => !rows.has(uuid));
      admission.restart([...changed, ...untouched.map(copyOf)], judge);
    }
    return { admission, refusals };
  }
}

/** An admission records a rule's cost in it, so it gets a copy. */
function copyOf({ uuid, row, slot, keys, cost }: Rule): Rule {
  return Object.assign(new Rule(uuid, row), { slot, keys, cost });
}
