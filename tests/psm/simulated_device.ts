// A database with PSM and a manager on a simulated disk, and random things to do to it.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { silentLogger } from "../../src/base/logger.ts";
import { encodeUtf8 } from "../../src/base/text.ts";
import { CheckpointManager } from "../../src/features/checkpoint/service.ts";
import { ManagerHost } from "../../src/manager/host.ts";
import { Database } from "../../src/ovsdb/database.ts";
import { atomsOf } from "../../src/ovsdb/datum.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { importRows } from "../../src/psm/commands.ts";
import { exportText } from "../../src/psm/format/export_file.ts";
import { readRows } from "../../src/psm/format/row_store.ts";
import { FlashReserve } from "../../src/psm/flash_reserve.ts";
import { UndoableStore } from "../../src/psm/format/undoable_store.ts";
import { startPsm } from "../../src/psm/service.ts";
import { Server } from "../../src/server/server.ts";
import { sendBurst } from "../server/fake_client.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { amended, GRAPH_SCHEMA, insert, remove, SEEDED_PORTS, update } from "./support.ts";

const text = { type: "string" };
const SCHEMA_JSON = amended(GRAPH_SCHEMA, (tables) => {
  const setting = { module: text, key: text, value: text };
  tables.WAN_Config = { isRoot: true, columns: tables.Part.columns };
  tables.Node_Config = { isRoot: true, columns: { ...setting, os_persist: { type: "boolean" } } };
  tables.Slot = { isRoot: true, indexes: [["name"]], columns: tables.Part.columns };
  tables.Node_State = { isRoot: true, columns: setting };
});
const SCHEMA = parseSchema(SCHEMA_JSON);

/** Changes and deletes persistent rows in reply to any change, a restore included. */
const meddler = ({ db }) => ({
  tables: ["Item"],
  reconcile: () =>
    db.write((transaction) => {
      transaction.update("Item", { name: "b", size: 0 }, { size: 7 });
      transaction.delete("Item", { name: "é", size: 0 });
    }),
});

export class Device {
  /** What a reboot may bring back: the contents after each commit that was tried. */
  states = [];
  bugs = [];
  /** The log's last record, and whether flash has yet to acknowledge it. */
  lastChanges;
  isInFlight = false;
  isConverted = false;

  /**
   * Restores, but starts no manager. `killed` is what a killed process left in RAM. The plain
   * stores share the disk.
   */
  static async boot(disk, killed, runDir, beforeRestore = () => {}) {
    const device = new Device();
    const logger = { ...silentLogger, bug: (_, error) => device.bugs.push(error) };
    const clock = new FakeClock();
    const database = killed?.database ?? new Database(SCHEMA, logger);
    if (!killed) database.transact(SEEDED_PORTS);
    device.ports = [...database.table("Port").rows.keys()];
    const store = new UndoableStore(disk, "ovsdb_persist");
    const host = new ManagerHost(database, clock, logger);
    Object.assign(device, { disk, database, store, host, clock, lastChanges: killed?.lastChanges });
    if (runDir !== undefined) {
      device.runDir = runDir;
      const options = {
        ...{ database, store, runDir, resumed: killed !== undefined },
        reserve: new FlashReserve(runDir),
        boot: { id: () => "", uptimeMs: () => 0 },
      };
      await host.add("checkpoint", (context) => new CheckpointManager(options, context));
    }
    beforeRestore(device);
    await host.add("meddler", meddler);
    device.persister = await startPsm({
      ...{ database, host, store, clock, logger },
      plainStores: disk,
      persist: new Map(),
      restoreBytes: Infinity,
      resumed: killed !== undefined,
      lastChanges: killed?.lastChanges,
      aliasStore: {
        load: () => device.aliases ?? killed?.aliases,
        save: (aliases) => device.aliases = aliases,
      },
      afterErase() {},
    });
    device.#attachLog();
    return device;
  }

  #attachLog() {
    let earlier;
    this.database.attachLog({
      commit: (changeSet) => {
        earlier = this.lastChanges;
        this.lastChanges = changeSet;
        this.isInFlight = true;
        if (!this.isConverted) this.states.push(this.contents());
      },
      convert: () => this.lastChanges = undefined,
      undo: () => {
        this.lastChanges = earlier;
        this.isInFlight = false;
      },
    });
    this.database.observe({ committed: () => this.isInFlight = false });
  }

  /** What the log in RAM would give the next process. */
  afterKill() {
    const { lastChanges, isInFlight, aliases } = this;
    const database = this.database.convertedTo(SCHEMA);
    const mustHave = isInFlight ? this.contents() : undefined;
    return { database, lastChanges, aliases, mustHave };
  }

  /** What a reboot must bring back, worked out without PSM, in a form that has no uuids. */
  contents(database = this.database) {
    const [items, parts, ports, ...others] = [
      "Item",
      "Part",
      "Port",
      "WAN_Config",
      "Node_Config",
      "Slot",
    ].map((it) => database.table(it));
    const lasts = (table, row) =>
      table === ports ? /^eth/.test(ports.get(row, "name")) : table.get(row, "os_persist");
    const lasting = (table) => [...table.rows.values()].filter((row) => lasts(table, row));
    const label = (table, row) => ["name", "size", "note"].map((name) => table.get(row, name));
    const lines = lasting(items).map((item) => {
      const targets = (column, table) =>
        atomsOf(items.get(item, column)).map((uuid) => table.rows.get(uuid))
          .filter((row) => lasts(table, row)).map((row) => JSON.stringify(label(table, row)))
          .sort();
      const references = [targets("peers", items), targets("parts", parts), targets("port", ports)];
      return JSON.stringify([label(items, item), references]).replace(/x{9,}/g, (xs) => xs.length);
    });
    for (const table of others) lines.push(...lasting(table).map((row) => `${row.values}`));
    return lines.sort().join("\n");
  }

  export() {
    return [...exportText(readRows(this.store), assert.fail)].join("");
  }

  /** Whether an export refers to a row that it lacks, and that is persistent now. */
  takesPersistentRowForVolatile(file) {
    return ["Item", "Part"].map((name) => this.database.table(name)).some((table) =>
      [...table.rows].some(([uuid, row]) =>
        table.get(row, "os_persist") && file.includes(uuid) && !file.includes(`"id":"${uuid}"`)
      )
    );
  }

  /** Returns an export of a row whose target was volatile then, and is stored now. */
  exportWithVolatileTarget(random) {
    const target = crypto.randomUUID(), referrer = crypto.randomUUID();
    const is = (uuid) => [["_uuid", "==", ["uuid", uuid]]];
    this.restorePortNames();
    this.transact([
      { ...insert("Item", { name: "a", size: 4 }), uuid: target },
      {
        ...insert("Item", { name: "a", os_persist: true, peers: ["uuid", target] }),
        uuid: referrer,
      },
    ]);
    const file = this.export();
    const unlink = update("Item", { peers: ["set", []] }, is(referrer));
    this.transact([random.pick([unlink, remove("Item", is(referrer))])]);
    this.transact([update("Item", { os_persist: true }, is(target))]);
    return file;
  }

  transact(operations) {
    assert.deepEqual(this.database.transact(operations).filter((result) => result?.error), []);
  }

  burst(clients) {
    const { database } = this, server = new Server({ clock: this.clock });
    server.addDatabase(database);
    return sendBurst(server, clients).finally(() => server.removeDatabase(database.name));
  }

  /** An imported reference to `eth0` finds that port after a reboot, whatever it is called now. */
  restorePortNames() {
    const where = (uuid) => [["_uuid", "==", ["uuid", uuid]]];
    this.transact(this.ports.map((uuid, i) => update("Port", { name: `eth${i}` }, where(uuid))));
  }

  command(name) {
    const command = this.host.commands.find((command) => command.name === `psm/${name}`);
    return this.#withoutEraseRequest(name, () => command.run([]));
  }

  import(text, replacesAll) {
    const run = () => importRows(this.persister, encodeUtf8(text), replacesAll);
    return this.#withoutEraseRequest("import", run);
  }

  async #withoutEraseRequest(name, run) {
    const answers = () => [...this.database.table("Node_State").rows.keys()];
    const before = answers();
    await run();
    await setImmediate();
    assert.deepEqual(answers(), before, `${name} set off an erase request`);
  }

  async requestErase(os_persist) {
    const request = { module: "PSM", key: "erase_wan_ps", value: "true", os_persist };
    this.transact([remove("Node_Config"), insert("Node_Config", request)]);
    await setImmediate();
    assert.doesNotMatch(this.contents(), /^[abé],true$/m);
  }

  /** Changes one row while the schema lacks a column, which must come back unharmed. */
  convertAndBack(column) {
    // No state is noted while converted, so a write that the manager has yet to retry goes first.
    this.clock.advance(60_000);
    const item = [...this.database.table("Item").rows.keys()][0];
    this.isConverted = true;
    this.database.convert(amended(SCHEMA_JSON, ({ Item }) => delete Item.columns[column]));
    if (item) this.transact([update("Item", { name: "a" }, [["_uuid", "==", ["uuid", item]]])]);
    this.database.convert(SCHEMA_JSON);
    this.isConverted = false;
  }
}

export function randomOperation(database, random) {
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
    () => [insert("WAN_Config", { name, os_persist })],
    () => [add("peers", ["uuid", some("Item")])],
    () => [insert("Part", { name, os_persist }, part), add("parts", ["named-uuid", part])],
    () => random.chance(0.5) ? [{ op: "delete", table: "Item", where: where(item) }] : [],
  ])();
}
