/**
 * OpenSync's tags: named lists of values, which a rule refers to as `${tag}` or `$[group]`.
 *
 * Names need not be unique, so a list is the union of all rows with its name. This keeps each row's
 * own array and nothing for each value or member, so its memory use grows only with the number of
 * rows.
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

/** A group's list contains the names of tags. */
export type TagKind = ValueKind | "group";

/** What can be known of a reference without reading its values. */
export interface TagSummary {
  /** The number of values, including duplicates. */
  readonly values: number;
  /** The number of a group's members, including duplicates. */
  readonly members: number;
  /** The first few tags or groups that have no row, written as references. */
  readonly missing: readonly string[];
}

/** The tags and groups whose values may have changed. */
export interface TagChanges {
  /** If so, any of them may have, and not just those below. */
  readonly wasCleared: boolean;
  readonly tags: ReadonlySet<string>;
  /** The groups that have changed, and those that might contain a changed tag. */
  readonly groupsToCheck: Iterable<string>;
  affectsGroup(name: string): boolean;
  affects(reference: string): boolean;
}

const MAX_MISSING_SHOWN = 8;

/** The lists of one kind. */
class Lists {
  readonly #rowsByName = new UuidsByKey();
  /**
   * Empty rows are kept apart, so that the time to read a list depends only on its number of
   * values.
   */
  readonly #emptyRowsByName = new UuidsByKey();
  readonly #valuesByRow = new Map<string, readonly string[]>();
  readonly #sizes = new Map<string, number>();
  /** The names whose lists are no longer those of `original`. */
  readonly #copiedNames = new Set<string>();

  /** With `original`, this starts as a copy of it. A list is copied only when it is changed. */
  constructor(private readonly original?: Lists) {}

  set(name: string, row: string, values: readonly string[] | undefined): void {
    if (this.#ownerOf(name) !== this) this.#copy(name, this.original!);
    const oldCount = this.#valuesByRow.get(row)?.length ?? 0;
    const size = this.size(name) - oldCount + (values?.length ?? 0);
    if (size > 0) this.#sizes.set(name, size);
    else this.#sizes.delete(name);
    this.#valuesByRow.delete(row);
    this.#rowsByName.remove(name, row);
    this.#emptyRowsByName.remove(name, row);
    if (values === undefined) return;
    if (values.length === 0) {
      this.#emptyRowsByName.add(name, row);
      return;
    }
    this.#rowsByName.add(name, row);
    this.#valuesByRow.set(row, values);
  }

  has(name: string): boolean {
    return this.size(name) > 0 || this.#ownerOf(name).#emptyRowsByName.get(name) !== undefined;
  }

  size(name: string): number {
    return this.#ownerOf(name).#sizes.get(name) ?? 0;
  }

  /** Returns the list's values, including duplicates and in no fixed order. */
  values(name: string): readonly string[] {
    const owner = this.#ownerOf(name);
    return listOf(owner.#rowsByName.get(name)).flatMap((row) => owner.#valuesByRow.get(row)!);
  }

  /** The names of the lists that have values. A copy also has those that had any in `original`. */
  names(): string[] {
    return [...this.original?.names() ?? [], ...this.#sizes.keys()];
  }

  #ownerOf(name: string): Lists {
    return this.original === undefined || this.#copiedNames.has(name) ? this : this.original;
  }

  #copy(name: string, from: Lists): void {
    this.#copiedNames.add(name);
    for (const row of listOf(from.#emptyRowsByName.get(name))) this.set(name, row, []);
    for (const row of listOf(from.#rowsByName.get(name))) {
      this.set(name, row, from.#valuesByRow.get(row));
    }
  }
}

function createLists(original?: Record<TagKind, Lists>): Record<TagKind, Lists> {
  const create = (kind: TagKind) => new Lists(original?.[kind]);
  return { "@": create("@"), "#": create("#"), "*": create("*"), group: create("group") };
}

export class Tags {
  #lists = createLists();
  /**
   * Summaries by reference, cached until the next change because a group can be slow to summarize.
   */
  readonly #groupSummaries = new Map<string, TagSummary>();
  /** The last answer of `valuesOf`, until the next change. Rules often read one tag in a row. */
  #lastValues: { readonly reference: string; readonly values: readonly string[] } | undefined;
  #changedTags = new Set<string>();
  #changedGroups = new Set<string>();
  #wasCleared = false;

  /** Returns a copy, at no cost. It is valid until this one changes. */
  fork(): Tags {
    const fork = new Tags();
    fork.#lists = createLists(this.#lists);
    return fork;
  }

  /** Sets what one row adds to a list. Without `values`, the row no longer has that name. */
  set(kind: TagKind, name: string, row: string, values: readonly string[] | undefined): void {
    this.#lists[kind].set(name, row, values);
    if (kind === "group") this.#changedGroups.add(name);
    else this.#changedTags.add(name);
    this.#lastValues = undefined;
    if (this.#groupSummaries.size > 0) this.#groupSummaries.clear();
  }

  clear(): void {
    this.#wasCleared = true;
    this.#lists = createLists();
    this.#lastValues = undefined;
    this.#groupSummaries.clear();
  }

  /** Returns what has changed since the last call, or undefined if nothing has. */
  takeChanges(): TagChanges | undefined {
    const tags = this.#changedTags;
    const groups = this.#changedGroups;
    const wasCleared = this.#wasCleared;
    if (tags.size + groups.size === 0 && !wasCleared) return undefined;
    this.#wasCleared = false;
    this.#changedTags = new Set();
    this.#changedGroups = new Set();
    const unchangedGroups = new Set<string>();
    const affectsGroup = (name: string) => {
      if (groups.has(name)) return true;
      if (tags.size === 0 || unchangedGroups.has(name)) return false;
      const members = this.#lists.group.values(name);
      const hasChanged = members.some((member) => tags.has(parseTagName(member).name));
      if (hasChanged) groups.add(name);
      else unchangedGroups.add(name);
      return hasChanged;
    };
    return {
      wasCleared,
      tags,
      groupsToCheck: [...groups, ...tags.size > 0 ? this.#lists.group.names() : []],
      affectsGroup,
      affects(reference) {
        const { name } = parseReference(reference);
        return wasCleared || (isGroupReference(reference) ? affectsGroup(name) : tags.has(name));
      },
    };
  }

  /** Whether the tag or the group has a row. */
  has(reference: string): boolean {
    const { name } = parseReference(reference);
    return isGroupReference(reference) ? this.#lists.group.has(name) : this.#hasTag(name);
  }

  summaryOf(reference: string): TagSummary {
    const { name, kinds } = parseReference(reference);
    if (!isGroupReference(reference)) {
      const values = this.#countValues(name, kinds);
      const missing = values > 0 || this.#hasTag(name) ? [] : [`\${${name}}`];
      return { values, members: 0, missing };
    }
    const groups = this.#lists.group;
    if (!groups.has(name)) return { values: 0, members: 0, missing: [`$[${name}]`] };
    const summary = this.#groupSummaries.get(reference) ??
      this.#summarizeGroup(reference, groups.size(name));
    this.#groupSummaries.set(reference, summary);
    return summary;
  }

  /**
   * Returns the values sorted and without duplicates, so that they do not depend on the order of
   * the rows. The spaces and line ends that a pasted value brings with it are removed.
   */
  valuesOf(reference: string): readonly string[] {
    if (this.#lastValues?.reference === reference) return this.#lastValues.values;
    const values = new Set<string>();
    for (const [name, kinds] of this.#resolve(reference).found) {
      for (const kind of kinds) {
        for (const value of this.#lists[kind].values(name)) values.add(value.trim());
      }
    }
    this.#lastValues = { reference, values: [...values].sort() };
    return this.#lastValues.values;
  }

  #hasTag(name: string): boolean {
    return VALUE_KINDS.some((kind) => this.#lists[kind].has(name));
  }

  #countValues(name: string, kinds: readonly ValueKind[]): number {
    return kinds.reduce((sum, kind) => sum + this.#lists[kind].size(name), 0);
  }

  #summarizeGroup(reference: string, members: number): TagSummary {
    const { found, missing } = this.#resolve(reference);
    let values = 0;
    for (const [name, kinds] of found) values += this.#countValues(name, kinds);
    return { values, members, missing: [...missing].map((name) => `\${${name}}`) };
  }

  /**
   * Finds each tag that a reference reads, with the kinds of value that it selects from that tag.
   */
  #resolve(reference: string) {
    const outer = parseReference(reference);
    const members = isGroupReference(reference)
      ? this.#lists.group.values(outer.name)
      : [reference.slice(2, -1)];
    const found = new Map<string, readonly ValueKind[]>();
    const missing = new Set<string>();
    for (const member of members) {
      const { name, kinds } = parseTagName(member);
      if (this.#hasTag(name)) {
        const earlier = found.get(name) ?? [];
        found.set(name, outer.kinds.filter((it) => kinds.includes(it) || earlier.includes(it)));
      } else if (missing.size < MAX_MISSING_SHOWN) {
        missing.add(name);
      }
    }
    return { found, missing };
  }
}
