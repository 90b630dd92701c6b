// Persistent transactions that arrive together share a sync, unless that could change the outcome.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { DatabaseFile } from "../../src/ovsdb/database_file.ts";
import { OvsdbError } from "../../src/ovsdb/error.ts";
import { replayFile } from "../../src/ovsdb/log_replay.ts";
import { Server } from "../../src/server/server.ts";
import { ENOSPC, FaultyDisk } from "../osps/faulty_disk.ts";
import { FakeClient, requestsFor, sendBurst } from "../server/fake_client.ts";
import { tempFolder } from "../support/processes.ts";
import { Random } from "../support/random.ts";
import { Device } from "./simulated_device.ts";
import { insert, remove, Router, update } from "./support.ts";

const DB = "Open_vSwitch";
const named = (name) => [["name", "==", name]];
const add = (name, more) => [insert("Item", { name, os_persist: true, ...more })];
const resize = (name, size) => [update("Item", { size }, named(name))];
const errorsOf = (results) => results.flat().map((it) => it.find((one) => one?.error)?.error);

/** Starts with the persistent rows `x` and `y`. */
async function boot(runDir) {
  const device = await Device.boot(new FaultyDisk(new Random()), undefined, runDir);
  await device.host.start();
  device.transact([...add("x"), ...add("y")]);
  return device;
}

function serve({ database, clock }) {
  const server = new Server({ clock });
  server.addDatabase(database);
  return { connect: () => new FakeClient(server), [Symbol.dispose]: () => server.disconnectAll() };
}

async function receive(client, count) {
  const messages = [];
  while (messages.push(...client.take()) < count) await setImmediate();
  return messages;
}

async function syncsOf(device, clients) {
  const { syncs } = device.store.usage;
  assert.deepEqual(errorsOf(await device.burst(clients)).filter(Boolean), []);
  return device.store.usage.syncs - syncs;
}

async function assertStored(device) {
  assert.equal((await Device.boot(device.disk.afterPowerCut())).contents(), device.contents());
}

function namesIn({ database }, name = "Item") {
  const table = database.table(name);
  return [...table.rows.values()].map((row) => table.get(row, "name")).sort();
}

Deno.test("a burst of changes takes one sync, and a burst of deletes one prune", async () => {
  const device = await boot();
  const clients = [[add("c"), resize("x", 1), resize("x", 2)], [add("d")], [resize("y", 1)]];
  assert.equal(await syncsOf(device, clients), 1);
  await assertStored(device);
  assert.equal(await syncsOf(device, [[..."cdx"].map((it) => [remove("Item", named(it))])]), 2);
  assert.deepEqual(namesIn(device), ["y"]);
  await assertStored(device);
});

Deno.test("changes that cancel out are not acknowledged without flash", async () => {
  const device = await boot();
  device.disk.failure = () => ENOSPC;
  const errors = errorsOf(await device.burst([[add("c"), [remove("Item", named("c"))]]]));
  assert.deepEqual(errors, ["I/O error", undefined]);
});

Deno.test("a lone commit is answered at once", async () => {
  using server = serve(await boot());
  assert.deepEqual(server.connect().call("transact", DB, ...resize("x", 1)), [{ count: 1 }]);
});

Deno.test("nobody sees a burst before the sync, and then a monitor sees each step", async () => {
  const device = await boot(), told = [];
  const changed = ({ cause }) => cause === "commit" && told.push(cause);
  await device.host.add("watcher", () => ({ tables: ["Item"], changed }));
  using server = serve(device);
  const [writer, reader] = [server.connect(), server.connect()];
  reader.call("monitor", DB, 0, { Item: { columns: ["size"] } });
  const seen = [];
  device.disk.onStep = () => seen.push([...writer.take(), ...reader.take(), ...told]);
  writer.sendText(requestsFor([1, 2, 3].map((size) => resize("x", size))));
  const select = { op: "select", table: "Item", where: named("x"), columns: ["size"] };
  assert.deepEqual(reader.call("transact", DB, select), [{ rows: [{ size: 0 }] }]);
  await receive(writer, 3);
  assert.deepEqual(seen, [[], []]);
  const sizes = reader.take().map(({ params }) => Object.values(params[1].Item)[0].new.size);
  assert.deepEqual([sizes, told.length], [[1, 2, 3], 3]);
});

Deno.test("a client's requests keep their order around a batch", async () => {
  const device = await boot();
  using server = serve(device);
  const client = server.connect();
  const select = { op: "select", table: "Item", where: named("x"), columns: ["size"] };
  const failing = [...resize("x", 9), { op: "abort" }];
  client.sendText(
    requestsFor([resize("x", 1), resize("x", 2), failing, [select], resize("x", 3), add("c")]) +
      '{"id":6,"method":"echo","params":[]}' + requestsFor([add("d"), add("e")]) + "nonsense",
  );
  const replies = await receive(client, 10);
  assert.deepEqual(replies.map(({ id }) => id), [0, 1, 2, 3, 4, 5, 6, 0, 1, null]);
  assert.equal(replies[2].result[1].error, "aborted");
  assert.deepEqual(replies[3].result, [{ rows: [{ size: 2 }] }]);
  assert.deepEqual([namesIn(device), client.closed], [[..."cdexy"], true]);
  await assertStored(device);
});

Deno.test("a client that has finished sending still gets every reply", async () => {
  using server = serve(await boot());
  const client = server.connect();
  client.sendText(requestsFor(Array.from({ length: 200 }, (_, i) => resize("x", i + 1))));
  client.handler.onEnd();
  const replies = await receive(client, 200);
  assert.deepEqual(replies.map(({ id }) => id), [...replies.keys()]);
  assert(client.closed);
});

Deno.test("a write that flash has no space for does not fail the rest of its batch", async () => {
  const device = await boot(), { disk } = device;
  disk.failure = (step) => step === "write" && namesIn(device).includes("large") && ENOSPC;
  const clients = [[add("c"), add("large"), resize("y", 1)], [[remove("Item", named("x"))]]];
  const errors = errorsOf(await device.burst(clients));
  assert.deepEqual(errors, [undefined, "I/O error", undefined, undefined]);
  assert.deepEqual(namesIn(device), ["c", "y"]);
  await assertStored(device);
});

Deno.test("a burst waits for a locked store, and keeps its order", async () => {
  const device = await boot();
  using server = serve(device);
  const client = server.connect(), lock = device.disk.open("ovsdb_persist", "write");
  client.sendText(requestsFor([add("c"), resize("c", 1), [remove("Item", named("x"))]]));
  await setImmediate();
  assert.deepEqual([client.take(), namesIn(device)], [[], ["x", "y"]]);
  lock.close();
  const timer = setInterval(() => device.clock.advance(10), 1);
  const replies = await receive(client, 3);
  clearInterval(timer);
  assert.deepEqual(replies.slice(1).map(({ result }) => result[0].count), [1, 1]);
});

Deno.test("a blocked wait sees each state of a burst", async () => {
  using server = serve(await boot());
  const [writer, waiter] = [server.connect(), server.connect()];
  const until = { until: "==", columns: ["size"], rows: [{ size: 2 }] };
  waiter.send("transact", DB, { op: "wait", table: "Item", where: named("x"), ...until });
  writer.sendText(requestsFor([1, 2, 3].map((size) => resize("x", size))));
  await receive(writer, 3);
  assert.deepEqual(waiter.take().map(({ result }) => result), [[{}]]);
});

Deno.test("an erase request spares the row that follows it in a burst", async () => {
  const device = await boot();
  const wan = (name) => [insert("WAN_Config", { name, os_persist: true })];
  const request = { module: "PSM", key: "erase_wan_ps", value: "true", os_persist: true };
  await device.burst([[wan("old"), [insert("Node_Config", request)], wan("new")]]);
  await setImmediate();
  assert.deepEqual(namesIn(device, "WAN_Config"), ["new"]);
});

Deno.test("a seeded row returns only if it was unflagged when a burst deleted it", async () => {
  const wan = (priority) => insert("WAN_Config", { priority, type: "dhcp", os_persist: true });
  const seeded = [["priority", "==", 1]];
  for (const [os_persist, priorities] of [[false, [1, 2]], [true, [2]]]) {
    using router = await Router.boot({ seed: [wan(1)] });
    const server = new Server({ clock: router.clock });
    server.addDatabase(router.database);
    router.transact(update("WAN_Config", { os_persist: !os_persist }));
    await sendBurst(server, [[
      [update("WAN_Config", { os_persist }, seeded)],
      [remove("WAN_Config", seeded), wan(2)],
    ]]);
    assert.deepEqual((await router.reboot()).column("WAN_Config", "priority"), priorities);
  }
});

Deno.test("a manager's check knows of the earlier transactions of a burst", async () => {
  const device = await boot();
  let count = 0;
  await device.host.add("counter", () => ({
    tables: ["Slot"],
    check() {
      if (count === 2) throw new OvsdbError("resources exhausted", "two are enough");
    },
    changed: ({ rows }) => count += rows.length,
  }));
  await device.burst([[..."abc"].map((name) => [insert("Slot", { name, os_persist: true })])]);
  assert.deepEqual(namesIn(device, "Slot"), ["a", "b"]);
});

Deno.test("a burst stops at the limit on persistent rows", async () => {
  const device = await boot();
  using server = serve(device);
  device.database.maxBytes = 12 * 1024;
  const client = server.connect();
  client.sendText(requestsFor(Array.from({ length: 12 }, (_, i) => add(`row${i}`))));
  const errors = errorsOf([(await receive(client, 12)).map(({ result }) => result)]);
  assert.deepEqual(errors, [...Array(10).fill(undefined), ...Array(2).fill("resources exhausted")]);
});

Deno.test("a rollback undoes a burst", async () => {
  using folder = tempFolder();
  const device = await boot(folder.path), before = device.contents();
  const checkpoint = device.host.running("checkpoint");
  assert.equal(await syncsOf(device, [[resize("x", 1), resize("x", 0), add("e")]]), 1);
  device.transact([remove("Item", named("e"))]);
  checkpoint.begin(60);
  const clients = [[add("c"), resize("x", 1)], [add("d"), [remove("Item", named("y"))]]];
  assert.equal(await syncsOf(device, clients), 1);
  await checkpoint.rollBack();
  assert.equal(device.contents(), before);
  await assertStored(device);
});

Deno.test("a rollback removes a row whose uuid a burst deleted and inserted again", async () => {
  using folder = tempFolder();
  const device = await boot(folder.path), before = device.contents();
  const checkpoint = device.host.running("checkpoint"), uuid = crypto.randomUUID();
  const addAgain = (size) => [{ ...add("c", { size })[0], uuid }];
  checkpoint.begin(60);
  device.transact(addAgain(1));
  await device.burst([[[remove("Item", named("c"))], addAgain(2)]]);
  device.transact(resize("c", 3));
  await checkpoint.rollBack();
  assert.equal(device.contents(), before);
});

Deno.test("slow checks end a batch early, so that other clients get their turn", async () => {
  const device = await boot();
  const check = () => void device.clock.advance(60);
  await device.host.add("slow", () => ({ tables: ["Slot"], check, mayBatch: () => true }));
  const inserts = [..."abcdef"].map((name) => [insert("Slot", { name, os_persist: true })]);
  assert.equal(await syncsOf(device, [inserts]), 3);
});

Deno.test("a batch is the log's last record, and a compaction keeps all of it", async () => {
  using folder = tempFolder();
  const device = await boot(), path = `${folder.path}/conf.db`;
  const file = DatabaseFile.create(path, device.database);
  await device.burst([[add("c"), resize("c", 1), add("d"), [remove("Item", named("d"))]], [
    resize("x", 1),
    [remove("Item", named("y"))],
  ]]);
  const { database, lastChanges } = replayFile(path);
  assert.deepEqual([device.contents(database), lastChanges.changes.length], [device.contents(), 3]);
  for (let round = 0; round < 8; round++) {
    const note = (size) => [update("Item", { size, note: `${round}${size}`.repeat(15_000) })];
    await device.burst([[note(1), note(2), add(`row${round}`)]]);
    assert.equal(device.contents(replayFile(path).database), device.contents());
  }
  assert(replayFile(path).snapshotBytes > 100_000, "the log was never compacted");
  file.close();
});
