/** Decides which of the owner's firewall rules are about a device, as firewall4 reads them. @module */
import ipaddr from "ipaddr.js";
import { PROTOCOL_WORDS } from "../../openwrt/firewall.ts";
import { type UciSection, wordsOf } from "../../openwrt/uci.ts";

/** A device, with its addresses of one family. */
export interface Sender {
  readonly mac: string;
  readonly addresses: readonly string[];
  /** The interfaces of its LAN, such as `lan`. A rule may name one in place of its subnet. */
  readonly networks: readonly string[];
}

/** With one of these, a rule is for a part of a device's traffic only. */
const NARROWING_OPTIONS = ["dest_port", "src_port", "ipset", "mark", "dscp", "icmp_type"];
/** Prefixes that contain the whole Internet. */
const EVERYWHERE = /\/0$|^2000::\/3$/;

/** Whether a rule is for some of the sender's TCP. */
export function appliesTo(rule: UciSection, sender: Sender, family: 4 | 6): boolean {
  const { mac, addresses, networks } = sender;
  // A rule with addresses is loaded only for their families.
  const hasFamily = [rule.src_ip, rule.dest_ip]
    .every((option) => option === undefined || addressesIn(option, family).length > 0);
  const sources = addressesIn(rule.src_ip, family);
  const isSource = (address: string) =>
    admits(sources, (word) => familyOf(word) ? contains(word, address) : networks.includes(word));
  return hasFamily && (sources.length === 0 || addresses.some(isSource)) &&
    admits(entriesOf(rule.src_mac), (word) => word.toLowerCase() === mac) &&
    admits(entriesOf(rule.proto), (word) => PROTOCOL_WORDS.tcp.includes(word.toLowerCase()));
}

/** Whether a rule leaves out some ports or some of the Internet. */
export function isNarrow(rule: UciSection, family: 4 | 6): boolean {
  return NARROWING_OPTIONS.some((name) => name in rule) ||
    !admits(addressesIn(rule.dest_ip, family), (word) => EVERYWHERE.test(word));
}

/** An interface's name counts for both families. */
function addressesIn(option: UciSection[string], family: 4 | 6): string[] {
  return entriesOf(option).filter((it) => (familyOf(it.replace(/^!/, "")) ?? family) === family);
}

/** An inverted entry starts with `!`, and a space may follow that. */
function entriesOf(option: UciSection[string]): string[] {
  return wordsOf(option).join(" ").match(/(! ?)?\S+/g)?.map((it) => it.replace(" ", "")) ?? [];
}

/** A value must match no inverted entry, and one of the others if there are any. */
function admits(entries: readonly string[], matches: (word: string) => boolean): boolean {
  const plain = entries.filter((it) => !it.startsWith("!"));
  return (plain.length === 0 || plain.some(matches)) &&
    !entries.some((it) => it.startsWith("!") && matches(it.slice(1)));
}

/** Returns undefined for an interface's name. */
function familyOf(word: string): 4 | 6 | undefined {
  if (word.includes(":")) return 6;
  return /^\d+\./.test(word) ? 4 : undefined;
}

/** `word` is an address, `FIRST-LAST`, or `ADDRESS/MASK` with a mask or a length. */
function contains(word: string, address: string): boolean {
  const own = numberOf(address);
  const [base, mask] = word.split("/");
  const ends = base.split("-");
  if (!ends.every((it) => ipaddr.isValid(it))) return false;
  const [first, last = first] = ends.map(numberOf);
  if (mask === undefined) return own >= first && own <= last;
  const bits = maskOf(mask, familyOf(address) === 6 ? 128 : 32);
  return bits !== undefined && ((own ^ first) & bits) === 0n;
}

/** A negative length leaves out that many bits at the start, as for a prefix that may change. */
function maskOf(text: string, width: number): bigint | undefined {
  if (!/^-?\d{1,3}$/.test(text)) return ipaddr.isValid(text) ? numberOf(text) : undefined;
  const hostBits = (1n << BigInt(width - Math.abs(Number(text)))) - 1n;
  return text.startsWith("-") ? hostBits : ~hostBits;
}

function numberOf(address: string): bigint {
  return ipaddr.parse(address).toByteArray().reduce((sum, byte) => sum << 8n | BigInt(byte), 0n);
}
