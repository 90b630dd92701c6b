/** Packs a policy into the records of program/policy.h. @module */
import { UserError } from "../../../base/errors.ts";
import {
  type AccessPolicy,
  MAX_POLICY_CHANGES,
  MAX_POLICY_DEVICES,
  type Timeline,
} from "../gate_types.ts";
import * as L from "../layout.ts";
import { hashMac, highBits, macNumber } from "./macs.ts";
import { accessAt } from "./timeline.ts";

export interface Moment {
  /** In Unix seconds. */
  readonly now: number;
  /** The seconds by which the kernel's TAI clock is ahead. */
  readonly taiOffset: number;
}

const END_OF_TIME = 2 ** 32 - 1;
/** A table with this many places for each address nearly always fills at the first attempt. */
const PLACES_PER_MAC = 2.5;
const MAX_DISPLACEMENTS = 64;

/** Returns one half. Throws a UserError if the policy is past a limit. */
export function packPolicy(
  policy: AccessPolicy,
  routerMacs: readonly string[],
  { now, taiOffset }: Moment,
): Int32Array {
  if (policy.devices.size > MAX_POLICY_DEVICES) {
    throw new UserError(`at most ${MAX_POLICY_DEVICES} devices can have settings`);
  }
  const timelines = new Timelines(policy.others);
  const indexes = new Map<number, number>();
  for (const [mac, timeline] of policy.devices) {
    indexes.set(macNumber(mac), timelines.add(timeline));
  }
  for (const mac of routerMacs) indexes.set(macNumber(mac), L.ROUTER_TIMELINE);
  if (timelines.changeCount > MAX_POLICY_CHANGES) {
    throw new UserError(
      `the schedules have over ${MAX_POLICY_CHANGES} changes in all; let devices share a group's`,
    );
  }

  const placeBits = Math.max(4, Math.ceil(Math.log2(PLACES_PER_MAC * indexes.size)));
  const devicesAt = L.TIMELINES_AT + timelines.list.length * L.TIMELINE_BYTES;
  let changesAt = devicesAt + (8 << placeBits);
  const words = new Int32Array(changesAt / 4 + 2 * timelines.changeCount);
  const { seed, places } = placeMacs([...indexes.keys()], placeBits);
  words.set([devicesAt, seed, 32 - placeBits, clamp(policy.trustClockFrom), taiOffset]);
  places.forEach((mac, place) => {
    words[devicesAt / 4 + 2 * place] = mac;
    words[devicesAt / 4 + 2 * place + 1] = indexes.get(mac)! << 16 | highBits(mac);
  });
  timelines.list.forEach((timeline, index) => {
    const record = timeline ? recordOf(timeline, now, changesAt) : constantRecord("router");
    words.set(record, (L.TIMELINES_AT + index * L.TIMELINE_BYTES) / 4);
    for (const { at, access } of timeline?.changes ?? []) {
      words[changesAt / 4] = clamp(at);
      words[changesAt / 4 + 1] = L.AccessCode[access];
      changesAt += 8;
    }
  });
  return words;
}

/** Numbers timelines. Those that are equal get one number. */
class Timelines {
  /** The router's is undefined. */
  readonly list: (Timeline | undefined)[] = [];
  changeCount = 0;
  readonly #byIdentity = new Map<Timeline, number>();
  readonly #byValue = new Map<string, number>();

  constructor(others: Timeline) {
    this.add(others);
    this.list[L.ROUTER_TIMELINE] = undefined;
  }

  add(timeline: Timeline): number {
    let index = this.#byIdentity.get(timeline);
    if (index !== undefined) return index;
    const value = JSON.stringify(timeline);
    index = this.#byValue.get(value);
    if (index === undefined) {
      index = this.list.push(timeline) - 1;
      this.changeCount += timeline.changes.length;
      this.#byValue.set(value, index);
    }
    this.#byIdentity.set(timeline, index);
    return index;
  }
}

/** A `struct timeline`. */
function recordOf(timeline: Timeline, now: number, changesAt: number): number[] {
  const { first, changes, unsetClock, repeatsFrom = 0, repeatsBefore = false } = timeline;
  const { access, until } = accessAt(timeline, now);
  const from = changes.length === 0 ? 0 : now;
  const codes = L.AccessCode;
  const bytes = codes[access] | codes[first] << 8 | codes[unsetClock] << 16 | +repeatsBefore << 24;
  return [from, clamp(until) - from, bytes, clamp(repeatsFrom), changesAt, changes.length];
}

function constantRecord(access: keyof typeof L.AccessCode): number[] {
  return [0, END_OF_TIME, L.AccessCode[access] * 0x010101];
}

function clamp(seconds: number): number {
  return Math.min(Math.max(Math.ceil(seconds), 0), END_OF_TIME);
}

/**
 * Cuckoo hashing: each address gets one of its two places, so the program needs no loop to find it.
 * Returns the address in each place that has one.
 */
function placeMacs(macs: readonly number[], bits: number) {
  while (true) {
    const seed = Math.random() * 2 ** 32 | 0;
    const places = new Map<number, number>();
    if (macs.every((mac) => place(places, mac, seed, 32 - bits))) return { seed, places };
  }
}

/** Returns false if the displacements go round in a circle. */
function place(places: Map<number, number>, mac: number, seed: number, shift: number): boolean {
  let homeless: number | undefined = mac;
  for (let step = 0, vacated = -1; homeless !== undefined; step++) {
    if (step === MAX_DISPLACEMENTS) return false;
    const hash = hashMac(homeless, seed);
    const first = hash >>> shift;
    vacated = first === vacated ? Math.imul(hash, L.HASH_MULTIPLIER) >>> shift : first;
    const displaced = places.get(vacated);
    places.set(vacated, homeless);
    homeless = displaced;
  }
  return true;
}
