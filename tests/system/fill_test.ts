// Fills every table of the built-in schema with rows of seeded shapes until they are refused, under
// the default heap cap. Full, the agent must answer bad text and every command. It must stay up,
// restart, and reboot with every persistent row.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { FEATURES } from "../../src/agent/features.ts";
import { concat } from "../../src/base/bytes.ts";
import { encodeUtf8 } from "../../src/base/text.ts";
import { OvsdbClient, TransactionError } from "../../src/client/client.ts";
import { Connection, openSocket } from "../../src/client/connection.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { insert } from "../psm/support.ts";
import { startAgent, tempFolder, until } from "../support/processes.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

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
    if (key?.enum !== undefined) return fixed ?? random.pick(key.enum[1]);
    const length = Math.min(this.length, (key?.maxLength ?? Infinity) / 3 - 8);
    return fixed ??
      `${serial}${this.letter.repeat(Math.max(0, length))}`.padEnd(key?.minLength ?? 0, "x");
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

/** Grows one row's map until that is refused. */
async function widen(client, random) {
  const value = random.pick(["", "v", "é"]), table = "WAN_Config";
  await client.transact(DB, [insert(table, { type: "dhcp", os_persist: random.chance(0.8) })]);
  await assert.rejects(async () => {
    for (let key = 0;;) {
      const pairs = Array.from({ length: 50_000 }, () => [(key++).toString(36), value]);
      const mutations = [["other_config", "insert", ["map", pairs]]];
      await client.transact(DB, [{ op: "mutate", table, where: [], mutations }]);
    }
  }, /resources exhausted/);
}

/** Each shape's batches shrink when refused, so that the last bytes are filled too. */
async function fill(client, random, kind) {
  const tables = TABLES.filter(({ isRoot, maxRows }) => isRoot && maxRows === Infinity);
  let favourite = random.pick(tables.filter((table) => table.columnsByName.has("os_persist")));
  let shapes = tables.map((table) => new Shape(random, table));
  if (kind === "wide rows") await widen(client, random);
  if (kind === "small rules") {
    favourite = tables.find(({ name }) => name === "Openflow_Config");
    shapes = [Object.assign(new Shape(random, favourite), { length: 1, persists: true })];
  }
  const limits = new Map(shapes.map((shape) => [shape, BATCH.rows]));
  const refusals = new Set();
  while (limits.size > 0) {
    for (const [shape, limit] of limits) {
      const operations = shape.batch(shape.table === favourite ? limit : Math.ceil(limit / 20));
      try {
        await client.transact(DB, operations);
      } catch (error) {
        if (!(error instanceof TransactionError)) throw error;
        const isLimit = error.tag === "resources exhausted";
        // A tag or a group that grows can also take a rule past the rules' own limits.
        const isRuleLimit = /out of force: .* the limit of/.test(error.message);
        assert(
          isLimit || isRuleLimit || shape.table.name.startsWith("RBAC"),
          `${shape.table.name}: ${error}`,
        );
        refusals.add(error.tag);
        if (operations.length === 1 || !isLimit) limits.delete(shape);
        else limits.set(shape, Math.ceil(operations.length / 4));
      }
    }
  }
  assert(refusals.has("resources exhausted"));
}

/** Sends requests of nearly `limits.messageBytes` that are not UTF-8, or that are all escapes. */
async function sendBadText(agent, random) {
  const units = [[0xe9], [0x61, 0xe9], [0xef, 0xbf, 0xbd, 0xe9], [0xe9, 0x5c, 0x6e], [0xf0, 0x9f]];
  const operation = (members) => `{"id":1,"method":"transact","params":["${DB}",{${members}}]}`;
  const requests = [
    operation('"op":"insert","table":"WAN_Config","row":{"other_config":["map",[["k","@"]]]}'),
    operation('"op":"select","table":"@","where":[]'),
    '{"id":1,"method":"echo","params":["@"]}',
    '{"id":"@","method":"list_dbs","params":[]}',
    '{"id":1,"method":"ovsagent","params":["trace",{"bridge":"br0","packet":"@"}]}',
  ];
  const first = random.below(units.length);
  using socket = await Deno.connect({ transport: "unix", path: agent.socket });
  const chunk = new Uint8Array(2 ** 16);
  for (const [index, request] of requests.entries()) {
    const unit = units[(first + index) % units.length];
    const text = new Uint8Array(4_000_008).map((_, i) => unit[i % unit.length]);
    const [opening, closing] = request.split("@").map(encodeUtf8);
    let unsent = concat([opening, text, closing]);
    while (unsent.length > 0) unsent = unsent.subarray(await socket.write(unsent));
    let reply = "";
    while (!/("error":null\}|"result":null,"error":.*\})$/.test(reply)) {
      const count = await socket.read(chunk);
      assert(count !== null, `no answer to ${request}: ${agent.stderr.slice(-2000)}`);
      reply = reply.slice(-500) + new TextDecoder().decode(chunk.subarray(0, count));
    }
    if (index === 0) assert.match(reply, /not a valid UTF-8 string/);
  }
}

/** A command may be refused, as for a missing argument or a large reply, but it must answer. */
async function runEveryCommand(agent, ubusd) {
  using connection = new Connection(await openSocket(agent.socket), agent.socket);
  await until("the object", () => ubusd.objects.includes("ovsagent"));
  const known = { bridge: "br0", packet: "ip,nw_src=10.0.0.1" };
  for (const { name, access, args, isInternal } of FEATURES.flatMap((it) => it.commands ?? [])) {
    if (isInternal) continue;
    const given = Object.fromEntries(Object.entries(known).filter(([key]) => key in args));
    if (access === "read") await connection.call("ovsagent", [name, given]).catch(() => {});
    await ubusd.call("ovsagent", name, given).catch(() => {});
    assert(agent.running, `${name}: ${agent.stderr.slice(-2000)}`);
  }
  const saved = `${agent.configPath}.export`;
  const commandLines = [
    ["flow", "dump"],
    ["flow", "stats"],
    ["psm", "list"],
    ["psm", "export", saved],
    ["psm", "import", saved],
    ["serve", "--check"],
  ];
  for (const words of commandLines) {
    const { code, stderr } = await agent.cli(...words);
    assert.equal(
      code,
      0,
      `${words.join(" ")}: ${stderr.slice(0, 2000)}${agent.stderr.slice(-2000)}`,
    );
  }
}

async function statusOf(agent) {
  const { stdout, stderr } = await agent.cli("status", "--json");
  assert(agent.running && stdout !== "", stderr + agent.stderr.slice(-2000));
  const status = JSON.parse(stdout);
  const faults = status.problemKinds.filter((kind) => /restore|persist|bug/.test(kind));
  assert.deepEqual(faults, [], status.problems.join("\n"));
  return status;
}

const KINDS = ["any rows", "wide rows", "small rules"];
for (let round = 0; round < rounds(KINDS.length); round++) {
  const seed = SEED * 1000 + round, kind = KINDS[round % KINDS.length];
  Deno.test(`full of ${kind} from seed ${seed}, the agent answers, restarts and reboots`, async () => {
    using folder = tempFolder();
    using router = startRouter(folder.path);
    await using agent = await startAgent(folder.path, { ...CONFIG, ubusSocket: router.ubusSocket });
    using client = await OvsdbClient.connect(agent.socket);
    const random = new Random(seed);
    await fill(client, random, kind);
    await sendBadText(agent, random);
    await runEveryCommand(agent, router.ubusd);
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
