/** Small helpers for the page's text. @module */

/** The agent's messages start in lower case, and may start with a name that must stay as it is. */
export function sentence(message: string): string {
  const text = message.replace(
    /^(the|an?|no|not|it|its|there|this|that|cannot|must|only|internal)\b(?![-_.:])/,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

export function nameOf(device: { readonly name: string; readonly mac: string }): string {
  return device.name || device.mac;
}

/** Whether each word of `search` is somewhere in `texts`, in any case. */
export function matches(search: string, texts: readonly string[]): boolean {
  const all = texts.join("\n").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => all.includes(word));
}

/** Sorts "Lamp 9" before "lamp 10", and IPv4 addresses by their numbers. */
export const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
