/**
 * Parsers for the values in rule text. Each returns undefined for text that is not of its kind.
 * @module
 */
import ipaddr from "ipaddr.js";
import { type PortNames, portNumberOf } from "../bridge.ts";
import { FRAGMENT, LATER_FRAGMENT, PORT } from "../packet/key.ts";

/** A packet matches if it equals `value` in the bits that are set in `mask`. */
export interface Masked {
  readonly value: bigint;
  readonly mask: bigint;
}

const TCP_FLAGS = ["fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr", "ns"];
const FRAGMENT_KINDS = new Map([
  ["no", [0, FRAGMENT | LATER_FRAGMENT]],
  ["yes", [FRAGMENT, FRAGMENT]],
  ["first", [FRAGMENT, FRAGMENT | LATER_FRAGMENT]],
  ["later", [FRAGMENT | LATER_FRAGMENT, FRAGMENT | LATER_FRAGMENT]],
  ["not_later", [0, LATER_FRAGMENT]],
]);

/** By width. Each value of a tag needs several of these, and every BigInt is an allocation. */
const ONES: bigint[] = [];

export function ones(width: number): bigint {
  return ONES[width] ??= (1n << BigInt(width)) - 1n;
}

/** As in C: `0x` starts hexadecimal and `0` octal. */
export function parseInteger(text: string): bigint | undefined {
  if (/^0[0-7]+$/.test(text)) return BigInt(`0o${text}`);
  return /^(0|[1-9]\d*|0x[\da-f]+)$/i.test(text) ? BigInt(text) : undefined;
}

/** Besides Open vSwitch's form with colons, it reads those that Windows, Cisco and labels use. */
export function parseMac(text: string): bigint | undefined {
  if (/^[\da-f]{1,2}([:-])[\da-f]{1,2}(\1[\da-f]{1,2}){4}$/i.test(text)) {
    return BigInt(text.split(text.includes(":") ? ":" : "-").reduce(addHexByte, 0));
  }
  const isInWords = /^[\da-f]{4}([.-]?)[\da-f]{4}\1[\da-f]{4}$/i.test(text);
  return isInWords ? BigInt(`0x${text.replace(/[.-]/g, "")}`) : undefined;
}

/** As in ovs-ofctl, and unlike in `parseInteger`, a leading zero does not mean octal. */
export function parseIpv4(text: string): bigint | undefined {
  const parts = /^(\d+)\.(\d+)\.(\d+)\.(\d+)$/.exec(text);
  if (parts === null) return undefined;
  let address = 0;
  for (let i = 1; i < parts.length; i++) {
    const byte = Number(parts[i]);
    if (byte > 255) return undefined;
    address = 256 * address + byte;
  }
  return BigInt(address);
}

export function parseIpv6(text: string): bigint | undefined {
  const bare = text.replace(/^\[(.*)\]$/, "$1");
  // ipaddr.js rejects by throwing, which is too slow for a tag with thousands of bad values.
  if (!/^[\da-f:.]+$/i.test(bare) || !URL.canParse(`http://[${bare}]`)) return undefined;
  // ipaddr.js reads ::1.2.3.4 as ::ffff:1.2.3.4, which is a different address.
  if (/^::[^:]*\./.test(bare)) return parseIpv4(bare.slice(2));
  return ipaddr.IPv6.parse(bare).parts.reduce((sum, part) => sum << 16n | BigInt(part), 0n);
}

function addHexByte(sum: number, digits: string): number {
  return 256 * sum + parseInt(digits, 16);
}

export function parsePrefixLength(text: string, width: number): bigint | undefined {
  if (!/^\d{1,3}$/.test(text) || Number(text) > width) return undefined;
  return ones(width) ^ ones(width - Number(text));
}

/** Parses a decimal number, `LOCAL`, or the name of one of the bridge's ports. */
export function parsePort(text: string, portNames: PortNames): number | undefined {
  if (/^\d+$/.test(text)) {
    const port = Number(text);
    return port < PORT.firstReserved || port === PORT.local ? port : undefined;
  }
  if (text.toLowerCase() === "local") return PORT.local;
  return portNumberOf(portNames, text.replace(/^"(.*)"$/, "$1"));
}

export function parseFragmentKind(text: string): Masked | undefined {
  const kind = FRAGMENT_KINDS.get(text.toLowerCase());
  return kind && { value: BigInt(kind[0]), mask: BigInt(kind[1]) };
}

/**
 * `syn|ack` matches exactly those flags. `+syn-ack` matches SYN set and ACK clear, whatever the
 * other flags are.
 */
export function parseTcpFlags(text: string): Masked | undefined {
  const isExact = !/^[+-]/.test(text);
  let value = 0n;
  let mask = 0n;
  for (const item of isExact ? text.split("|") : text.split(/(?=[+-])/)) {
    const index = TCP_FLAGS.indexOf(isExact ? item : item.slice(1));
    if (index < 0 || mask >> BigInt(index) & 1n) return undefined;
    mask |= 1n << BigInt(index);
    if (item[0] !== "-") value |= 1n << BigInt(index);
  }
  return { value, mask: isExact ? ones(12) : mask };
}

/** Returns how many prefixes `coverRange` would return, without computing them. */
export function countPrefixes(first: bigint, last: bigint): number {
  // Prefixes grow up to the number in the range with the most trailing zeros, and shrink after it.
  const end = last + 1n;
  const lowBits = BigInt((first ^ end).toString(2).length - 1);
  const roundest = end >> lowBits << lowBits;
  return countOnes(roundest - first) + countOnes(end - roundest);
}

function countOnes(value: bigint): number {
  return value.toString(2).replaceAll("0", "").length;
}

/**
 * Returns the fewest prefixes that cover `first` to `last`: at most two for each bit of the field.
 */
export function coverRange(first: bigint, last: bigint, width: number): Masked[] {
  const prefixes: Masked[] = [];
  while (first <= last) {
    let size = first === 0n ? 1n << BigInt(width) : first & -first;
    while (first + size - 1n > last) size >>= 1n;
    prefixes.push({ value: first, mask: ones(width) ^ (size - 1n) });
    first += size;
  }
  return prefixes;
}
