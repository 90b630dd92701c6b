// Stores, seeds and limits that are too large for the default heap cap, in the real agent.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { OvsdbClient } from "../../src/client/client.ts";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { insert, pppoe } from "../psm/support.ts";
import { ROOT } from "../support/needs.ts";
import { startAgent, tempFolder, until } from "../support/processes.ts";

const DB = "Open_vSwitch";
/** These starts take seconds of CPU, and the machine may be busy. */
const PATIENT = { limitMs: 180_000 };
const reboot = (folder) => Deno.removeSync(`${folder.path}/run`, { recursive: true });
const pairs = (
  count,
  first = 0,
) => ["map", Array.from({ length: count }, (_, i) => [(first + i).toString(36), ""])];

async function statusOf(agent) {
  const { stdout, stderr } = await agent.cli("status", "--json");
  assert(agent.running && stdout.includes("database"), stderr + agent.stderr.slice(-2000));
  return JSON.parse(stdout);
}

function writeStore(stateDir, count, contentOf) {
  const store = rowStoreAt(stateDir);
  store.batch(() => {
    const rows = new RowStore(store);
    for (let i = 0; i < count; i++) rows.add(encodeContent(contentOf(i)));
  });
  return store.path;
}

const tag = (name, id) => ({ table: "Openflow_Tag", row: { name, os_persist: true }, id });

Deno.test("a persistent row cannot grow without end, and a volatile one restarts", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path, {}, PATIENT);
  using client = await OvsdbClient.connect(agent.socket);
  const change = (op, members) =>
    client.transact(DB, [{ op, table: "WAN_Config", where: [], ...members }]);
  const grow = (first) =>
    change("mutate", { mutations: [["other_config", "insert", pairs(60_000, first)]] });
  await client.transact(DB, [insert("WAN_Config", { type: "dhcp", os_persist: true })]);
  for (let first = 0; first < 240_000; first += 60_000) await grow(first);
  await assert.rejects(grow(240_000), /a persistent row has at most 262144 elements/);
  await change("update", { row: { os_persist: false } });
  await grow(240_000);
  await grow(300_000);
  await assert.rejects(change("update", { row: { os_persist: true } }), /at most 262144/);
  const { bytes } = (await statusOf(agent)).database;
  await agent.stop("SIGKILL");
  await using restarted = await startAgent(folder.path, {}, PATIENT);
  assert.equal((await statusOf(restarted)).database.bytes, bytes);
});

Deno.test("a stored row of 360,000 keys is restored, and one of 600,000 is held", async () => {
  using folder = tempFolder();
  writeStore(`${folder.path}/state`, 2, (i) => {
    const row = { type: "dhcp", other_config: pairs([360_000, 600_000][i]), os_persist: true };
    return { table: "WAN_Config", row };
  });
  for (const _ of ["boot", "restart"]) {
    await using agent = await startAgent(folder.path, {}, PATIENT);
    const { persistence, problems } = await statusOf(agent);
    assert.deepEqual([persistence.rows, persistence.bytesWritten], [1, 0]);
    assert.match(problems.join(), /^1 row of WAN_Config held on flash: .*databaseBytes/);
    await agent.stop("SIGKILL");
  }
});

Deno.test("a store of 100,000 rows wins under a full agent, boots, and can be cleared", async () => {
  using folder = tempFolder();
  const path = writeStore(
    `${folder.path}/state`,
    16_384,
    (i) => ({ table: "WAN_Config", row: pppoe(`${i}`.padEnd(280, "x")) }),
  );
  const foreign = writeStore(`${folder.path}/other`, 100_000, (i) => {
    if (i === 0) return { table: "WAN_Config", row: pppoe("x".repeat(1000)) };
    if (i % 4 === 0) return { table: `Unknown${i}`, row: {} };
    if (i === 99_998) return tag(`new${i}`.padEnd(32, "x"));
    return tag(`new${i}`, i % 4 === 1 ? crypto.randomUUID() : undefined);
  });
  const { size } = Deno.statSync(foreign);
  const check = async (agent) => {
    const { persistence: { rows, problems }, database } = await statusOf(agent);
    assert.equal(problems.reduce((sum, it) => sum + it.rows, rows), 100_000);
    assert.deepEqual([database.rowsByTable.WAN_Config, rows > 16_000], [1, true]);
    assert.equal(Deno.statSync(path).size, size);
    return rows;
  };
  await using agent = await startAgent(folder.path, {}, PATIENT);
  assert.equal((await statusOf(agent)).persistence.rows, 16_384);
  Deno.renameSync(foreign, path);
  await until(
    "the store",
    () => !agent.running || /now has its rows/.test(agent.stderr),
    PATIENT.limitMs,
  );
  await check(agent);
  await agent.stop("SIGKILL");

  reboot(folder);
  await using rebooted = await startAgent(folder.path, {}, PATIENT);
  const rows = await check(rebooted);
  await rebooted.cli("checkpoint", "--seconds", "900");
  await rebooted.cli("ovsh", "u", "WAN_Config", "priority:=77");
  await rebooted.cli("rollback");
  await until("the rollback", () => /rolled back/.test(rebooted.stderr), PATIENT.limitMs);
  assert.equal((await statusOf(rebooted)).persistence.rows, rows);
  const key = encodeContent(tag("new99998".padEnd(32, "x"))).key.slice(0, 12);
  assert.match((await rebooted.cli("psm", "discard", key)).stdout, /^discarded 1 row/);
  const { stdout } = await rebooted.cli("psm", "discard", "--all");
  assert.match(stdout, new RegExp(`^discarded ${99_999 - rows} rows`));
  assert.deepEqual((await statusOf(rebooted)).problems, []);
});

Deno.test("a large seed is read despite a comment, and its faults are named", async () => {
  using folder = tempFolder();
  const rule = (i) => {
    const match = `ip,nw_src=10.0.${i >> 8 & 255}.${i & 255}`;
    const row = { bridge: "br0", table: 0, priority: i % 999, token: `t${i}`, rule: match };
    return JSON.stringify(insert("Openflow_Config", { ...row, action: "drop" }));
  };
  const writeSeed = (count, last) => {
    const lines = Array.from({ length: count }, (_, i) => `${rule(i)},\n`);
    Deno.writeTextFileSync(`${folder.path}/seed`, `[ // The rules.\n${lines.join("")}${last}]`);
  };
  writeSeed(15_000, "");
  await using agent = await startAgent(folder.path, { seed: "seed" });
  assert.equal((await statusOf(agent)).database.rowsByTable.Openflow_Config, 15_000);
  const faults = [
    [15_000, '{"op" "insert"}', /seed:15002:7: expected ":"/],
    [15_000, rule(0).replace("token", "tokn"), /seed:15002:\d+: .*did you mean "token"/],
    [100_000, "", /too large for the heap/],
  ];
  for (const [count, last, message] of faults) {
    writeSeed(count, last);
    assert.match((await agent.cli("serve", "--check")).stderr, message);
  }
});

Deno.test("a seed that is a database file is refused if the heap cannot take it", async () => {
  using folder = tempFolder();
  const schema = JSON.stringify(
    JSON.parse(Deno.readTextFileSync(`${ROOT}/schemas/builtin.schema.json`)),
  );
  const record = (text) =>
    `OVSDB JSON ${text.length + 1} ${
      createHash("sha1").update(`${text}\n`).digest("hex")
    }\n${text}\n`;
  const writeSeed = (count) => {
    const row = (_, i) => [crypto.randomUUID(), { module: "m", key: `k${i}`, value: "v" }];
    const rows = { Node_State: Object.fromEntries(Array.from({ length: count }, row)) };
    Deno.writeTextFileSync(`${folder.path}/seed`, record(schema) + record(JSON.stringify(rows)));
  };
  writeSeed(63_000);
  await using agent = await startAgent(folder.path, { seed: "seed" }, PATIENT);
  assert.equal((await statusOf(agent)).database.rowsByTable.Node_State, 63_000);
  writeSeed(150_000);
  const { code, stderr } = await agent.cli("serve", "--check");
  assert.match(stderr, /seed: its rows are too large for the heap; raise OVSAGENT_HEAP_MB/);
  assert.equal(code, 1);
});

Deno.test("a limit that the heap does not allow is lowered, and --check and status say so", async () => {
  using folder = tempFolder();
  const limits = { databaseBytes: 2 ** 30, messageBytes: 2 ** 30, outputBytes: 2 ** 30 };
  await using agent = await startAgent(folder.path, { limits });
  const { database, loweredLimits, healthy } = await statusOf(agent);
  assert.deepEqual([database.maxBytes, loweredLimits.length, healthy], [2 ** 24, 2, true]);
  const line = /limits.databaseBytes is 16777216 and not 1073741824, .* 64 MiB .*OVSAGENT_HEAP_MB/;
  assert.match((await agent.cli("status")).stdout, line);
  const { code, stderr } = await agent.cli("serve", "--check");
  assert.deepEqual([code, line.test(stderr)], [0, true]);
});

Deno.test("an agent whose sockets are deleted listens again", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path, {}, PATIENT);
  using earlier = await OvsdbClient.connect(agent.socket);
  Deno.removeSync(agent.socket);
  Deno.removeSync(`${folder.path}/run/ovsagent.ctl`);
  await until("both sockets", () => agent.stderr.match(/listening on it again/g)?.length === 2);
  using later = await OvsdbClient.connect(agent.socket);
  for (const client of [earlier, later]) {
    await client.transact(DB, [insert("Openflow_Tag", { name: "t" })]);
  }
  assert.equal((await statusOf(agent)).database.rowsByTable.Openflow_Tag, 2);
  await agent.stop();
  assert.throws(() => Deno.lstatSync(agent.socket), Deno.errors.NotFound);
});
