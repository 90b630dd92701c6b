// The life of `ovsagent serve`: starting, stopping, resuming, and a machine that lets it down.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { OvsdbClient } from "../../src/client/client.ts";
import { op, SCHEMA } from "../support/database.ts";
import { needs, testWith } from "../support/needs.ts";
import { OVSAGENT, run, startAgent, tempFolder, until } from "../support/processes.ts";

const FAKETIME = `/usr/lib/${Deno.build.arch}-linux-gnu/faketime/libfaketimeMT.so.1`;

function start(folder, { schema = SCHEMA, ...config } = {}, options = {}) {
  Deno.writeTextFileSync(`${folder.path}/schema.json`, JSON.stringify(schema));
  return startAgent(folder.path, { schema: "schema.json", ...config }, options);
}

async function call(agent, method, ...params) {
  using client = await OvsdbClient.connect(agent.socket);
  return await client.call(method, params);
}

const insert = (agent, name) => call(agent, "transact", "Test", op.insert("Item", { name }));

async function names(agent) {
  const [{ rows }] = await call(agent, "transact", "Test", op.select("Item", [], "name"));
  return rows.map((row) => row.name);
}

Deno.test("a killed agent resumes with its volatile rows, and SIGTERM stops it cleanly", async () => {
  using folder = tempFolder();
  await using first = await start(folder);
  await insert(first, "volatile");
  await first.stop("SIGKILL");
  assert(existsSync(first.socket));
  await using second = await start(folder);
  assert.deepEqual(await names(second), ["volatile"]);
  for (const path of [second.socket, `${folder.path}/run/conf.db`]) {
    assert.equal(Deno.statSync(path).mode & 0o777, 0o600);
  }
  assert.match((await second.cli("status")).stdout, /^database +Test 1.0.0: 1 rows/m);
  assert.equal((await second.stop()).code, 0);
  assert(!existsSync(second.socket));
  const down = await second.cli("status", "--json");
  assert.deepEqual([down.code, JSON.parse(down.stdout).healthy], [1, false]);
});

Deno.test("a second agent on the same run folder, state folder or socket is refused", async () => {
  using folder = tempFolder();
  await using agent = await start(folder);
  for (const clash of [{ runDir: "run" }, { stateDir: "state" }, { socket: "run/db.sock" }]) {
    const path = `${folder.path}/second.jsonc`;
    Deno.writeTextFileSync(path, JSON.stringify({ runDir: "run2", stateDir: "state2", ...clash }));
    const { code, stderr } = await run([...OVSAGENT, "--config", path, "serve"]);
    assert.equal(code, 1);
    assert.match(stderr, /another (agent is already using|server is listening)/);
  }
  assert.deepEqual(await names(agent), []);
});

Deno.test("a client's conversion outlasts a restart, until the configured schema changes", async () => {
  using folder = tempFolder();
  const versionAfterStart = async (schema, action) => {
    await using agent = await start(folder, { schema });
    await action?.(agent);
    assert.deepEqual(await names(agent), ["kept"]);
    return (await call(agent, "get_schema", "Test")).version;
  };
  await versionAfterStart(SCHEMA, async (agent) => {
    await insert(agent, "kept");
    await call(agent, "convert", "Test", { ...SCHEMA, version: "2.0.0" });
  });
  assert.equal(await versionAfterStart(SCHEMA), "2.0.0");
  assert.equal(await versionAfterStart({ ...SCHEMA, version: "3.0.0" }), "3.0.0");
  assert.equal(await versionAfterStart(SCHEMA), "1.0.0");
});

Deno.test("no conversion leaves a remote's row without its role or read_only", async () => {
  const limits = { role: { type: "string" }, read_only: { type: "boolean" } };
  const managers = { type: { key: { type: "uuid", refTable: "Manager" }, min: 0, max: 1 } };
  const configWith = (managerColumns, mountColumns = limits) => {
    const tableWith = (columns) => ({ columns: { target: { type: "string" }, ...columns } });
    const tables = {
      Root: { columns: { managers } },
      Manager: tableWith(managerColumns),
      Mount: tableWith(mountColumns),
    };
    return { schema: { name: "Test", tables }, remotes: ["db:Test,Root,managers"] };
  };
  for (const row of [{ role: "parental" }, { read_only: true }]) {
    using folder = tempFolder();
    const [column] = Object.keys(row);
    {
      await using agent = await start(folder, configWith(limits));
      const convert = (...columns) => call(agent, "convert", "Test", configWith(...columns).schema);
      await call(agent, "transact", "Test", op.insert("Manager", row), op.insert("Mount", row));
      await assert.rejects(convert({}), RegExp(column));
      const ephemeral = { ...limits[column], ephemeral: true };
      await assert.rejects(convert({ [column]: ephemeral }), RegExp(column));
      await convert({ [column]: limits[column] }, {}); // No remote is a row of Mount.
    }
    await using agent = await start(folder, configWith({}));
    assert.deepEqual(await call(agent, "transact", "Test", op.select("Manager", [])), [{
      rows: [],
    }]);
    await until("the report", () => /cannot resume.*full rights/.test(agent.stderr));
  }
});

Deno.test("a log that cannot be read is set aside, and the agent starts", async () => {
  using folder = tempFolder();
  Deno.mkdirSync(`${folder.path}/run`);
  Deno.writeTextFileSync(`${folder.path}/run/conf.db`, "rubbish");
  await using agent = await start(folder);
  assert.deepEqual(await names(agent), []);
  await until("the report", () => /cannot resume.*not an OVSDB database file/.test(agent.stderr));
  assert.equal(Deno.readTextFileSync(`${folder.path}/run/conf.db.unused`), "rubbish");
});

testWith(
  [needs.program("prlimit")],
  "out of descriptors, new clients are refused and others commit",
  async () => {
    using folder = tempFolder();
    await using agent = await startAgent(folder.path, {}, { under: ["prlimit", "--nofile=80:80"] });
    using clients = new DisposableStack();
    const first = clients.use(await OvsdbClient.connect(agent.socket));
    let last;
    for (let i = 0; i < 80; i++) last = clients.use(await OvsdbClient.connect(agent.socket));
    assert.match((await last.closed).message, /out of file descriptors \(ulimit -n is 80\)/);
    await first.transact("Open_vSwitch", [
      op.insert("WAN_Config", { type: "dhcp", os_persist: true }),
    ]);
    clients.dispose();
    await until("room again", () => call(agent, "echo").catch(() => false));
  },
);

testWith(
  [needs.root(), needs.program("unshare")],
  "a full runDir fails transactions and nothing else",
  async () => {
    using folder = tempFolder();
    const runDir = `${folder.path}/run`;
    Deno.mkdirSync(runDir);
    const under = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      'mount -t tmpfs -o size=64k tmpfs "$0" && exec "$@"',
      runDir,
    ];
    await using agent = await start(folder, { socket: "db.sock" }, { under });
    const inside = `/proc/${agent.pid}/root${runDir}`;
    await insert(agent, "before");
    assert.throws(() => Deno.writeFileSync(`${inside}/filler`, new Uint8Array(65536)), /No space/);
    const [, failure] = await insert(agent, "x".repeat(10_000));
    assert.deepEqual([failure.error, /No space left/.test(failure.details)], ["I/O error", true]);
    assert.deepEqual(await names(agent), ["before"]);
    Deno.removeSync(`${inside}/filler`);
    await insert(agent, "after");
    const query = JSON.stringify(["Test", op.select("Item", [], "name")]);
    Deno.copyFileSync(`${inside}/conf.db`, `${folder.path}/copy.db`);
    const { stdout, stderr } = await run([
      ...OVSAGENT,
      "ovsdb-tool",
      "query",
      `${folder.path}/copy.db`,
      query,
    ]);
    assert.deepEqual([JSON.parse(stdout), stderr], [[{
      rows: [{ name: "before" }, { name: "after" }],
    }], ""]);
  },
);

testWith(
  [needs.file(FAKETIME)],
  "waits keep their time when the clock jumps by years",
  async () => {
    using folder = tempFolder();
    const clock = `${folder.path}/clock`,
      setClock = (offset) => Deno.writeTextFileSync(clock, offset);
    setClock("-20y");
    const env = {
      LD_PRELOAD: FAKETIME,
      FAKETIME_TIMESTAMP_FILE: clock,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
    };
    await using agent = await start(folder, {}, { env });
    using client = await OvsdbClient.connect(agent.socket);
    const wait = (timeout) =>
      client.transact("Test", [{
        op: "wait",
        table: "Item",
        where: [],
        until: "!=",
        rows: [],
        timeout,
      }]);
    const long = wait(600_000), short = assert.rejects(wait(300), /timed out/);
    await client.call("echo", []);
    setClock("-30y");
    await short;
    setClock("+10y");
    await insert(agent, "in the future");
    assert.deepEqual(await long, [{}]);
    const [, date] = /"_date":(\d+)/.exec(Deno.readTextFileSync(`${folder.path}/run/conf.db`));
    assert(
      new Date(Number(date)).getFullYear() >= new Date().getFullYear() + 9,
      "the clock did not jump",
    );
  },
);

Deno.test("a log whose snapshot is damaged is kept, and the seed is applied again", async () => {
  using folder = tempFolder();
  const log = `${folder.path}/run/conf.db`, config = { seed: "seed.jsonc" };
  Deno.writeTextFileSync(
    `${folder.path}/seed.jsonc`,
    JSON.stringify([op.insert("Item", { name: "seeded" })]),
  );
  await (await start(folder, config)).stop();
  Deno.writeTextFileSync(log, Deno.readTextFileSync(log).replace("seeded", "SEEDED"));
  await using agent = await start(folder, config);
  assert.deepEqual(await names(agent), ["seeded"]);
  assert.match(Deno.readTextFileSync(`${log}.unused`), /SEEDED/);
});
