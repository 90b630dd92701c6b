// A database with every kind of column and constraint. A column's name means one type throughout.

const scalar = (key, more = {}) => ({ type: { key }, ...more });
const optional = (key) => ({ type: { key, min: 0, max: 1 } });
const setOf = (key, min = 0, max = "unlimited") => ({ type: { key, min, max } });
const mapOf = (key, value, min = 0, max = "unlimited") => ({ type: { key, value, min, max } });
const strong = (refTable) => ({ type: "uuid", refTable });
const weak = (refTable) => ({ type: "uuid", refTable, refType: "weak" });

const SMALL = { type: "integer", minInteger: -20, maxInteger: 20 };
const HUGE = { type: "integer", minInteger: 2n ** 53n + 1n, maxInteger: 2n ** 63n - 2n };
const BRIEF = { type: "string", minLength: 1, maxLength: 2 };
const COLOUR = { type: "string", enum: ["set", ["red", "green", "", "__proto__"]] };
const PRIME = { type: "integer", enum: ["set", [2, 3, 5, 2n ** 61n - 1n]] };
const FRACTION = { type: "real", minReal: -0.5, maxReal: 2 };

export const MARKS = ["m0", "m1", "m2", "m3", "m4", "m5", "m6", "m7"];

const TABLES = {
  Plain: {
    isRoot: true,
    columns: {
      name: scalar("string"),
      integer: scalar("integer"),
      real: scalar("real"),
      flag: scalar("boolean"),
      id: scalar("uuid"),
      maybe_integer: optional("integer"),
      real_maybe: optional("real"),
      maybe_flag: optional("boolean"),
      maybe_text: optional("string"),
      fixed: scalar("integer", { mutable: false }),
      fleeting: scalar("string", { ephemeral: true }),
      constructor: scalar("string"),
    },
  },
  Many: {
    isRoot: true,
    columns: {
      integers: setOf("integer"),
      real_set: setOf("real"),
      flags: setOf("boolean"),
      texts: setOf("string"),
      ids: setOf("uuid"),
      few: setOf(SMALL, 1, 3),
      labels: mapOf("string", "string"),
      counts: mapOf("integer", "integer"),
      real_map: mapOf("boolean", "real"),
      by_id: mapOf("uuid", BRIEF),
      one_pair: mapOf("string", "integer", 1, 1),
      maybe_pair: mapOf("string", "integer", 0, 1),
      pairs: mapOf(COLOUR, SMALL, 1, 2),
      fleeting_set: { ...setOf("integer"), ephemeral: true },
      fixed_set: { ...setOf("string"), mutable: false },
    },
  },
  Bounded: {
    isRoot: true,
    maxRows: 4,
    columns: {
      small: scalar(SMALL),
      natural: scalar({ type: "integer", minInteger: 0, maxInteger: 100 }),
      huge: optional(HUGE),
      brief: scalar(BRIEF),
      colour: scalar(COLOUR),
      primes: setOf(PRIME),
      real_fraction: scalar(FRACTION),
    },
  },
  Indexed: {
    isRoot: true,
    indexes: [["name"], ["small", "maybe_flag"], ["labels", "integer"]],
    columns: {
      name: scalar("string"),
      small: scalar(SMALL),
      maybe_flag: optional("boolean"),
      labels: mapOf("string", "string"),
      integer: scalar("integer"),
    },
  },
  Owner: {
    isRoot: true,
    columns: {
      name: scalar("string"),
      parts: setOf(strong("Part")),
      by_name: mapOf("string", strong("Part")),
      leaf: optional(strong("Leaf")),
      boss: optional(strong("Owner")),
    },
  },
  Part: {
    columns: {
      small: scalar(SMALL),
      parts: setOf(strong("Part")),
      weights: mapOf(strong("Leaf"), "integer"),
    },
  },
  Leaf: { maxRows: 5, indexes: [["name"]], columns: { name: scalar("string") } },
  Watcher: {
    isRoot: true,
    columns: {
      owners: setOf(weak("Owner")),
      seen: mapOf("string", weak("Part")),
      ranks: mapOf(weak("Leaf"), SMALL),
      favourite: { ...optional(weak("Plain")), mutable: false },
    },
  },
  Tie: {
    isRoot: true,
    maxRows: 2,
    columns: { target: scalar(weak("Plain")), some: setOf(weak("Owner"), 1, 3) },
  },
  Peer: { isRoot: true, columns: { name: scalar("string"), peers: setOf(weak("Peer")) } },
  /** Written only by transactions that have waited. */
  Note: { isRoot: true, columns: { integer: scalar("integer") } },
  /** Stays empty. Monitoring some of its columns makes a monitor unlike every other. */
  Marker: { isRoot: true, columns: Object.fromEntries(MARKS.map((m) => [m, scalar("boolean")])) },
};

export const DATABASE = "Differential";
export const SCHEMA = { name: DATABASE, version: "1.0.0", tables: TABLES };

const baseOf = (json) => typeof json === "string" ? { type: json } : json;

/** By table, columns as `{name, key, value, min, max, mutable, ephemeral}`. */
export const COLUMNS = Object.fromEntries(
  Object.entries(TABLES).map(([table, { columns }]) => [
    table,
    Object.entries(columns).map(([name, { type, mutable = true, ephemeral = false }]) => ({
      name,
      key: baseOf(type.key),
      value: baseOf(type.value),
      min: type.min ?? 1,
      max: type.max === "unlimited" ? Infinity : type.max ?? 1,
      mutable,
      ephemeral,
    })),
  ]),
);

export function uuidColumn(table) {
  return { name: "_uuid", key: strong(table), min: 1, max: 1, mutable: false };
}

export function holds(column, type) {
  return column.key.type === type || column.value?.type === type;
}
