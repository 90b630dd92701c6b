/** Persistent rules and tags that are within every limit on rows, and as costly as they can be. @module */
import type { JsonObject } from "../../../src/json/json.ts";

export interface Case {
  readonly name: string;
  /** Sent one by one, until the agent refuses one for want of room. */
  fill(): Iterable<JsonObject[]>;
  /** The transaction that is timed once the rows are in. */
  readonly change: JsonObject[];
}

/** The most values that one tag row holds in a column. */
const ROW_VALUES = 255;

function count<T>(length: number, make: (index: number) => T): T[] {
  return Array.from({ length }, (_, index) => make(index));
}

/** Inserts of `total` rows, in transactions that are well within the limits on a request. */
function* batches(total: number, size: number, make: (index: number) => JsonObject) {
  for (let first = 0; first < total; first += size) {
    yield count(Math.min(size, total - first), (index) => make(first + index));
  }
}

function insert(table: string, row: JsonObject): JsonObject {
  return { op: "insert", table: `Openflow_${table}`, row: { ...row, os_persist: true } };
}

export function rule(token: string, priority: number, match: string): JsonObject {
  return insert("Config", { bridge: "br0", token, priority, rule: match, action: "drop" });
}

export function tag(name: string, values: string[]): JsonObject[] {
  return count(Math.ceil(values.length / ROW_VALUES), (index) => {
    const part = values.slice(index * ROW_VALUES, (index + 1) * ROW_VALUES);
    return insert("Tag", { name, device_value: ["set", part] });
  });
}

function group(name: string, members: string[]): JsonObject {
  return insert("Tag_Group", { name, tags: ["set", members] });
}

function address(index: number): string {
  return `10.${index >> 16}.${index >> 8 & 255}.${index & 255}`;
}

function mac(index: number): string {
  return `02:00:00:00:${(index >> 8).toString(16)}:${(index & 255).toString(16)}`;
}

function fiveTags(suffix: string | number): string {
  const fields = ["dl_src", "dl_dst", "nw_src", "nw_dst", "tp_dst"];
  return `tcp,${fields.map((field) => `${field}=\${${field}${suffix}}`)}`;
}

function fiveTagRows(suffix: string | number, values: number): JsonObject[] {
  const makers = { dl_src: mac, dl_dst: mac, nw_src: address, nw_dst: address, tp_dst: String };
  return Object.entries(makers).flatMap(([name, make]) => tag(name + suffix, count(values, make)));
}

function updateRules(row: JsonObject): JsonObject[] {
  return [{ op: "update", table: "Openflow_Config", where: [["priority", "<", 200]], row }];
}

export const CASES: readonly Case[] = [
  {
    name: "groups of 128 tags, until the database is full",
    *fill() {
      yield [rule("r", 1, "ip,nw_dst=$[g0]")];
      yield* batches(Infinity, 50, (n) => group(`g${n}`, count(128, (i) => `t${n}.${i}`)));
    },
    change: [{ op: "update", table: "Openflow_Tag_Group", where: [], row: { name: "g0" } }],
  },
  {
    name: "1,000 groups of one name that list a tag of 10,000",
    *fill() {
      yield tag("big", count(10_000, address));
      yield count(1000, () => group("g", ["big"]));
      yield [rule("r", 1, "ip,nw_dst=$[g]")];
    },
    change: tag("big", [address(10_000)]),
  },
  {
    name: "500 rules that each multiply five large tags",
    *fill() {
      yield fiveTagRows("", 5000);
      yield count(500, (n) => rule(`r${n}`, 1, `in_port=${n},${fiveTags("")}`));
    },
    change: tag("dl_src", [mac(5000)]),
  },
  {
    name: "16,000 rules with five tags each",
    *fill() {
      yield fiveTagRows("", 1);
      yield* batches(16_000, 2000, (n) => rule(`r${n}`, 1, fiveTags(n % 2 === 0 ? "" : n)));
    },
    change: updateRules({ action: "normal" }),
  },
  {
    name: "a tag of 2,500 that 1,000 rules use",
    *fill() {
      yield tag("ads", count(2500, address));
      yield count(1000, (n) => rule(`r${n}`, n % 100, `tcp,tp_dst=${n},nw_dst=\${ads}`));
    },
    change: tag("ads", [address(2500)]),
  },
  {
    name: "2,000 rules that each read 10,000 values their own way",
    *fill() {
      yield tag("big", count(10_000, address));
      yield count(2000, (n) => rule(`r${n}`, 1, `ip,nw_dst=\${big}/255.255.${n >> 8}.${n & 255}`));
    },
    change: tag("big", [address(10_000)]),
  },
  {
    name: "rules that skip tag values, until the database is full",
    *fill() {
      yield tag("bad", ["10.0.0.1", ...count(7, (n) => `ноутбук ${n}`)]);
      yield* batches(Infinity, 2000, (n) => rule(`r${n}`, 1, `tcp,tp_dst=${n},nw_dst=\${bad}`));
    },
    change: updateRules({ table: 1 }),
  },
  {
    name: "rules of IPv6 ranges, until the database is full",
    *fill() {
      const match = (n: number) => `ipv6,ipv6_dst=$<::${(n + 1).toString(16)}-ffff::1>`;
      yield* batches(Infinity, 2000, (n) => rule(`r${n}`, 1, match(n)));
    },
    change: updateRules({ table: 1 }),
  },
];
