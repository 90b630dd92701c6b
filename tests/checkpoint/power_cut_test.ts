// Seeded transactions, checkpoints, confirmations and rollbacks on the simulated disk. After each of
// its steps the run forks: the power fails, or the process is killed. FUZZ_SCALE makes more cuts.
import assert from "node:assert/strict";
import { checkpointFeature } from "../../src/features/checkpoint/feature.ts";
import { cpSync } from "node:fs";
import { EIO, ENOSPC, FaultyDisk } from "../osps/faulty_disk.ts";
import { Device, randomOperation } from "../psm/simulated_device.ts";
import { insert } from "../psm/support.ts";
import { tempFolder } from "../support/processes.ts";
import { Random, rounds, SEED } from "../support/random.ts";

class Simulation {
  counts = {
    cuts: 0,
    cutsWhileOpen: 0,
    cutsAtBoot: 0,
    kills: 0,
    confirm: 0,
    rollback: 0,
    faults: 0,
    burstsWhileOpen: 0,
  };
  #folders = 0;

  constructor(seed, path, ignored) {
    Object.assign(this, { seed, path, ignored, random: new Random(seed) });
  }

  async run(actions) {
    const { random } = this;
    const disk = Object.assign(new FaultyDisk(random), { ignored: this.ignored });
    const device = await Device.boot(disk, undefined, this.#newRunDir());
    await device.host.start();
    for (let i = 0; i < actions; i++) {
      if (this.checkpoint === undefined && random.chance(0.4)) await this.#open(device);
      else if (this.checkpoint !== undefined && random.chance(0.25)) await this.#close(device);
      else await this.#change(device);
    }
    return this.counts;
  }

  async #open(device) {
    device.clock.advance(60_000); // Lets the manager make up for a write that failed.
    device.disk.onStep = (step) => assert.fail(`a ${step} for a checkpoint alone`);
    await run(device, "checkpoint", "90");
    this.checkpoint = { stored: device.contents(), rows: guardedRows(device) };
  }

  async #change(device) {
    // The ports are not guarded, and what a reboot makes of a renamed one is not the matter here.
    const operations = () =>
      randomOperation(device.database, this.random).filter(({ table }) => table !== "Port");
    const states = device.states = [device.contents()];
    const allowed = this.checkpoint === undefined ? states : [this.checkpoint.stored];
    const isBurst = this.random.chance(0.3);
    this.counts.burstsWhileOpen += Number(isBurst && this.checkpoint !== undefined);
    const burst = () => device.burst([[operations(), operations(), operations()], [operations()]]);
    const alone = () => device.database.transact(operations());
    await this.#cutEverywhere(device, allowed, isBurst ? burst : alone);
  }

  async #close(device) {
    const name = this.random.pick(["confirm", "rollback"]);
    const { stored, rows } = this.checkpoint;
    const allowed = name === "confirm" ? [stored, device.contents()] : [stored];
    await this.#cutEverywhere(device, allowed, async () => {
      await run(device, name).catch((error) => assert.match(error.message, /cannot write/));
      if (device.host.status().checkpoint.open !== null) return;
      this.checkpoint = undefined;
      this.counts[name]++;
      if (name === "rollback") assert.deepEqual(guardedRows(device), rows, `seed ${this.seed}`);
    });
  }

  async #cutEverywhere(device, allowed, action) {
    const { disk } = device, { random, checkpoint } = this, cut = [], killed = [];
    let failAt = random.chance(0.1) ? random.below(3) : -1;
    this.counts.faults += Number(failAt >= 0);
    disk.failure = () => failAt-- === 0 ? random.pick([ENOSPC, EIO]) : undefined;
    disk.onStep = () => {
      cut.push(disk.afterPowerCut());
      if (checkpoint === undefined || failAt >= -1 || !random.chance(0.2)) return;
      const runDir = this.#newRunDir(device.runDir);
      killed.push({ disk: disk.afterKill(), runDir, ...device.afterKill() });
    };
    await action();
    disk.failure = disk.onStep = () => {};
    assert.deepEqual(device.bugs, []);
    for (const fork of cut) await this.#reboot(fork, allowed, true);
    await this.#reboot(disk.afterPowerCut(), [this.checkpoint?.stored ?? device.contents()], true);
    for (const fork of killed) await this.#resume(fork, checkpoint);
  }

  /** The rows must be right before any manager starts, and stay so through a cut after that. */
  async #reboot(disk, allowed, isFirstCut) {
    this.counts.cuts++;
    if (this.checkpoint !== undefined) this.counts.cutsWhileOpen++;
    const device = await Device.boot(disk, undefined, `${this.path}`);
    const found = device.contents();
    if (!allowed.includes(found)) assert.equal(found, allowed[0], `lost, with seed ${this.seed}`);
    if (!isFirstCut || device.store.leftover === undefined) return;
    const cut = [], states = device.states = [found];
    disk.onStep = () => cut.push(disk.afterPowerCut());
    await device.host.start();
    device.transact([insert("Item", { name: "after the cut", os_persist: true })]);
    this.counts.cutsAtBoot += cut.length;
    for (const fork of cut) await this.#reboot(fork, states, false);
    await this.#reboot(disk.afterPowerCut(), [device.contents()], false);
  }

  /** Whatever the kill interrupted, the checkpoint is still open, and still leads back. */
  async #resume({ disk, runDir, ...killed }, { stored, rows }) {
    this.counts.kills++;
    const device = await Device.boot(disk, killed, runDir);
    await device.host.start();
    await run(device, "rollback");
    assert.deepEqual(guardedRows(device), rows, `seed ${this.seed}`);
    await this.#reboot(disk.afterPowerCut(), [stored], false);
  }

  #newRunDir(from) {
    const path = `${this.path}/${this.seed}-${this.#folders++}`;
    if (from === undefined) Deno.mkdirSync(path);
    else cpSync(from, path, { recursive: true });
    return path;
  }
}

function run(device, name, ...args) {
  const command = checkpointFeature.commands.find((command) => command.name === name);
  return Promise.resolve().then(() =>
    command.run(device.host.running("checkpoint"), { seconds: Number(args[0]) })
  );
}

function guardedRows({ database }) {
  return ["Item", "Part", "WAN_Config"].map((name) => {
    const { rows, schema } = database.table(name);
    const durable = schema.columns.filter((column) => !column.ephemeral);
    return new Map(
      [...rows].map(([uuid, row]) => [uuid, durable.map((it) => row.values[it.index])]),
    );
  });
}

Deno.test("a power cut leaves the confirmed rows or the checkpoint's, never a mixture", async () => {
  using folder = tempFolder();
  const total = {};
  for (let run = 0; (total.cuts ?? 0) < rounds(3000); run++) {
    const counts = await new Simulation(SEED * 1_000_003 + run, folder.path).run(60);
    for (const name in counts) total[name] = (total[name] ?? 0) + counts[name];
  }
  console.log(JSON.stringify(total));
  for (const [name, count] of Object.entries(total)) assert(count > 2, `hardly any ${name}`);
});

Deno.test("the checkpoints' simulation fails when sync() does nothing", async () => {
  using folder = tempFolder();
  await assert.rejects(new Simulation(SEED, folder.path, "sync").run(60), /lost, with seed/);
});
