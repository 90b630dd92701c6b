/** How a rule names a tag, `${tag}`, or a group of tags, `$[group]`. @module */

/** `@` device values, `#` cloud values, `*` local values. */
export const VALUE_KINDS = ["@", "#", "*"] as const;
export type ValueKind = typeof VALUE_KINDS[number];

/** The limit on a name's length keeps the search linear, even if the schema allows long rules. */
export const TAG_REFERENCE = /\$\{[^}]{1,255}\}|\$\[[^\]]{1,255}\]/g;

/** A name, with the kinds of value that its prefix selects. */
export interface TagName {
  readonly name: string;
  readonly kinds: readonly ValueKind[];
}

export function referencesIn(text: string): string[] {
  return text.includes("$") ? text.match(TAG_REFERENCE) ?? [] : [];
}

export function isGroupReference(reference: string): boolean {
  return reference[1] === "[";
}

export function parseReference(reference: string): TagName {
  return parseTagName(reference.slice(2, -1));
}

/** Parses the text between a reference's brackets, or a member of a group. */
export function parseTagName(text: string): TagName {
  const kind = VALUE_KINDS.find((prefix) => prefix === text[0]);
  return kind ? { name: text.slice(1), kinds: [kind] } : { name: text, kinds: VALUE_KINDS };
}
