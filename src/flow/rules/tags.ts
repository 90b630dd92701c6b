/** OpenSync's tags: named lists of values, for which a rule says `${tag}` or `$[group]`. @module */

/** `@` device values, `#` cloud values, `*` local values; `group` lists the names of tags. */
export type TagKind = "@" | "#" | "*" | "group";

const VALUE_KINDS = ["@", "#", "*"] as const;

/** Gives the values of `${...}` or `$[...]`. */
export type TagResolver = (reference: string) => readonly string[];

export class Tags {
  /** By list, then by the row that gave them, since nothing makes a tag's name unique. */
  readonly #lists = new Map<string, Map<string, readonly string[]>>();

  /** Sets, or with no values removes, what one row adds to a list. Gives the list's id. */
  set(kind: TagKind, name: string, row: string, values: readonly string[]): string {
    const id = listId(kind, name);
    const rows = this.#lists.get(id) ?? new Map<string, readonly string[]>();
    if (values.length > 0) rows.set(row, values);
    else rows.delete(row);
    if (rows.size > 0) this.#lists.set(id, rows);
    else this.#lists.delete(id);
    return id;
  }

  /** A resolver that adds to `used` the id of each list that it reads, even an absent one. */
  resolver(used: Set<string>): TagResolver {
    const read = (kind: TagKind, name: string) => {
      used.add(listId(kind, name));
      return [...this.#lists.get(listId(kind, name))?.values() ?? []].flat();
    };
    return (reference) => {
      const outer = splitKinds(reference.slice(2, -1));
      const members = reference[1] === "{" ? [outer] : read("group", outer.name).map(splitKinds);
      const values = members.flatMap(({ name, kinds }) =>
        kinds.filter((kind) => outer.kinds.includes(kind)).flatMap((kind) => read(kind, name))
      );
      return [...new Set(values)];
    };
  }
}

function listId(kind: TagKind, name: string): string {
  return `${kind} ${name}`;
}

function splitKinds(text: string): { name: string; kinds: readonly TagKind[] } {
  const kind = VALUE_KINDS.find((prefix) => text.startsWith(prefix));
  return kind ? { name: text.slice(1), kinds: [kind] } : { name: text, kinds: VALUE_KINDS };
}
