/** Small helpers for the page's text. @module */

/** A plain word at the start. An address, a column or a program's name must stay as it is. */
const FIRST_WORD = /^(?!ovsagent|netifd|ubusd|dnsmasq|procd|rpcd)[a-z]+(?=[ ,])/;

/** Returns one of the agent's messages as a sentence. */
export function sentence(message: string): string {
  const text = message.replace(FIRST_WORD, (word) => word[0].toUpperCase() + word.slice(1));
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
