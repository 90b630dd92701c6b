// Generates monitor requests and changes to their conditions.
import { mangleJson } from "../../support/mangle.ts";
import { COLUMNS, DATABASE, MARKS, uuidColumn } from "./schema.ts";
import { TABLES } from "./transactions.ts";
import { aliasOf } from "./wire.ts";

const EVENTS = ["initial", "insert", "delete", "modify"];
const IDS = ["m", "__proto__", 7, null, ["monid", DATABASE], { a: 1 }, 2n ** 60n];
const LAST_IDS = ["00000000-0000-0000-0000-000000000000", aliasOf(5), aliasOf(5), "nonsense", 5];

export class Monitors {
  #unique = 0;
  #previous;

  constructor(random, transactions) {
    this.random = random;
    this.transactions = transactions;
  }

  someId() {
    return this.random.pick(IDS);
  }

  /** A request, and by table the columns that its conditions may name. */
  start() {
    const { random } = this;
    const method = random.pick(["monitor", "monitor_cond", "monitor_cond", "monitor_cond_since"]);
    const conditional = method !== "monitor";
    // Alike monitors share their updates in both servers, so repeat one often.
    const layout = this.#previous && random.chance(0.3) ? this.#previous : this.#layout();
    this.#previous = layout;
    // Steer: a condition on a column that is not shown crashes the oracle if a monitor is alike.
    const isUnique = conditional && random.chance(0.4);
    let requests = {};
    const testable = {};
    for (const [table, parts] of Object.entries(layout)) {
      const all = [uuidColumn(table), ...COLUMNS[table]], shown = parts[0].columns;
      testable[table] = isUnique
        ? all
        : COLUMNS[table].filter((c) => shown?.includes(c.name) ?? true);
      const where = conditional && parts.length === 1 && random.chance(0.8) &&
        { where: this.#where(table, testable[table]) };
      const first = { ...parts[0], ...where };
      requests[table] = parts.length === 1 && random.chance(0.5)
        ? first
        : [first, ...parts.slice(1)];
    }
    const mangled = random.chance(0.15);
    if (mangled) requests = mangleJson(requests, random);
    if ((isUnique || mangled) && requests?.constructor === Object) requests.Marker = this.#marker();
    const params = [DATABASE, this.someId(), requests];
    if (method === "monitor_cond_since") params.push(random.pick(LAST_IDS));
    return { method, params, testable: conditional && !mangled ? testable : undefined };
  }

  /** The last parameter of a `monitor_cond_change`. */
  changes(testable) {
    const { random } = this, tables = Object.keys(testable);
    // The oracle keeps the tables that it has changed when a later one fails, so one fails alone.
    if (random.chance(0.1)) {
      const [table] = tables;
      return random.pick([
        { Nope: [{ where: [] }] },
        { Marker: [{ where: [["nope", "==", 1]] }] },
        { [table]: { where: [] } },
        { [table]: [{ where: [["nope", "==", 1]] }] },
        { [table]: [{ where: [["_uuid", "like", 1]] }] },
        { [table]: [{ where: [], columns: [] }] },
        [],
      ]);
    }
    const change = (table) => ({ where: this.#where(table, testable[table]) });
    return Object.fromEntries(
      tables.filter(() => random.chance(0.7)).map((table) => [
        table,
        Array.from({ length: random.pick([0, 1, 1, 1, 1, 2]) }, () => change(table)),
      ]),
    );
  }

  #layout() {
    const { random } = this, layout = {};
    for (let count = 1 + random.below(4); count > 0; count--) {
      const table = random.pick([...TABLES, "Plain", "Many", "Note"]);
      const names = ["_uuid", "_version", ...COLUMNS[table].map(({ name }) => name)];
      const shares = names.map(() => random.below(3));
      const part = (share) => ({
        columns: names.filter((_, index) => shares[index] === share),
        ...this.#select(),
      });
      layout[table] = random.pick([[this.#select()], [part(0)], [part(0)], [part(0), part(1)]]);
    }
    return layout;
  }

  #select() {
    const { random } = this, events = EVENTS.filter(() => random.chance(0.5));
    if (random.chance(0.7)) return {};
    return { select: Object.fromEntries(events.map((event) => [event, random.chance(0.5)])) };
  }

  #where(table, columns) {
    const { random } = this, length = random.below(4);
    const clause = () =>
      columns.length > 0 ? this.transactions.clause(table, columns) : random.chance(0.5);
    const clauses = Array.from({ length }, clause);
    // Steer: the oracle overlooks a `true` that stands beside a `false`.
    return clauses.includes(true) ? clauses.filter((other) => other !== false) : clauses;
  }

  #marker() {
    this.#unique++;
    return { columns: MARKS.filter((_, bit) => this.#unique >> bit & 1) };
  }
}
