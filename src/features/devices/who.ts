/**
 * Finds the device or the group that a command's WHO means. A device chooses its own host name, so
 * a host name counts only if WHO can be nothing else.
 * @module
 */
import { isDeviceMac, normalMac } from "../../base/mac.ts";
import { didYouMean, printable } from "../../base/text.ts";
import { badArgument } from "../../manager/command.ts";

/** A device that has been seen, or that has a row. */
export interface Candidate {
  readonly mac: string;
  /** The name in its row, or "". */
  readonly givenName: string;
  readonly hostname: string;
  readonly ipv4: readonly string[];
  readonly ipv6: readonly string[];
  readonly online: boolean;
}

export type Target =
  | { readonly kind: "device"; readonly mac: string }
  | { readonly kind: "group"; readonly name: string };

const MAX_CANDIDATES_SHOWN = 8;

/**
 * Throws a CommandError unless `who` means exactly one thing. A MAC address and a group are
 * accepted even if they are unknown, since both can be set up in advance. `groups` are only for the hint.
 */
export function resolveWho(
  who: string,
  devices: readonly Candidate[],
  groups: readonly string[] = [],
): Target {
  const text = who.trim();
  const literal = readLiteral(text);
  if (literal !== undefined) return literal;
  const address = normalAddress(text);
  const found = address === undefined ? withName(text, devices) : withAddress(address, devices);
  if (found.length === 1) return { kind: "device", mac: found[0].mac };
  if (found.length > 1) throw badArgument("who", printable(ambiguity(text, found)));
  if (address !== undefined) throw badArgument("who", `no device has the address ${address}`);
  const names = devices.map(({ givenName, hostname }) => givenName || hostname).filter(Boolean);
  const hint = didYouMean(text, [...names, ...groups.map((name) => `@${name}`)]) ||
    "; give a name, a MAC or IP address, or @GROUP";
  throw badArgument("who", printable(`no device is named "${text.slice(0, 64)}"${hint}`));
}

/**
 * Returns what `resolveWho` would, where that does not depend on what the LAN shows. `rows` are by MAC
 * address. It spares a pause the wait for a scan.
 */
export function resolveByRows(
  who: string,
  rows: ReadonlyMap<string, { readonly name?: string }>,
): Target | undefined {
  const text = who.trim();
  if (!readsAsName(text) || text === "") return readLiteral(text);
  const named: string[] = [];
  rows.forEach(({ name }, mac) => name === text && named.push(mac));
  return named.length === 1 ? { kind: "device", mac: named[0] } : undefined;
}

/** Returns undefined unless `text` is a group or a MAC address. */
function readLiteral(text: string): Target | undefined {
  if (text === "@") throw badArgument("who", "a group's name must follow the @");
  if (text.startsWith("@")) return { kind: "group", name: text.slice(1).trim() };
  const mac = normalMac(text);
  if (mac === undefined) return undefined;
  if (!isDeviceMac(mac)) throw badArgument("who", `${mac} is not the address of one device`);
  return { kind: "device", mac };
}

/** Whether WHO would read `text` as a name, and not as an address or a group. */
export function readsAsName(text: string): boolean {
  return !text.trim().startsWith("@") && (normalMac(text) ?? normalAddress(text)) === undefined;
}

/** Names that differ only in case, or in the apostrophe that a phone's keyboard chose, are the same. */
export function foldName(name: string): string {
  return name.trim().normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'");
}

function withName(name: string, devices: readonly Candidate[]): Candidate[] {
  const folded = foldName(name);
  if (folded === "") return [];
  const given = devices.filter(({ givenName }) => foldName(givenName) === folded);
  if (given.length === 0) return devices.filter(({ hostname }) => foldName(hostname) === folded);
  const exact = given.filter(({ givenName }) => givenName === name);
  return exact.length > 0 ? exact : given;
}

/** A device that has left may still be listed with an address that another one has now. */
function withAddress(address: string, devices: readonly Candidate[]): Candidate[] {
  const found = devices.filter(({ ipv4, ipv6 }) => [...ipv4, ...ipv6].includes(address));
  return found.some(({ online }) => online) ? found.filter(({ online }) => online) : found;
}

function normalAddress(text: string): string | undefined {
  if (/^\d{1,3}(\.\d{1,3}){3}$/.test(text)) return text.split(".").map(Number).join(".");
  const url = `http://[${text.replace(/%.*/s, "")}]`;
  // The URL parser writes an IPv6 host in its shortest form.
  return /^[\da-f:.]+(%.*)?$/i.test(text) && URL.canParse(url)
    ? new URL(url).hostname.slice(1, -1)
    : undefined;
}

function ambiguity(who: string, found: readonly Candidate[]): string {
  const shown = found.slice(0, MAX_CANDIDATES_SHOWN).map(({ mac, givenName, ipv4, online }) => {
    const facts = [givenName, ipv4[0], online ? "online" : "offline"].filter(Boolean);
    return `${mac} (${facts.join(", ")})`;
  });
  const more = found.length > shown.length ? `, and ${found.length - shown.length} more` : "";
  return `"${who}" could be ${found.length} devices: ${shown.join(", ")}${more}; use a MAC address`;
}
