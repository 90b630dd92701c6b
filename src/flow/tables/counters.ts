/** One Worker's counters. Only it writes them, so they need no atomics; readers add them up. @module */
import { RULE_SLOTS } from "./layout.ts";

export const Counter = {
  packets: 0,
  cacheHits: 1,
  cacheMisses: 2,
  cacheEvictions: 3,
  /** Packets dropped because the rules send them nowhere. */
  noOutput: 4,
  /** Packets dropped because they exceeded a limit on loops or actions. */
  looped: 5,
  /** Frames that are shorter than an Ethernet header, or too long. */
  badLength: 6,
  /** Packets dropped because commits or locks kept interrupting their lookup. */
  busy: 7,
  receiveErrors: 8,
  /** Copies that were output to a port which the bridge does not have, or cannot use. */
  undelivered: 9,
  /** Frames in which a kernel bridge could not read all the headers that a rule might match. */
  unreadable: 10,
  /** Frames that the BPF program could not change or copy, for example for lack of memory. */
  sendErrors: 11,
  /** Frames that a device's access has dropped. */
  access: 12,
} as const;

/** A power of two that is larger than every `Counter`. */
export const COUNTER_COUNT = 16;

export const PortCounter = {
  receivedPackets: 0,
  receivedBytes: 1,
  sentPackets: 2,
  sentBytes: 3,
  sendErrors: 4,
} as const;

const RULES_START = COUNTER_COUNT;
const PORTS_START = RULES_START + 2 * RULE_SLOTS;
const PORT_COUNTERS = 5;

export function createCounters(ports: number): Float64Array {
  return new Float64Array(new SharedArrayBuffer(8 * portCountersAt(ports)));
}

/** The index of a rule's packet counter. Its byte counter follows. */
export function ruleCountersAt(slot: number): number {
  return RULES_START + 2 * slot;
}

/**
 * The index of a port's first counter. `index` is the port's position among the ports of all
 * bridges.
 */
export function portCountersAt(index: number): number {
  return PORTS_START + PORT_COUNTERS * index;
}

export function ruleTraffic(workers: readonly Float64Array[], slot: number) {
  const at = ruleCountersAt(slot);
  return { packets: sumCounter(workers, at), bytes: sumCounter(workers, at + 1) };
}

export function sumCounter(workers: readonly Float64Array[], index: number): number {
  return workers.reduce((sum, counters) => sum + counters[index], 0);
}
