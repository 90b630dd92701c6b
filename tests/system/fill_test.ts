// Fills every table of the built-in schema with rows of seeded shapes until they are refused, under
// the default heap cap. The agent must stay up, restart, and reboot with every persistent row.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { OvsdbClient, TransactionError } from "../../src/client/client.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { insert } from "../psm/support.ts";
import { startAgent, tempFolder } from "../support/processes.ts";
import { Random, rounds, SEED } from "../support/random.ts";

const DB = "Open_vSwitch";
const CONFIG = { bridges: { br0: { ports: [] } }, workers: 1 };
const TABLES = [...parseSchema(BUILTIN_SCHEMA).tables.values()];
const BATCH = { rows: 1000, bytes: 400_000 };

/** Rows of one table that are alike in size, alphabet, and how many tags they name. */
class Shape {
  #serial = 0;

  constructor(random, table) {
    this.random = random;
    this.table = table;
    this.elements = random.pick([0, 1, 8, 128, 1024, 10_000]);
    this.length = random.pick([1, 8, 64, 5000]);
    this.letter = random.pick(["x", "x", "é", "\u4e2d", "\n"]);
    this.names = random.pick([1, 50, 100_000]);
    this.persists = random.chance(0.8);
  }

  row() {
    const columns = this.table.columns.filter(({ type }) => type.key.kind !== "uuid");
    return Object.fromEntries(columns.map((column) => [column.name, this.#datum(column)]));
  }

  #datum({ name, type }) {
    const most = Math.min(type.max, this.elements, Math.floor(BATCH.bytes / this.length));
    const count = type.max === 1 ? 1 : most;
    const keys = [...new Set(Array.from({ length: count }, () => this.#atom(name, type.key)))];
    if (type.value === undefined) return ["set", keys];
    return ["map", keys.map((key) => [key, this.#atom(name, type.value)])];
  }

  #atom(column, { kind }) {
    const { random } = this, serial = this.#serial++;
    if (column === "os_persist") return this.persists;
    if (kind === "boolean") return random.chance(0.5);
    if (kind !== "string") return column === "table" ? 0 : random.below(1000);
    const tag = () => `t${random.below(this.names)}`;
    const address = `10.${serial >> 16 & 255}.${serial >> 8 & 255}.${serial & 255}`;
    if (column === "name" || column === "tags") return tag();
    if (column === "rule") {
      return random.pick([`ip,nw_src=\${${tag()}},nw_dst=$[${tag()}]`, `ip,nw_src=${address}`]);
    }
    if (/values$|_value$/.test(column) && this.letter === "x") return address;
    const fixed = { bridge: "br0", action: "drop", type: "dhcp", status: "error" }[column];
    const { key } = BUILTIN_SCHEMA.tables[this.table.name].columns[column].type;
    const length = Math.min(this.length, (key?.maxLength ?? Infinity) / 3 - 8);
    return fixed ?? `${serial}${this.letter.repeat(Math.max(0, length))}`;
  }

  batch(limit) {
    const operations = [];
    for (let bytes = 0; bytes < BATCH.bytes && operations.length < limit;) {
      operations.push(insert(this.table.name, this.row()));
      bytes += JSON.stringify(operations.at(-1)).length;
    }
    return operations;
  }
}

/** Each shape's batches shrink when refused, so that the last bytes are filled too. */
async function fill(client, random) {
  const tables = TABLES.filter(({ isRoot, maxRows }) => isRoot && maxRows === Infinity);
  const favourite = random.pick(tables.filter((table) => table.columnsByName.has("os_persist")));
  const limits = new Map(tables.map((table) => [new Shape(random, table), BATCH.rows]));
  const refusals = new Set();
  while (limits.size > 0) {
    for (const [shape, limit] of limits) {
      const operations = shape.batch(shape.table === favourite ? limit : Math.ceil(limit / 20));
      try {
        await client.transact(DB, operations);
      } catch (error) {
        if (!(error instanceof TransactionError)) throw error;
        const isLimit = error.tag === "resources exhausted";
        assert(isLimit || shape.table.name.startsWith("RBAC"), `${shape.table.name}: ${error}`);
        refusals.add(error.tag);
        if (operations.length === 1 || !isLimit) limits.delete(shape);
        else limits.set(shape, Math.ceil(operations.length / 4));
      }
    }
  }
  assert(refusals.has("resources exhausted"));
}

async function statusOf(agent) {
  const { stdout, stderr } = await agent.cli("status", "--json");
  assert(agent.running && stdout !== "", stderr + agent.stderr.slice(-2000));
  const status = JSON.parse(stdout);
  const faults = status.problemKinds.filter((kind) => /restore|persist|bug/.test(kind));
  assert.deepEqual(faults, [], status.problems.join("\n"));
  return status;
}

for (let round = 0; round < rounds(1); round++) {
  const seed = SEED * 1000 + round;
  Deno.test(`a database filled with seed ${seed} restarts and reboots whole`, async () => {
    using folder = tempFolder();
    await using agent = await startAgent(folder.path, CONFIG);
    using client = await OvsdbClient.connect(agent.socket);
    await fill(client, new Random(seed));
    const { persistence, database } = await statusOf(agent);
    await agent.stop("SIGKILL");

    await using restarted = await startAgent(folder.path, CONFIG);
    assert.deepEqual((await statusOf(restarted)).database.rowsByTable, database.rowsByTable);
    await restarted.stop("SIGKILL");

    Deno.removeSync(`${folder.path}/run`, { recursive: true });
    await using rebooted = await startAgent(folder.path, CONFIG);
    const after = (await statusOf(rebooted)).persistence;
    assert.deepEqual([after.rows, after.bytesWritten], [persistence.rows, 0]);
  });
}
