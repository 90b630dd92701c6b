// The journal on the simulated disk, with an owner and other clients, seals, and erase requests.
// After each of the disk's steps the run forks: the power fails, or the process is killed. A model
// that knows only database rows says what must be left. FUZZ_SCALE makes more cuts.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { JsonWriter } from "../../src/base/json/writer.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { encodeUtf8 } from "../../src/base/text.ts";
import { Journal } from "../../src/features/checkpoint/journal.ts";
import { Store } from "../../src/osps/store.ts";
import { OvsdbError } from "../../src/ovsdb/error.ts";
import { execute } from "../../src/ovsdb/execute.ts";
import { IN_PROCESS_CALLER } from "../../src/ovsdb/operations.ts";
import { DEFAULT_LIMITS } from "../../src/server/limits.ts";
import { EIO, ENOSPC, FaultyDisk } from "../osps/faulty_disk.ts";
import { Device, randomOperation } from "../psm/simulated_device.ts";
import { insert, remove } from "../psm/support.ts";
import { tempFolder } from "../support/processes.ts";
import { Random, rounds, SEED } from "../support/random.ts";

const OWNER = { kind: "client", name: "owner" }, OTHER = { kind: "client", name: "other" };
const PLAIN_STORE = "pm_last_parent_store";

/** What each row was before the owner changed it, and before anybody did. */
class Model {
  owner = new Map();
  all = new Map();
  /** What the owner has erased from the plain store. */
  erased;

  with(changes, isOwners) {
    const next = Object.assign(new Model(), this, {
      owner: new Map(this.owner),
      all: new Map(this.all),
    });
    for (const change of changes.filter(({ table }) => table.name !== "Node_State")) {
      if (!next.all.has(change.uuid)) next.all.set(change.uuid, change);
      if (isOwners && !next.owner.has(change.uuid)) next.owner.set(change.uuid, change);
    }
    return next;
  }

  /** Returns a copy of the database as a rollback must leave it. */
  rolledBack(database, counts = {}) {
    const copy = database.convertedTo(database.schema);
    const undo = (changes) =>
      copy.write((transaction) => {
        for (const { table: { name }, uuid, before } of changes.values()) {
          const table = transaction.table(name), row = table.rows.get(uuid);
          if (row && before) transaction.update(table, row, before.values);
          else if (row) transaction.delete(table, row);
          else if (before) transaction.insert(table, before.values, uuid);
        }
      });
    try {
      undo(this.owner);
    } catch (error) {
      assert(error instanceof OvsdbError, error);
      counts.conflicts++;
      undo(this.all);
    }
    return copy;
  }
}

class Simulation {
  counts = {
    cuts: 0,
    kills: 0,
    rollbacks: 0,
    conflicts: 0,
    whole: 0,
    partial: 0,
    erases: 0,
    batches: 0,
  };
  #folders = 0;

  constructor(seed, path, ignored) {
    Object.assign(this, { seed, path, ignored, random: new Random(seed) });
  }

  async run(actions) {
    const { random } = this;
    const disk = Object.assign(new FaultyDisk(random), { ignored: this.ignored });
    const device = this.device = await this.#boot(disk, undefined, this.#newRunDir());
    this.#followCommits(device);
    await device.host.start();
    for (let i = 0; i < actions; i++) {
      const roll = random.below(100);
      if (this.model === undefined) await (roll < 50 ? this.#begin() : this.#change());
      else if (roll < 8) await this.#rollBack();
      else if (roll < 15) await this.#erase();
      else if (roll < 20) await this.#takeOwnersSlot();
      else if (roll < 40) await (this.sinceSeal ? this.#confirmSealed() : this.#seal());
      else await this.#change();
    }
    return this.counts;
  }

  #boot(disk, killed, runDir) {
    return Device.boot(disk, killed, undefined, (device) => {
      const { database, store } = device;
      const journal = new Journal({ database, store, runDir }, silentLogger);
      Object.assign(device, { journal, runDir });
      if (killed) journal.resume(killed.id, { isByHand: false });
      database.attachLog({
        commit: (changeSet) => journal.cover(changeSet, { isOwners: changeSet.author === OWNER }),
        undo: () => journal.uncover(),
      });
    });
  }

  #followCommits({ database }) {
    let earlier;
    database.attachLog({
      commit: ({ changes, author }) => {
        const { model, sinceSeal } = earlier = { model: this.model, sinceSeal: this.sinceSeal };
        if (author.name === "rollback") this.model = this.sinceSeal = undefined;
        else {
          const isOwners = author === OWNER || author.name === "erase request";
          this.model = model?.with(changes, isOwners);
          this.sinceSeal = sinceSeal?.with(changes, isOwners);
        }
        this.allowed.push(this.#expected());
      },
      undo: () => Object.assign(this, earlier),
    });
    this.allowed = [];
  }

  /** What a reboot must find now. */
  #expected(model = this.model) {
    const { device } = this;
    const plain = model?.erased ?? this.plain;
    return `${device.contents(model?.rolledBack(device.database))}\n${plain}`;
  }

  #begin() {
    const { device } = this;
    device.clock.advance(120_000); // Lets the managers make up for a write that failed.
    const store = new Store(device.disk, PLAIN_STORE);
    this.plain = `secret ${this.id = this.#folders++}`;
    store.batch(() => store.set("key", encodeUtf8(this.plain)));
    device.journal.begin(`${this.id}`, { isByHand: false });
    this.model = new Model();
  }

  #seal() {
    this.device.journal.seal();
    this.sinceSeal = new Model();
  }

  async #change() {
    const { device: { database }, random } = this, author = random.pick([OWNER, OTHER]);
    const transactions = Array.from({ length: random.pick([1, 1, 4]) }, () => this.#operations());
    await this.#cutEverywhere(() => {
      if (transactions.length === 1) return database.transact(transactions[0], author);
      const caller = { ...IN_PROCESS_CALLER, author };
      this.counts.batches += Number(database.writeBatch((batch) => {
        for (const each of transactions) {
          execute(batch, each, caller, DEFAULT_LIMITS, new JsonWriter());
        }
      }));
    });
  }

  #operations() {
    const { device: { database }, random } = this;
    const operations = random.pick([
      [insert("Slot", { name: "0", os_persist: true })],
      [remove("Slot")],
      ...Array.from({ length: 3 }, () => randomOperation(database, random)),
    ]).filter(({ table, row }) => table !== "Port" && !row?.status);
    // A reboot cannot tell what a volatile row would have made of a rollback, so there are none.
    for (const { row } of operations) if (row?.os_persist === false) row.os_persist = true;
    return operations;
  }

  /** If the owner's row was there, it cannot come back beside the other client's. */
  async #takeOwnersSlot() {
    const { database } = this.device, row = { name: "0", os_persist: true };
    await this.#cutEverywhere(() => database.transact([remove("Slot")], OWNER));
    await this.#cutEverywhere(() => database.transact([insert("Slot", row)], OTHER));
  }

  async #erase() {
    this.counts.erases++;
    const key = this.random.pick(["erase_wan_ps", "erase_topology_snapshot_ps"]);
    const request = { module: "PSM", key, value: "true", os_persist: true };
    await this.#cutEverywhere(async () => {
      this.device.database.transact([remove("Node_Config"), insert("Node_Config", request)], OWNER);
      await setImmediate();
      if (key === "erase_wan_ps") {
        assert.equal(this.device.database.table("WAN_Config").rows.size, 0);
      } else {
        for (const model of [this.model, this.sinceSeal]) if (model) model.erased ??= this.plain;
        this.plain = undefined;
        assert.equal(plainValue(this.device.disk), undefined);
      }
    }, { mayFail: false, mayKill: false });
  }

  async #confirmSealed() {
    const { model, sinceSeal } = this;
    await this.#cutEverywhere(() => {
      let isWhole;
      try {
        isWhole = this.device.journal.confirmSealed();
      } catch (error) {
        this.allowed.push(this.#expected(sinceSeal));
        return assert.match(error.message, /cannot write/);
      }
      assert.equal(isWhole, sinceSeal.owner.size === 0);
      this.counts[isWhole ? "whole" : "partial"]++;
      Object.assign(this, { model: isWhole ? undefined : sinceSeal, sinceSeal: undefined });
      this.allowed.push(this.#expected());
    }, { mayKill: sinceSeal.owner.size > 0 });
    if (this.model === model || !model.erased || sinceSeal.erased || this.hasFailed) return;
    const text = new TextDecoder().decode(this.device.disk.names.get("ovsdb_persist").cached);
    assert(!text.includes(btoa(model.erased)), "a copy of the erased store is left");
  }

  async #rollBack() {
    const { device, model } = this;
    this.counts.rollbacks++;
    const expected = rowsOf(model.rolledBack(device.database, this.counts));
    await this.#cutEverywhere(() => {
      this.plain = model.erased ?? this.plain;
      device.host.hold(() => {
        device.journal.rollBack("a test");
        this.model = this.sinceSeal = undefined;
        assert.deepEqual(rowsOf(device.database), expected, `seed ${this.seed}`);
      });
    });
    device.clock.advance(120_000);
    assert.equal(plainValue(device.disk), this.plain);
    assert.deepEqual(device.persister.index.problems(), [], `seed ${this.seed}`);
  }

  async #cutEverywhere(action, { mayFail = true, mayKill = true } = {}) {
    const { device, device: { disk }, random, id } = this, cut = [], killed = [];
    this.allowed = [this.#expected()];
    let failAt = mayFail && random.chance(0.1) ? random.below(3) : -1;
    this.hasFailed = failAt >= 0;
    const kills = mayKill && this.model !== undefined && !this.hasFailed;
    disk.failure = () => failAt-- === 0 ? random.pick([ENOSPC, EIO]) : undefined;
    disk.onStep = () => {
      cut.push(disk.afterPowerCut());
      if (!kills || !random.chance(0.3)) return;
      const runDir = this.#newRunDir(device.runDir);
      killed.push({ id: `${id}`, disk: disk.afterKill(), runDir, ...device.afterKill() });
    };
    await action();
    disk.failure = disk.onStep = () => {};
    assert.deepEqual(device.bugs, []);
    for (const fork of cut) await this.#reboot(fork, this.allowed);
    await this.#reboot(disk.afterPowerCut(), [this.#expected()]);
    for (const fork of killed) await this.#resumeAndRollBack(fork);
  }

  /** A second cut, while the boot writes its rollback, must change nothing. */
  async #reboot(disk, allowed, isFirstCut = true) {
    this.counts.cuts++;
    const device = await this.#boot(disk, undefined, this.path), cut = [];
    if (isFirstCut) disk.onStep = () => this.random.chance(0.3) && cut.push(disk.afterPowerCut());
    if (device.journal.leftover) device.journal.dropLeftover();
    const found = this.#assertAllowed(device, allowed);
    for (const fork of cut) await this.#reboot(fork, [found], false);
  }

  async #resumeAndRollBack({ disk, runDir, ...killed }) {
    this.counts.kills++;
    const device = await this.#boot(disk, killed, runDir);
    device.journal.rollBack("a test");
    await this.#reboot(disk.afterPowerCut(), [this.#assertAllowed(device, this.allowed)], false);
  }

  #assertAllowed(device, allowed) {
    const found = `${device.contents()}\n${plainValue(device.disk)}`;
    if (!allowed.includes(found)) {
      assert.equal(found, allowed.at(-1), `lost, with seed ${this.seed}`);
    }
    return found;
  }

  #newRunDir(from) {
    const path = `${this.path}/${this.seed}-${this.#folders++}`;
    if (from === undefined) Deno.mkdirSync(path);
    else cpSync(from, path, { recursive: true });
    return path;
  }
}

function plainValue(disk) {
  const store = new Store(disk, PLAIN_STORE);
  const value = store.read(() => store.get("key"));
  return value && new TextDecoder().decode(value);
}

function rowsOf(database) {
  return ["Item", "Part", "WAN_Config", "Slot", "Node_Config"].map((name) =>
    new Map([...database.table(name).rows].map(([uuid, row]) => [uuid, row.values]))
  );
}

Deno.test("a power cut undoes the owner's unproved changes, and nothing else", async () => {
  using folder = tempFolder();
  const total = {};
  for (let run = 0; (total.cuts ?? 0) < rounds(3000); run++) {
    const counts = await new Simulation(SEED * 1_000_003 + run, folder.path).run(120);
    for (const name in counts) total[name] = (total[name] ?? 0) + counts[name];
  }
  console.log(JSON.stringify(total));
  for (const [name, count] of Object.entries(total)) assert(count > 0, `no ${name}`);
});

Deno.test("the owners' simulation fails when sync() does nothing", async () => {
  using folder = tempFolder();
  await assert.rejects(new Simulation(SEED, folder.path, "sync").run(60), /lost, with seed/);
});
