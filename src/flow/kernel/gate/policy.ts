/** Packs a policy into the records of program/policy.h. @module */
import { UserError } from "../../../base/errors.ts";
import {
  type AccessPolicy,
  MAX_POLICY_CHANGES,
  MAX_POLICY_DEVICES,
  type Timeline,
} from "../gate_types.ts";
import * as L from "../layout.ts";
import { DeviceTable } from "./device_table.ts";
import { accessAt } from "./timeline.ts";

export interface Moment {
  /** In Unix seconds. */
  readonly now: number;
  /** The seconds by which the kernel's TAI clock is ahead. */
  readonly taiOffset: number;
}

const END_OF_TIME = 2 ** 32 - 1;
/** The place of `changes_at` in a `struct timeline`. */
const CHANGES_AT_WORD = 4;
const ROUTER_RECORD = [0, END_OF_TIME, L.AccessCode.router * 0x010101];

interface Packed {
  /** A `struct timeline`, whose `current` is right from `from` to just before `until`. */
  readonly record: Int32Array;
  readonly from: number;
  readonly until: number;
  readonly changes: Int32Array;
}

/** Packing delays every pause, so this reuses what it has made for the policies before. */
export class PolicyPacker {
  readonly #table = new DeviceTable();
  readonly #packed = new WeakMap<Timeline, Packed>();

  /** Returns one half. Throws a UserError if the policy is past a limit. */
  pack(
    policy: AccessPolicy,
    routerMacs: readonly string[],
    { now, taiOffset }: Moment,
  ): Int32Array {
    const { devices, others } = policy;
    if (devices.size > MAX_POLICY_DEVICES) {
      throw new UserError(`at most ${MAX_POLICY_DEVICES} devices can have settings`);
    }
    const indexes = new Map([[others, L.OTHERS_TIMELINE]]);
    let changeCount = others.changes.length;
    new Set(devices.values()).forEach((timeline) => {
      if (timeline === others) return;
      indexes.set(timeline, L.ROUTER_TIMELINE + indexes.size);
      changeCount += timeline.changes.length;
    });
    if (changeCount > MAX_POLICY_CHANGES) {
      throw new UserError(
        `the schedules have over ${MAX_POLICY_CHANGES} changes in all; let devices share a group's`,
      );
    }

    const table = this.#table;
    const routers = new Set(routerMacs);
    table.update(new Set([...devices.keys(), ...routers]));
    const devicesAt = recordAt(indexes.size + 1);
    let changesAt = devicesAt + (8 << table.bits);
    const words = new Int32Array(changesAt / 4 + 2 * changeCount);
    words.set([devicesAt, table.seed, 32 - table.bits, clamp(policy.trustClockFrom), taiOffset]);
    table.places.forEach(({ text, mac, high }, place) => {
      const index = routers.has(text) ? L.ROUTER_TIMELINE : indexes.get(devices.get(text)!)!;
      words[devicesAt / 4 + 2 * place] = mac;
      words[devicesAt / 4 + 2 * place + 1] = index << 16 | high;
    });
    words.set(ROUTER_RECORD, recordAt(L.ROUTER_TIMELINE) / 4);
    indexes.forEach((index, timeline) => {
      const { record, changes } = this.#packedAt(timeline, now);
      record[CHANGES_AT_WORD] = changesAt;
      words.set(record, recordAt(index) / 4);
      words.set(changes, changesAt / 4);
      changesAt += changes.byteLength;
    });
    return words;
  }

  #packedAt(timeline: Timeline, now: number): Packed {
    let packed = this.#packed.get(timeline);
    if (packed === undefined || now < packed.from || now >= packed.until) {
      packed = packTimeline(timeline, now);
      this.#packed.set(timeline, packed);
    }
    return packed;
  }
}

function recordAt(index: number): number {
  return L.TIMELINES_AT + index * L.TIMELINE_BYTES;
}

function packTimeline(timeline: Timeline, now: number): Packed {
  const { first, changes, unsetClock, repeatsFrom = 0, repeatsBefore = false } = timeline;
  const { access, until } = accessAt(timeline, now);
  const from = changes.length === 0 ? 0 : now;
  const codes = L.AccessCode;
  const bytes = codes[access] | codes[first] << 8 | codes[unsetClock] << 16 | +repeatsBefore << 24;
  return {
    record: Int32Array.of(from, clamp(until) - from, bytes, clamp(repeatsFrom), 0, changes.length),
    from,
    until,
    changes: new Int32Array(changes.flatMap(({ at, access }) => [clamp(at), codes[access]])),
  };
}

function clamp(seconds: number): number {
  return Math.min(Math.max(Math.ceil(seconds), 0), END_OF_TIME);
}
