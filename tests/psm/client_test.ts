// PSM as a client of Open vSwitch's own ovsdb-server.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { storeAt, whenUnlocked } from "../../src/osps/stores.ts";
import { RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { withPersistColumns } from "../../src/psm/schema.ts";
import { contents, put } from "../osps/support.ts";
import { runInProcess } from "../support/in_process.ts";
import { needs, testWith } from "../support/needs.ts";
import { OVSAGENT, run, startOracle, startProcess, until } from "../support/processes.ts";
import {
  amended,
  GRAPH_SCHEMA,
  insert,
  pppoe,
  remove,
  Router,
  SEEDED_PORTS,
  update,
} from "./support.ts";

const test = (name, fn) => testWith([needs.program("ovsdb-server")], name, fn);
const wan = (priority) => insert("WAN_Config", pppoe("hunter2", { priority }));
const at = (priority) => [["priority", "==", priority]];

/** A stock server and psm, on the flash that `router` has written. */
class Stock {
  constructor(router, persist = {}) {
    this.router = router;
    this.config = `${router.path}/ovsagent.jsonc`;
    const config = { runDir: "run", socket: "oracle.sock", stateDir: "state", persist };
    Deno.writeTextFileSync(this.config, JSON.stringify(config));
  }

  async boot({ schema = this.router.firmware.schema, keepsFile = false } = {}) {
    const { path } = this.router;
    this.client?.close();
    if (await this.server?.stop() && !keepsFile) Deno.removeSync(`${path}/oracle.db`);
    Deno.writeTextFileSync(`${path}/schema.json`, JSON.stringify(schema));
    this.server = await startOracle(path, `${path}/schema.json`);
    this.client = await OvsdbClient.connect(this.server.socket);
    return this;
  }

  psm(...args) {
    return runInProcess("--config", this.config, "psm", ...args);
  }

  async startDaemon() {
    this.daemon = startProcess([...OVSAGENT, "--config", this.config, "psm"]);
    await this.attached(1);
  }

  attached(times) {
    return until(
      "the daemon",
      () => this.daemon.stderr.split("storing the persistent").length > times,
    );
  }

  transact(...operations) {
    return this.client.transact("Open_vSwitch", operations);
  }

  async rows(table) {
    return (await this.transact({ op: "select", table, where: [] }))[0].rows;
  }

  async priorities() {
    return (await this.rows("WAN_Config")).map(({ priority }) => priority).sort();
  }

  async untilStored(...priorities) {
    const store = rowStoreAt(this.router.stateDir);
    const stored = () =>
      [...store.read(() => new RowStore(store).rows())].map(({ row }) => row.priority);
    await until(
      `${priorities} on flash`,
      async () => `${(await whenUnlocked(stored)).sort()}` === `${priorities}`,
    );
  }

  async [Symbol.asyncDispose]() {
    this.client?.close();
    await this.daemon?.stop("SIGKILL");
    await this.server?.stop();
  }
}

test("--restore brings back references and twins, replaces a seeded row, and is idempotent", async () => {
  const schema = amended(GRAPH_SCHEMA, ({ Item }) => Item.columns.size.mutable = false);
  const persist = { Item: { identity: ["name"] } };
  using router = await Router.boot({ schema, seed: SEEDED_PORTS });
  const item = (name, row) => insert("Item", { name, os_persist: true, ...row }, row && name);
  const port = router.rows("Port", [["name", "==", "eth1"]])[0]._uuid;
  router.transact(
    item("a", { peers: ["named-uuid", "b"], parts: ["named-uuid", "p"], port }),
    item("b", { peers: ["named-uuid", "a"], size: 2n ** 63n - 1n }),
    insert("Part", { os_persist: true }, "p"),
    item("twin"),
    item("twin"),
  );
  const file = router.file();
  await using stock = await new Stock(router, persist).boot();
  const [{ uuid: seededA }] = await stock.transact(
    insert("Item", { name: "a", note: "seeded" }),
    insert("Item", { name: "b", size: 1 }),
    ...SEEDED_PORTS,
  );
  const restore = () => run([...OVSAGENT, "--config", stock.config, "psm", "--restore"]);
  assert.deepEqual((await Promise.all([restore(), restore()])).map(({ code }) => code), [0, 0]);

  const items = async () => (await stock.rows("Item")).sort((x, y) => x._uuid < y._uuid ? -1 : 1);
  const restored = await items(),
    [a, b] = ["a", "b"].map((it) => restored.find(({ name }) => name === it));
  assert.deepEqual(restored.map(({ name }) => name).sort(), ["a", "b", "twin", "twin"]);
  assert.deepEqual([a._uuid, a.note, a.peers, b.peers], [seededA, ["set", []], b._uuid, a._uuid]);
  assert.deepEqual([a.parts, b.size], [(await stock.rows("Part"))[0]._uuid, 2n ** 63n - 1n]);
  assert.deepEqual(a.port, (await stock.rows("Port")).find(({ name }) => name === "eth1")._uuid);

  Deno.removeSync(`${stock.server.socket}.psm`);
  await stock.psm("--restore");
  await stock.startDaemon();
  await stock.daemon.stop();
  assert.deepEqual([await items(), router.file()], [restored, file]);
});

test("the daemon restores by itself, follows each server, and loses nothing to SIGTERM", async () => {
  using router = await Router.boot();
  router.transact(wan(1), wan(2));
  await using stock = await new Stock(router).boot();
  await stock.startDaemon();
  assert.deepEqual(await stock.priorities(), [1, 2]);
  await stock.transact(update("WAN_Config", { priority: 3 }, at(2)), wan(1));
  await stock.untilStored(1, 1, 3);

  await (await stock.boot()).attached(2);
  assert.deepEqual(await stock.priorities(), [1, 1, 3]);
  await stock.boot({ keepsFile: true });
  await stock.transact(update("WAN_Config", { priority: 4 }, at(3)));
  await stock.untilStored(1, 1, 4);

  await stock.attached(3);
  await stock.transact(wan(5));
  assert.equal((await stock.daemon.stop()).code, 0);
  assert.deepEqual((await router.reboot()).column("WAN_Config", "priority"), [1, 1, 4, 5]);

  await stock.transact(update("WAN_Config", { priority: 6 }, at(5)), remove("WAN_Config", at(1)));
  await stock.startDaemon();
  await stock.untilStored(4, 6);
  assert.deepEqual(await stock.priorities(), [4, 6]);
});

test("a row that the server refuses is reported, stops no boot, and stays on flash", async () => {
  using router = await Router.boot();
  router.transact(
    wan(1),
    wan(1),
    insert("WAN_Config", pppoe("hunter2", { type: "vlan", priority: 2 })),
  );
  const schema = amended(BUILTIN_SCHEMA, ({ WAN_Config }) => {
    WAN_Config.columns.type.type.key.enum = "pppoe";
    WAN_Config.indexes = [["priority"]];
  });
  await using stock = await new Stock(router).boot({ schema });
  const { code, stderr } = await stock.psm("--restore");
  assert.equal(code, 0);
  for (const reason of [/refuses its column type/, /index on column priority/]) {
    assert.match(stderr, reason);
    assert.match((await stock.psm("list")).stdout, reason);
  }
  await stock.startDaemon();
  await stock.transact(wan(3));
  await stock.untilStored(1, 1, 2, 3);
  assert.doesNotMatch(stderr + stock.daemon.stderr, /hunter2/);

  await stock.psm("discard", "--all");
  await stock.transact(update("WAN_Config", { priority: 4 }, at(3)));
  await stock.untilStored(1, 4);
});

test("the daemon retries a failed write, refills an erased store, and answers requests", async () => {
  using router = await Router.boot();
  router.transact(wan(1));
  await using stock = await new Stock(router).boot();
  await stock.startDaemon();
  Deno.removeSync(router.storePath);
  Deno.mkdirSync(router.storePath);
  await stock.transact(wan(2));
  await until(
    "the failure",
    () => stock.daemon.stderr.includes("not a regular file; trying again"),
  );
  Deno.removeSync(router.storePath);
  await stock.untilStored(1, 2);

  const saved = `${router.path}/saved.json`,
    parent = storeAt(router.stateDir, "pm_last_parent_store");
  await stock.psm("export", saved);
  put(parent, { k: "v" });
  await stock.transact(
    insert("Node_Config", { module: "PSM", key: "erase_all_ps", value: "true" }),
  );
  await until("the answer", async () => (await stock.rows("Node_State"))[0]?.value === "true");
  assert.deepEqual([await stock.priorities(), router.file(), contents(parent)], [[], "", {}]);

  await stock.psm("import", saved);
  await stock.daemon.stop();
  await stock.startDaemon();
  await stock.transact(wan(3));
  await stock.untilStored(1, 2, 3);
  assert.equal((await stock.psm("erase")).stdout, "erased 3 rows\n");
  await stock.daemon.stop();
  assert.deepEqual([await stock.priorities(), router.file()], [[], ""]);
});

test("the daemon carries out a persistent request once, and never one from flash", async () => {
  const persist = { Node_Config: { identity: [] } };
  using router = await Router.boot({ persist });
  const schema = withPersistColumns(BUILTIN_SCHEMA, new Map(Object.entries(persist)));
  await using stock = await new Stock(router).boot({ schema });
  await stock.startDaemon();
  const request = { module: "PSM", key: "erase_wan_ps", value: "true", os_persist: true };
  await stock.transact(wan(1), insert("Node_Config", request));
  await until("the answer", async () => (await stock.rows("Node_State")).length > 0);
  assert.deepEqual(await stock.priorities(), []);

  await stock.transact(wan(2), update("Node_Config", { persist: true }));
  await stock.untilStored(2, undefined);
  await (await stock.boot({ schema })).attached(2);
  const saved = `${router.path}/saved.json`;
  await stock.psm("export", saved);
  await stock.psm("erase");
  await stock.psm("import", saved);
  await stock.transact(wan(3));
  await stock.untilStored(2, 3, undefined);
  await stock.daemon.stop();
  assert.deepEqual([await stock.priorities(), await stock.rows("Node_State")], [[2, 3], []]);
});

test("a column that a conversion drops returns when the server is converted back", async () => {
  using router = await Router.boot();
  router.transact(wan(7));
  await using stock = await new Stock(router).boot();
  await stock.startDaemon();
  const convert = async (schema, attachments) => {
    await stock.client.call("set_db_change_aware", [true]);
    await stock.client.call("convert", ["Open_vSwitch", schema]);
    await stock.attached(attachments);
  };
  await convert(amended(BUILTIN_SCHEMA, ({ WAN_Config }) => delete WAN_Config.columns.priority), 2);
  await stock.transact(update("WAN_Config", { enable: false }));
  await until("the change", () => router.file().includes('"enable":false'));
  await convert(BUILTIN_SCHEMA, 3);
  const rows = await stock.rows("WAN_Config");
  assert.deepEqual(rows.map(({ enable, priority }) => [enable, priority]), [[false, 7]]);
});
