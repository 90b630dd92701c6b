// Counts what the servers really did, so that a generator which has gone blunt fails the test.

const prefixed = (prefix, names) => names.map((name) => `${prefix} ${name}`);

const REQUIRED = [
  ...prefixed("op", ["insert", "select", "update", "mutate", "delete"]),
  ...prefixed("op", ["wait", "commit", "comment", "assert"]),
  ...prefixed("matched by", ["==", "!=", "<", "<=", ">", ">=", "includes", "excludes"]),
  ...prefixed("mutated by", ["+=", "-=", "*=", "/=", "%=", "insert", "delete"]),
  ...prefixed("operation error", ["aborted", "constraint violation", "domain error", "not owner"]),
  ...prefixed("operation error", ["duplicate uuid", "duplicate uuid-name", "ovsdb error"]),
  ...prefixed("operation error", ["range error", "syntax error", "timed out", "not allowed"]),
  ...prefixed("operation error", ["unknown column", "unknown function", "unknown mutator"]),
  ...prefixed("commit error", ["constraint violation", "referential integrity violation"]),
  ...prefixed("request error", ["canceled", "syntax error", "unknown database"]),
  ...prefixed("request error", ["unknown method", "unknown monitor"]),
  ...prefixed("request", ["monitor", "monitor_cond", "monitor_cond_since", "monitor_cond_change"]),
  ...prefixed("request", ["monitor_cancel", "lock", "steal", "unlock"]),
  ...prefixed("heard", ["update", "update2", "update3", "locked", "stolen"]),
  ...prefixed("row", ["new", "old", "insert", "modify", "delete"]),
  "row collected",
  "weak reference dropped",
  "wait woken",
  "rows moved by a condition change",
  "lock passed on by a lost connection",
];

export class Coverage {
  counts = new Map();

  missing() {
    return REQUIRED.filter((name) => !this.counts.has(name));
  }

  note(method, params, { id, reply, heard }) {
    if (reply && !reply.error) this.#count(`request ${method}`);
    if (method === "transact" && reply?.result) this.#transaction(params.slice(1), reply, heard[0]);
    for (const message of heard.flat()) {
      if (message.error) this.#count(`request error ${message.error}`);
      if (message.result && message.id !== id) this.#count("wait woken");
      if (message.method) this.#count(`heard ${message.method}`);
      if (message.rows && method === "monitor_cond_change") {
        this.#count("rows moved by a condition change");
      }
      if (message.method === "locked" && method === "reconnect") {
        this.#count("lock passed on by a lost connection");
      }
      for (const { update } of message.rows ?? []) this.#count(`row ${Object.keys(update)[0]}`);
    }
  }

  #transaction(operations, { result }, updates) {
    result.forEach((outcome, index) => {
      if (outcome === null) return;
      if (outcome.error) {
        return this.#count(
          `${index < operations.length ? "operation" : "commit"} error ${outcome.error}`,
        );
      }
      const { op, where = [], mutations = [] } = operations[index];
      this.#count(`op ${op}`);
      if (!(outcome.count > 0 || outcome.rows?.length > 0)) return;
      for (const clause of where) this.#count(`matched by ${clause[1] ?? clause}`);
      for (const [, mutator] of mutations) this.#count(`mutated by ${mutator}`);
    });
    for (const { table, update } of updates.flatMap(({ rows }) => rows ?? [])) {
      if (operations.some((operation) => operation?.table === table) || !update.old) continue;
      this.#count(update.new ? "weak reference dropped" : "row collected");
    }
  }

  #count(name) {
    this.counts.set(name, (this.counts.get(name) ?? 0) + 1);
  }
}
