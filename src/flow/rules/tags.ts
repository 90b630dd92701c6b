/** OpenSync's tags: named lists of values, for which a rule says `${tag}` or `$[group]`. @module */

/** `@` device values, `#` cloud values, `*` local values; `group` lists the names of tags. */
export type TagKind = "@" | "#" | "*" | "group";

const VALUE_KINDS = ["@", "#", "*"] as const;

/** Gives the values of `${...}` or `$[...]`. */
export type TagResolver = (reference: string) => readonly string[];

export class Tags {
  /** By list, then by the row that gave them, since nothing makes a tag's name unique. */
  readonly #lists = new Map<string, Map<string, readonly string[]>>();
  /** By a tag's name: the groups that list it, and how often. */
  readonly #groupsOf = new Map<string, Map<string, number>>();

  /**
   * Sets, or with no values removes, what one row adds to a list. Gives the subjects whose values
   * may have changed: a subject is a reference without its prefix.
   */
  set(kind: TagKind, name: string, row: string, values: readonly string[]): string[] {
    const id = listId(kind, name);
    const rows = this.#lists.get(id) ?? new Map<string, readonly string[]>();
    if (kind === "group") {
      for (const member of rows.get(row) ?? []) this.#countMember(name, member, -1);
      for (const member of values) this.#countMember(name, member, 1);
    }
    if (values.length > 0) rows.set(row, values);
    else rows.delete(row);
    if (rows.size > 0) this.#lists.set(id, rows);
    else this.#lists.delete(id);
    if (kind === "group") return [groupSubject(name)];
    return [tagSubject(name), ...[...this.#groupsOf.get(name)?.keys() ?? []].map(groupSubject)];
  }

  /** A resolver that adds to `subjects` each one that it is asked about, even an absent one. */
  resolver(subjects: Set<string>): TagResolver {
    const read = (kind: TagKind, name: string) =>
      [...this.#lists.get(listId(kind, name))?.values() ?? []].flat();
    return (reference) => {
      const outer = splitKinds(reference.slice(2, -1)), isGroup = reference[1] === "[";
      subjects.add(isGroup ? groupSubject(outer.name) : tagSubject(outer.name));
      const members = isGroup ? read("group", outer.name).map(splitKinds) : [outer];
      const values = members.flatMap(({ name, kinds }) =>
        kinds.filter((kind) => outer.kinds.includes(kind)).flatMap((kind) => read(kind, name))
      );
      return [...new Set(values)];
    };
  }

  #countMember(group: string, member: string, delta: number): void {
    const { name } = splitKinds(member);
    const groups = this.#groupsOf.get(name) ?? new Map<string, number>();
    const count = (groups.get(group) ?? 0) + delta;
    if (count > 0) groups.set(group, count);
    else groups.delete(group);
    if (groups.size > 0) this.#groupsOf.set(name, groups);
    else this.#groupsOf.delete(name);
  }
}

function listId(kind: TagKind, name: string): string {
  return `${kind} ${name}`;
}

function tagSubject(name: string): string {
  return `\${${name}}`;
}

function groupSubject(name: string): string {
  return `$[${name}]`;
}

function splitKinds(text: string): { name: string; kinds: readonly TagKind[] } {
  const kind = VALUE_KINDS.find((prefix) => text.startsWith(prefix));
  return kind ? { name: text.slice(1), kinds: [kind] } : { name: text, kinds: VALUE_KINDS };
}
