// A router in this process, on fake time: PSM, checkpoints, history and a server, on real folders.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { checkpointFeature, historyFeature } from "../../src/features/checkpoint/feature.ts";
import { CommandSet } from "../../src/manager/command.ts";
import { History } from "../../src/features/checkpoint/history.ts";
import { CheckpointManager } from "../../src/features/checkpoint/service.ts";
import { ManagerHost } from "../../src/manager/host.ts";
import { storeFolder } from "../../src/osps/stores.ts";
import { Database } from "../../src/ovsdb/database.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { FlashReserve } from "../../src/psm/flash_reserve.ts";
import { UndoableStore } from "../../src/psm/format/undoable_store.ts";
import { startPsm } from "../../src/psm/service.ts";
import { Server } from "../../src/server/server.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { tempFolder } from "../support/processes.ts";
import { FakeController } from "./fake_controller.ts";

export class Router {
  #folder = tempFolder();
  path = this.#folder.path;
  storePath = `${this.path}/pdata/ovsdb_persist`;
  clock = new FakeClock();
  log = [];
  isInEffect = true;
  /** Uptime during which no timer ran. */
  stalledMs = 0;
  isFlashReadOnly = false;
  controllers = new Map();

  static async boot({ schema = BUILTIN_SCHEMA, guardSeconds, seed = [] } = {}) {
    const router = Object.assign(new Router(), { schema: parseSchema(schema), guardSeconds, seed });
    await router.reboot();
    return router;
  }

  async reboot() {
    await this.host?.stop();
    for (const { name } of [...Deno.readDirSync(this.path)]) {
      if (name.startsWith("checkpoint")) Deno.removeSync(`${this.path}/${name}`);
    }
    const database = new Database(this.schema);
    database.transact(this.seed);
    await this.#start(database, false);
  }

  /** The agent is down for `downMs`, and resumes from its log. */
  async restart(downMs = 0) {
    await this.host.stop();
    this.clock.advance(downMs);
    await this.#start(this.database.convertedTo(this.schema), true);
  }

  async #start(database, resumed) {
    const { clock, path, guardSeconds } = this;
    const note = (text) => this.log.push(text);
    const logger = {
      ...silentLogger,
      warn: note,
      error: note,
      bug: (_, error) => assert.fail(error),
    };
    const host = new ManagerHost(database, clock, logger);
    const store = new UndoableStore(this.#flash(), "ovsdb_persist");
    const server = new Server({ clock, logger });
    const controllers = { controller: (name) => this.dialled(name) };
    const options = {
      ...{ database, store, resumed, guardSeconds, runDir: path, controllers },
      reserve: new FlashReserve(path),
      boot: {
        id: () => this.bootId ?? "first",
        uptimeMs: () => clock.now() + this.stalledMs,
        time: () => 1000,
      },
      flowSwitch: () => undefined,
      hasTakenEffect: (tables) => this.isInEffect && host.hasTakenEffect(tables),
    };
    await host.add("history", (context) => new History(context));
    await host.add("checkpoint", (context) => new CheckpointManager(options, context));
    await startPsm({
      ...{ database, host, store, clock, logger, resumed, unsavedList: `${path}/unsaved` },
      stateDir: path,
      runDir: path,
      persist: new Map(),
      restoreBytes: Infinity,
      afterErase: () => host.forget(),
    });
    server.addDatabase(database);
    Object.assign(this, { database, host, store, server });
    await host.start();
  }

  #flash() {
    const disk = storeFolder(this.path, { preserved: true });
    const open = disk.open.bind(disk);
    disk.open = (name, mode) => {
      if (mode === "write" && this.isFlashReadOnly) throw new Error("Read-only file system");
      return open(name, mode);
    };
    return disk;
  }

  /** Runs a command of checkpoints or `history`, or one of PSM's text commands. */
  async command(name, ...args) {
    const textCommand = this.host.commands.find((command) => command.name === name);
    if (textCommand !== undefined) return textCommand.run(args);
    const commands = new CommandSet();
    for (const feature of [checkpointFeature, historyFeature]) {
      for (const it of feature.commands) commands.add(it, () => this.host.running(feature.name));
    }
    const seconds = name === "checkpoint" ? { seconds: Number(args[0]) } : {};
    return await commands.call("control socket", [name, seconds]);
  }

  transact(...operations) {
    const results = this.database.transact(operations);
    assert.deepEqual(results.filter((result) => result?.error), []);
    return results.map((result) => result.uuid);
  }

  get status() {
    return this.host.status().checkpoint;
  }

  /** Every table's rows, by uuid. */
  contents() {
    const tables = [...this.database.tables.values()];
    const rowsOf = ({ rows }) => new Map([...rows].map(([uuid, { values }]) => [uuid, values]));
    return Object.fromEntries(tables.map((table) => [table.name, rowsOf(table)]));
  }

  column(name, column) {
    const table = this.database.table(name);
    return [...table.rows.values()].map((row) => table.get(row, column)).sort();
  }

  /** A controller that we dial. */
  controller(name, author = {}) {
    const controller = new FakeController(this, { name, isDialled: true, ...author });
    this.controllers.set(name, controller);
    return controller;
  }

  dialled(name) {
    return this.controllers.get(name);
  }

  async [Symbol.asyncDispose]() {
    await this.host.stop();
    this.#folder[Symbol.dispose]();
  }
}

export function wan(priority, password, os_persist = true) {
  const other_config = ["map", [["username", "user"], ["password", password]]];
  const row = { type: "pppoe", enable: true, priority, other_config, os_persist };
  return { op: "insert", table: "WAN_Config", row };
}
