// Seeded transactions on a simulated disk. After each of its steps the run forks: in one fork the
// power fails, in another the process is killed. Each fork recovers and writes again, and is cut
// once more while it does. FUZZ_SCALE=50 makes it a million cuts.
import assert from "node:assert/strict";
import { silentLogger } from "../../src/base/logger.ts";
import { Store } from "../../src/osps/store.ts";
import { Database } from "../../src/ovsdb/database.ts";
import { atomsOf } from "../../src/ovsdb/datum.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { InProcessPersister } from "../../src/psm/in_process_persister.ts";
import { EIO, ENOSPC, FaultyDisk } from "../osps/faulty_disk.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import { GRAPH_SCHEMA, insert, SEEDED_PORTS } from "./support.ts";

const SCHEMA = parseSchema(GRAPH_SCHEMA);

class Device {
  /** `killed` has the database and the last changes that a killed process left in RAM. */
  constructor(disk, killed) {
    this.disk = disk;
    this.database = killed?.database.convertedTo(SCHEMA) ?? new Database(SCHEMA);
    const store = this.store = new Store(disk, "ovsdb_persist");
    const persister = new InProcessPersister(this.database, store, new Map(), silentLogger);
    if (killed) persister.resume(killed.changes, new Set());
    else {
      this.database.transact(SEEDED_PORTS);
      persister.restore();
    }
    this.database.addCheck(({ changes }) =>
      this.inFlight = { changes, contents: lastingContents(this.database) }
    );
    this.database.attachStore(persister);
  }
}

/** What a reboot must bring back, worked out without PSM, in a form that has no uuids. */
function lastingContents(database) {
  const [items, parts, ports] = ["Item", "Part", "Port"].map((name) => database.table(name));
  const lasts = (table, row) =>
    table === ports ? /^eth/.test(ports.get(row, "name")) : table.get(row, "os_persist");
  const label = (table, row) => ["name", "size", "note"].map((name) => table.get(row, name));
  return [...items.rows.values()].filter((item) => lasts(items, item)).map((item) => {
    const targets = (column, table) =>
      atomsOf(items.get(item, column)).map((uuid) => table.rows.get(uuid))
        .filter((row) => lasts(table, row)).map((row) => JSON.stringify(label(table, row))).sort();
    const references = [targets("peers", items), targets("parts", parts), targets("port", ports)];
    return JSON.stringify([label(items, item), references]);
  }).sort().join("\n");
}

function randomOperation(database, random) {
  const some = (table) => random.pick([...database.table(table).rows.keys()]);
  const item = some("Item"), where = (uuid) => [["_uuid", "==", ["uuid", uuid]]];
  const update = (table, uuid, row) =>
    uuid ? [{ op: "update", table, where: where(uuid), row }] : [];
  const add = (column, value) => (
    { op: "mutate", table: "Item", where: where(item), mutations: [[column, "insert", value]] }
  );
  const name = random.pick(["a", "b", "é"]), os_persist = random.chance(0.85);
  const count = database.table("Item").rows.size;
  if (count === 0 || random.chance(count < 6 ? 0.4 : 0.02)) {
    return [insert("Item", { name, os_persist })];
  }
  const part = `part${random.below(1e9)}`;
  return random.pick([
    () => update("Item", item, { name }),
    () => update("Item", item, { size: random.below(3) }),
    () => update("Item", item, { note: "x".repeat(random.pick([0, random.below(900)])) }),
    () => update("Item", item, { status: name }),
    () => update("Item", item, { os_persist }),
    () => update("Item", item, { port: ["uuid", some("Port")] }),
    () => update("Item", item, { parts: ["set", []], peers: ["set", []] }),
    () => update("Part", some("Part"), { name, os_persist }),
    () => random.chance(0.2) ? update("Port", some("Port"), { name: part }) : [],
    () => [add("peers", ["uuid", some("Item")])],
    () => [insert("Part", { name, os_persist }, part), add("parts", ["named-uuid", part])],
    () => random.chance(0.5) ? [{ op: "delete", table: "Item", where: where(item) }] : [],
  ])();
}

class Simulation {
  counts = { cuts: 0, secondCuts: 0, kills: 0, refusals: 0, prunes: 0, torn: 0 };

  constructor(seed, ignored) {
    this.seed = seed;
    this.random = new Random(seed);
    this.ignored = ignored;
  }

  run(transactions) {
    const { random } = this,
      disk = Object.assign(new FaultyDisk(random), { ignored: this.ignored });
    const device = new Device(disk);
    for (let i = 0; i < transactions; i++) {
      const operations = Array.from(
        { length: random.pick([1, 1, 2, 4]) },
        () => randomOperation(device.database, random),
      ).flat();
      if (random.chance(0.15)) this.#refuse(device, operations);
      else this.#cutEverywhere(device, operations, true);
    }
    this.counts.prunes += device.store.usage.prunes;
    return this.counts;
  }

  #cutEverywhere(device, operations, isFirstCut) {
    const before = lastingContents(device.database), cut = [], killed = [];
    device.disk.onStep = () => {
      cut.push(device.disk.afterPowerCut());
      if (isFirstCut && this.random.chance(0.2)) killed.push(device.disk.afterKill());
    };
    const results = device.database.transact(operations);
    device.disk.onStep = () => {};
    assert.deepEqual(results.filter((result) => result?.error), []);
    const after = lastingContents(device.database);
    this.#reboot(device.disk.afterPowerCut(), [after], false);
    for (const disk of cut) this.#reboot(disk, [before, after], isFirstCut);
    if (!isFirstCut) this.counts.secondCuts += cut.length + 1;
    for (const disk of killed) this.#resume(disk, device, [before, after]);
  }

  #reboot(disk, allowed, writesAgain) {
    this.counts.cuts++;
    disk.onStep = (step) => assert.fail(`a ${step} at boot`);
    const device = new Device(disk), found = lastingContents(device.database);
    if (device.store.usage.damage.length > 0) this.counts.torn++;
    if (!allowed.includes(found)) {
      assert.equal(found, allowed.at(-1), `lost, with seed ${this.seed}`);
    }
    if (writesAgain) this.#writeAgain(device);
  }

  #writeAgain(device) {
    const row = { name: "after the cut", os_persist: true };
    const more = this.random.chance(0.5) ? randomOperation(device.database, this.random) : [];
    this.#cutEverywhere(device, [insert("Item", row), ...more], false);
  }

  /** The log in RAM has the transaction, so the next process finishes it on flash. */
  #resume(disk, { database, inFlight }, [before, after]) {
    this.counts.kills++;
    const cut = [];
    disk.onStep = () => cut.push(disk.afterPowerCut());
    const device = new Device(disk, { database, changes: inFlight.changes });
    disk.onStep = () => {};
    assert.equal(lastingContents(device.database), after);
    assert.equal(device.database.table("Item").rows.size, database.table("Item").rows.size);
    for (const fork of cut) this.#reboot(fork, [before, after], false);
    this.#reboot(disk.afterPowerCut(), [after], false);
    this.#writeAgain(device);
  }

  /** One step fails, or every step from there on, which also defeats taking the write back. */
  #refuse(device, operations) {
    const { random } = this, { disk, database } = device;
    const before = lastingContents(database), error = random.pick([ENOSPC, EIO]), cut = [];
    const failAt = random.below(5), isLasting = random.chance(0.3);
    let step = 0;
    disk.failure = () => step++ === failAt || (isLasting && step > failAt) ? error : undefined;
    disk.onStep = () => cut.push(disk.afterPowerCut());
    const failure = database.transact(operations).find((result) => result?.error);
    disk.failure = disk.onStep = () => {};
    for (const fork of cut) this.#reboot(fork, [before, device.inFlight.contents], false);
    if (failure !== undefined) {
      this.counts.refusals++;
      assert.equal(failure.error, "I/O error");
      assert.equal(lastingContents(database), before);
    }
    if (failure && isLasting) {
      database.transact([insert("Item", { name: "after the failure", os_persist: true })]);
    }
    this.#reboot(disk.afterPowerCut(), [lastingContents(database)], false);
  }
}

Deno.test("a power cut leaves the last acknowledged transaction or the one in flight", () => {
  const total = {};
  for (let run = 0; (total.cuts ?? 0) < rounds(20_000); run++) {
    const counts = new Simulation(SEED * 1_000_003 + run).run(80);
    for (const name in counts) total[name] = (total[name] ?? 0) + counts[name];
  }
  console.log(JSON.stringify(total));
  for (const [name, count] of Object.entries(total)) assert(count > 20, `hardly any ${name}`);
});

for (const step of ["sync", "syncDirectory"]) {
  Deno.test(`the simulation loses rows when ${step}() does nothing`, () => {
    assert.throws(() => new Simulation(SEED, step).run(80), /lost, with seed/);
  });
}
