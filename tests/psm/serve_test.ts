// The real agent, killed, locked out of its store and out of flash.
import assert from "node:assert/strict";
import { ConnectionError, OvsdbClient } from "../../src/client/client.ts";
import { callControl } from "../../src/client/control.ts";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { holdLock, NEEDS_PYTHON } from "../osps/support.ts";
import { runInProcess } from "../support/in_process.ts";
import { needs, testWith } from "../support/needs.ts";
import {
  OVSAGENT,
  run,
  startAgent,
  startProcess,
  startServer,
  tempFolder,
  until,
} from "../support/processes.ts";
import { Random, rounds } from "../support/random.ts";
import { amended, insert, pppoe, remove, update } from "./support.ts";

const DB = "Open_vSwitch";
const storeIn = (folder) => `${folder.path}/state/pdata/ovsdb_persist`;
const reboot = (folder) => Deno.removeSync(`${folder.path}/run`, { recursive: true });

async function rowsOf(client, table = "WAN_Config") {
  return (await client.transact(DB, [{ op: "select", table, where: [] }]))[0].rows;
}

Deno.test("SIGKILL under load loses no acknowledged change, and splits no transaction", async () => {
  using folder = tempFolder();
  const random = new Random(), is = (type) => [["type", "==", type]];
  // Step N leaves three rows, each with priority N. Every third one deletes, and so prunes.
  const step = (priority) => [
    ...priority % 3 === 1 ? [remove("WAN_Config", is("pppoe")), insert("WAN_Config", pppoe())] : [],
    ...priority === 1 ? [0, 1].map(() => insert("WAN_Config", pppoe("p", { type: "vlan" }))) : [],
    update("WAN_Config", { priority }),
  ];
  let acknowledged = 0, sent = 0;
  for (let round = 0; round <= rounds(8); round++) {
    await using agent = await startAgent(folder.path);
    using client = await OvsdbClient.connect(agent.socket);
    const found = (await rowsOf(client)).map(({ priority }) => priority), [reached = 0] = found;
    assert.deepEqual(found, round === 0 ? [] : [reached, reached, reached]);
    assert(acknowledged <= reached && reached <= sent, `${acknowledged} <= ${reached} <= ${sent}`);

    acknowledged = sent = reached;
    const killAfter = reached + 1 + random.below(30);
    const keepSending = async () => {
      for (;;) {
        const number = ++sent;
        await client.transact(DB, step(number));
        acknowledged = number;
        if (number === killAfter) setTimeout(() => agent.stop("SIGKILL"), random.below(3));
      }
    };
    await Promise.all([0, 1, 2].map(() => assert.rejects(keepSending, ConnectionError)));
    await agent.exited;
    if (round % 3 !== 0) reboot(folder);
  }
});

testWith([NEEDS_PYTHON], "a locked store delays only the client that needs it", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  using writer = await OvsdbClient.connect(agent.socket);
  using other = await OvsdbClient.connect(agent.socket);
  await writer.transact(DB, [insert("WAN_Config", pppoe())]);
  await using holder = await holdLock(storeIn(folder));

  let isAnswered = false;
  const parked = writer.transact(DB, [update("WAN_Config", { priority: 11 })])
    .finally(() => isAnswered = true);
  await other.transact(DB, [update("WAN_Config", { status: "success" })]);
  assert.deepEqual([(await rowsOf(other))[0].priority, isAnswered], [10, false]);
  await holder.stop();
  await parked;
  assert.match(Deno.readTextFileSync(storeIn(folder)), /"priority":11/);
});

testWith(
  [needs.root(), needs.program("unshare")],
  "on a full tmpfs a write fails and changes nothing, and a delete still works",
  async () => {
    using folder = tempFolder();
    const config = `${folder.path}/ovsagent.jsonc`, state = `${folder.path}/state`;
    Deno.writeTextFileSync(config, '{"runDir": "run", "stateDir": "state"}');
    Deno.mkdirSync(state);
    const mount = [
      "unshare",
      "--mount",
      "sh",
      "-ec",
      'mount -t tmpfs -o size=32k flash "$0"; exec "$@"',
    ];
    await using agent = await startServer(
      [...mount, state, ...OVSAGENT, "--config", config, "serve"],
      `${folder.path}/run/db.sock`,
    );
    using client = await OvsdbClient.connect(agent.socket);
    const status = async () =>
      JSON.parse((await runInProcess("--config", config, "status", "--json")).stdout);
    const flash = `/proc/${agent.pid}/root${state}`, store = `${flash}/pdata/ovsdb_persist`;
    await client.transact(DB, [insert("WAN_Config", pppoe("hunter2"))]);
    assert.throws(() => Deno.writeFileSync(`${flash}/filler`, new Uint8Array(32768)), /No space/);

    const before = Deno.readFileSync(store), big = pppoe("x".repeat(5000), { priority: 1 });
    await assert.rejects(
      client.transact(DB, [insert("WAN_Config", big), insert("WAN_Config", { type: "dhcp" })]),
      /I\/O error: cannot write .*ovsdb_persist: No space left on device$/,
    );
    assert.deepEqual([(await rowsOf(client)).length, Deno.readFileSync(store)], [1, before]);
    assert.equal((await status()).healthy, false);
    await client.transact(DB, [insert("WAN_Config", pppoe("small", { priority: 2 }))]);
    await client.transact(DB, [remove("WAN_Config", [["priority", "==", 10]])]);
    assert.match((await status()).persistence.lastError, /cannot prune: No space/);

    Deno.removeSync(`${flash}/filler`);
    await client.transact(DB, [insert("WAN_Config", big)]);
    const file = Deno.readFileSync(store);
    assert.deepEqual([(await status()).healthy, /hunter2/.test(Deno.readTextFileSync(store))], [
      true,
      false,
    ]);
    await agent.stop("SIGKILL");
    reboot(folder);
    Deno.mkdirSync(`${state}/pdata`);
    Deno.writeFileSync(storeIn(folder), file);
    await using next = await startAgent(folder.path);
    using reader = await OvsdbClient.connect(next.socket);
    assert.deepEqual((await rowsOf(reader)).map(({ priority }) => priority).sort(), [1, 2]);
    assert.doesNotMatch(agent.stderr, /hunter2|xxxx/);
  },
);

Deno.test("beside the agent, psm --restore waits for it, and it and the daemon do nothing", async () => {
  using folder = tempFolder();
  const configPath = `${folder.path}/ovsagent.jsonc`;
  Deno.writeTextFileSync(configPath, '{"runDir": "run", "stateDir": "state"}');
  const psm = (...args) => runInProcess("--config", configPath, "psm", ...args);
  const absent = await psm("--restore", "--timeout", "0");
  assert.deepEqual([absent.code, /is the server running/.test(absent.stderr)], [1, true]);

  await using daemon = startProcess([...OVSAGENT, "--config", configPath, "psm"]);
  const early = psm("--restore");
  await using agent = await startAgent(folder.path);
  assert.deepEqual(await early, { code: 0, stdout: "", stderr: "" });
  using client = await OvsdbClient.connect(agent.socket);
  await until("the daemon", () => daemon.stderr.includes("standing by"));
  await client.transact(DB, [insert("WAN_Config", pppoe())]);
  assert.equal((await psm("-v", "-r")).code, 0);
  assert.equal((await daemon.stop()).code, 0);
  assert.deepEqual([(await rowsOf(client)).length, Deno.statSync(storeIn(folder)).size], [1, 244]);

  assert.match(
    (await psm("list")).stdout,
    /^5ca834cd6d66 {2}WAN_Config {2}{.*"password","\*+".*}\n$/,
  );
  const { stdout } = await runInProcess("--config", configPath, "status");
  assert.match(stdout, /persistence +1 row in .*\n +flash since start: 244 bytes written, 2 syncs/);
  await psm("export", `${folder.path}/saved.json`);
  assert.equal((await psm("erase")).stdout, "erased 1 row\n");
  assert.deepEqual(await rowsOf(client), []);
  assert.equal((await psm("import", `${folder.path}/saved.json`)).stdout, "imported 1 row\n");
  assert.equal((await rowsOf(client)).length, 1);

  await agent.stop();
  await psm("erase");
  await using resumed = await startAgent(folder.path);
  using reader = await OvsdbClient.connect(resumed.socket);
  assert.deepEqual(await rowsOf(reader), []);
});

Deno.test("after psm erase no file holds a password, with the agent running or stopped", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  const psm = (...args) => runInProcess("--config", agent.configPath, "psm", ...args);
  const filesWithPassword = async () => (await run(["grep", "-rl", "hunter2", folder.path])).stdout;
  for (const isRunning of [true, false]) {
    using client = await OvsdbClient.connect(agent.socket);
    await client.transact(DB, [insert("WAN_Config", pppoe("hunter2"))]);
    for (const suffix of ["unused", "damaged.2"]) {
      Deno.copyFileSync(`${folder.path}/run/conf.db`, `${folder.path}/run/conf.db.${suffix}`);
    }
    if (!isRunning) await agent.stop();
    assert.notEqual(await filesWithPassword(), "");
    assert.equal((await psm("erase")).code, 0);
    assert.equal(await filesWithPassword(), "");
  }
});

testWith(
  [needs.root(), needs.program("unshare")],
  "stored rows that runDir has no room for are served without a log",
  async () => {
    using folder = tempFolder();
    const large = pppoe("x".repeat(100_000));
    const store = rowStoreAt(`${folder.path}/state`);
    store.batch(() => new RowStore(store).add(encodeContent({ table: "WAN_Config", row: large })));
    Deno.mkdirSync(`${folder.path}/run`);
    const mount = 'mount -t tmpfs -o size=64k ram "$0"; exec "$@"';
    const under = ["unshare", "--mount", "sh", "-ec", mount, `${folder.path}/run`];
    await using agent = await startAgent(folder.path, { socket: "db.sock" }, { under });
    using client = await OvsdbClient.connect(agent.socket);
    await client.transact(DB, [insert("WAN_Config", pppoe("small", { priority: 2 }))]);
    assert.equal((await rowsOf(client)).length, 2);
    const control = `/proc/${agent.pid}/root${folder.path}/run/ovsagent.ctl`;
    const { problems } = JSON.parse(await callControl(control, "status"));
    assert.match(problems.join(), /^the database has no log.*No space left on device$/);
  },
);

Deno.test("history names the command or the event that changed the stored rows", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  using client = await OvsdbClient.connect(agent.socket);
  await client.call("set_db_change_aware", [true]);
  const ovsagent = (...args) => runInProcess("--config", agent.configPath, ...args);
  const saved = `${folder.path}/saved.json`;
  await client.transact(DB, [insert("WAN_Config", pppoe())]);
  await ovsagent("psm", "export", saved);
  await ovsagent("psm", "erase");
  await ovsagent("psm", "import", saved);

  const schema = await client.call("get_schema", [DB]);
  await client.call("convert", [
    DB,
    amended(schema, (all) => delete all.WAN_Config.columns.priority),
  ]);
  await client.call("convert", [DB, schema]);
  const request = { module: "PSM", key: "erase_wan_ps", value: "true" };
  await client.transact(DB, [insert("Node_Config", request)]);
  await until("the answer", async () => (await rowsOf(client, "Node_State")).length > 0);

  const { stdout } = await ovsagent("history");
  const entries = stdout.matchAll(/ {2}ovsagent \(([a-z ]+)\)\n {2}WAN_Config: (\w+) 1/g);
  assert.deepEqual(Array.from(entries, ([, cause, change]) => [cause, change]), [
    ["psm erase", "delete"],
    ["psm import", "insert"],
    ["conversion", "update"],
    ["erase request", "delete"],
  ]);
});
