/**
 * OpenSync's tags: named lists of values, for which a rule says `${tag}` or `$[group]`.
 *
 * Names need not be unique, so a list is the union of all rows with its name. This keeps each row's
 * own array and nothing for each value or member, so its memory follows the number of rows.
 * @module
 */
import { listOf, UuidsByKey } from "../../ovsdb/row_index.ts";
import {
  isGroupReference,
  parseReference,
  parseTagName,
  VALUE_KINDS,
  type ValueKind,
} from "./tag_reference.ts";

/** A group's list holds the names of tags. */
export type TagKind = ValueKind | "group";

/** What can be known of a reference without reading its values. */
export interface TagSummary {
  /** The values, with duplicates. */
  readonly values: number;
  /** The members of a group, with duplicates. */
  readonly members: number;
  /** The first few tags or groups that have no row, written as references. */
  readonly missing: readonly string[];
}

const MAX_MISSING_SHOWN = 8;

/** The lists of one kind. */
class Lists {
  readonly #rowsByName = new UuidsByKey();
  readonly #valuesByRow = new Map<string, readonly string[]>();
  readonly #sizes = new Map<string, number>();

  set(name: string, row: string, values: readonly string[] | undefined): void {
    const oldCount = this.#valuesByRow.get(row)?.length ?? 0;
    const size = this.size(name) - oldCount + (values?.length ?? 0);
    if (size > 0) this.#sizes.set(name, size);
    else this.#sizes.delete(name);
    if (values?.length) this.#valuesByRow.set(row, values);
    else this.#valuesByRow.delete(row);
    if (values === undefined) this.#rowsByName.remove(name, row);
    else this.#rowsByName.add(name, row);
  }

  has(name: string): boolean {
    return this.#rowsByName.get(name) !== undefined;
  }

  size(name: string): number {
    return this.#sizes.get(name) ?? 0;
  }

  addValues(name: string, to: Set<string>): Set<string> {
    if (this.size(name) === 0) return to;
    for (const row of listOf(this.#rowsByName.get(name))) {
      for (const value of this.#valuesByRow.get(row) ?? []) to.add(value);
    }
    return to;
  }
}

function emptyLists(): Record<TagKind, Lists> {
  return { "@": new Lists(), "#": new Lists(), "*": new Lists(), group: new Lists() };
}

export class Tags {
  #lists = emptyLists();
  /** By reference, until the next change. A group can take long to sum up. */
  readonly #groupSummaries = new Map<string, TagSummary>();
  #changedTags = new Set<string>();
  #changedGroups = new Set<string>();
  #wasCleared = false;

  /** Sets what one row adds to a list. Without `values`, the row no longer has that name. */
  set(kind: TagKind, name: string, row: string, values: readonly string[] | undefined): void {
    this.#lists[kind].set(name, row, values);
    (kind === "group" ? this.#changedGroups : this.#changedTags).add(name);
    if (this.#groupSummaries.size > 0) this.#groupSummaries.clear();
  }

  clear(): void {
    this.#lists = emptyLists();
    this.#groupSummaries.clear();
    this.#wasCleared = true;
  }

  /** Gives a test of whether a reference has changed since the last call, if any may have. */
  takeChanges(): ((reference: string) => boolean) | undefined {
    const tags = this.#changedTags;
    const groups = this.#changedGroups;
    const wasCleared = this.#wasCleared;
    if (tags.size + groups.size === 0 && !wasCleared) return undefined;
    this.#changedTags = new Set();
    this.#changedGroups = new Set();
    this.#wasCleared = false;
    if (wasCleared) return () => true;
    const unchangedGroups = new Set<string>();
    return (reference) => {
      const { name } = parseReference(reference);
      if (!isGroupReference(reference)) return tags.has(name);
      if (groups.has(name)) return true;
      if (tags.size === 0 || unchangedGroups.has(name)) return false;
      const hasChanged = this.#membersOf(name).some((it) => tags.has(parseTagName(it).name));
      (hasChanged ? groups : unchangedGroups).add(name);
      return hasChanged;
    };
  }

  summaryOf(reference: string): TagSummary {
    const { name } = parseReference(reference);
    if (!isGroupReference(reference)) return this.#summarize(reference, 0);
    const groups = this.#lists.group;
    if (!groups.has(name)) return { values: 0, members: 0, missing: [`$[${name}]`] };
    const summary = this.#groupSummaries.get(reference) ??
      this.#summarize(reference, groups.size(name));
    this.#groupSummaries.set(reference, summary);
    return summary;
  }

  /** Sorted and without duplicates, so that they do not depend on the order of the rows. */
  valuesOf(reference: string): string[] {
    const values = new Set<string>();
    for (const [name, kinds] of this.#tagsOf(reference)) {
      for (const kind of kinds) this.#lists[kind].addValues(name, values);
    }
    return [...values].sort();
  }

  #summarize(reference: string, members: number): TagSummary {
    let values = 0;
    const missing: string[] = [];
    for (const [name, kinds] of this.#tagsOf(reference)) {
      for (const kind of kinds) values += this.#lists[kind].size(name);
      if (!VALUE_KINDS.some((kind) => this.#lists[kind].has(name))) missing.push(name);
    }
    const shown = missing.sort().slice(0, MAX_MISSING_SHOWN);
    return { values, members, missing: shown.map((name) => `\${${name}}`) };
  }

  /** Each tag that a reference reads, once, with the kinds of value that it takes from it. */
  #tagsOf(reference: string): Map<string, readonly ValueKind[]> {
    const outer = parseReference(reference);
    if (!isGroupReference(reference)) return new Map([[outer.name, outer.kinds]]);
    const tags = new Map<string, readonly ValueKind[]>();
    for (const member of this.#membersOf(outer.name)) {
      const { name, kinds } = parseTagName(member);
      const earlier = tags.get(name);
      const wanted = outer.kinds.filter((it) => kinds.includes(it) || earlier?.includes(it));
      tags.set(name, wanted.length === outer.kinds.length ? outer.kinds : wanted);
    }
    return tags;
  }

  #membersOf(group: string): string[] {
    return [...this.#lists.group.addValues(group, new Set())];
  }
}
