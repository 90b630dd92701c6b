import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { VERSION } from "../../src/base/version.ts";
import { connect } from "../../src/client/mod.ts";
import { readIdentity } from "../../src/features/router_state/identity.ts";
import { needs, testWith } from "../support/needs.ts";
import { issue } from "../support/pki.ts";
import { sleep, startAgent, tempFolder, until } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

async function open(agent) {
  const db = await connect(`unix:${agent.socket}`);
  const state = async () => (await db.select("Router_State"))[0];
  return Object.assign(db, { state });
}

const isNear = (seconds, wanted) => Math.abs(Number(seconds) - wanted) < 30;

Deno.test("the row follows the agent's health, undoes edits, and is not stored", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path, { bridges: { br0: {} }, workers: 1 });
  using db = await open(agent);
  const first = await db.state();
  assert.partialDeepStrictEqual(first, {
    healthy: true,
    hostname: Deno.hostname(),
    agent_version: VERSION,
    schema_version: BUILTIN_SCHEMA.version,
    certificate_expires: undefined,
  });
  assert(isNear(first.boot_time, Date.now() / 1000 - Deno.osUptime()));

  await agent.cli("checkpoint");
  await db.transact((tx) => tx.update("Router_State", {}, { healthy: false, model: "forged" }));
  assert.deepEqual({ ...await db.state(), checkpoint: first.checkpoint }, first);
  await db.transact((tx) => tx.delete("Router_State", {}));
  assert.equal((await db.state()).healthy, true);
  assert.deepEqual(JSON.parse((await agent.cli("history", "--json")).stdout), []);
  await agent.cli("confirm");

  const log = () => Deno.readTextFileSync(`${folder.path}/run/conf.db`);
  const bad = { bridge: "br0", token: "bad", rule: "nonsense=1", action: "drop" };
  await db.transact((tx) => void tx.insert("Openflow_Config", bad));
  const sick = await until("a problem", async () => !(await db.state()).healthy && db.state());
  const { problems } = JSON.parse((await agent.cli("status", "--json")).stdout);
  assert.deepEqual(sick.problems, problems);
  assert(!log().includes(Deno.hostname()) && !log().includes('healthy":false'));
  await db.transact((tx) => tx.delete("Openflow_Config", {}));
  await until("health", async () => (await db.state()).healthy);
  assert.deepEqual([...Deno.readDirSync(`${folder.path}/state`)], []);
});

Deno.test("the row shows the checkpoint, the last rollback and the WAN, and is then quiet", async () => {
  using folder = tempFolder();
  using router = startRouter(folder.path);
  await using agent = await startAgent(folder.path, {
    wan: router.wan,
    ubusSocket: router.ubusSocket,
  });
  using db = await open(agent);
  await agent.cli("checkpoint", "--seconds", "600");
  const { checkpoint } = await db.state();
  assert(
    checkpoint.get("owner") === "" && isNear(checkpoint.get("deadline"), Date.now() / 1000 + 600),
  );
  await agent.cli("rollback");
  const { checkpoint: closed, last_rollback: last } = await db.state();
  assert.deepEqual([closed.size, last.get("cause"), last.get("reason")], [
    0,
    "command",
    "somebody asked for the rollback",
  ]);
  assert(isNear(last.get("time"), Date.now() / 1000));

  await db.transact((tx) => void tx.insert("WAN_Config", { enable: true, type: "dhcp" }));
  await until("the link", async () => (await db.state()).wan.get("state") === "up");
  const { link } = JSON.parse((await agent.cli("wan", "--json")).stdout);
  assert.deepEqual(Object.fromEntries((await db.state()).wan), {
    state: "up",
    type: "dhcp",
    address: link.ip,
    gateway: link.gateway,
    reason: "",
  });

  const version = async () =>
    (await agent.cli("ovsh", "-r", "s", "Router_State", "_version")).stdout;
  const before = await version();
  await agent.cli("confirm"); // It fails, and still makes the agent work the row out again.
  assert.equal(await version(), before);
});

testWith([needs.program("openssl")], "the row has the certificate's expiry", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path, {
    tls: await issue(folder.path, "us", { days: 9 }),
  });
  using db = await open(agent);
  assert(isNear((await db.state()).certificate_expires, Date.now() / 1000 + 9 * 86_400));
});

Deno.test("another schema's table is filled as far as it goes, and never stored", async () => {
  using folder = tempFolder();
  const columns = {
    healthy: { type: "boolean" },
    boot_time: { type: "string" },
    os_persist: { type: "boolean" },
  };
  const schema = `${folder.path}/other.json`;
  Deno.writeTextFileSync(
    schema,
    JSON.stringify({ name: "Other", tables: { Router_State: { columns } } }),
  );
  await using agent = await startAgent(folder.path, { schema });
  using db = await open(agent);
  const { _uuid, ...row } = await db.state();
  assert.deepEqual(row, { healthy: true, boot_time: "" });
});

Deno.test("the router's identity comes from OpenWrt's files, and is empty without them", () => {
  using folder = tempFolder();
  assert.deepEqual(readIdentity(folder.path), { model: "", board: "", serial: "", firmware: "" });
  const files = {
    "tmp/sysinfo/model": "Banana Pi BPI-R3\n",
    "tmp/sysinfo/board_name": "bananapi,bpi-r3\n",
    "sys/firmware/devicetree/base/serial-number": "A1B2\0",
    "etc/os-release": 'PRETTY_NAME="OpenWrt 24.10.0"\nOPENWRT_RELEASE="OpenWrt 24.10.0 r28427"\n',
  };
  for (const [path, text] of Object.entries(files)) {
    Deno.mkdirSync(`${folder.path}/${path.replace(/\/[^/]*$/, "")}`, { recursive: true });
    Deno.writeTextFileSync(`${folder.path}/${path}`, text);
  }
  assert.deepEqual(readIdentity(folder.path), {
    model: "Banana Pi BPI-R3",
    board: "bananapi,bpi-r3",
    serial: "A1B2",
    firmware: "OpenWrt 24.10.0 r28427",
  });
});

Deno.test("the row stays true in a database that is far past its limit", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path, { limits: { databaseBytes: 1 } });
  using db = await open(agent);
  await agent.cli("checkpoint");
  await agent.cli("rollback");
  const { healthy, last_rollback } = await db.state();
  assert.deepEqual([healthy, last_rollback.get("cause")], [true, "command"]);
});

Deno.test("a remote's row that names the agent's socket is a problem, and stops no start", async () => {
  using folder = tempFolder();
  // As on OpenWrt, where /var is a link to /tmp.
  Deno.symlinkSync("run", `${folder.path}/link`);
  const config = { remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options"] };
  const targets = ["punix:db.sock", `punix:${folder.path}/link/ovsagent.ctl`];
  {
    await using agent = await startAgent(folder.path, config);
    using db = await open(agent);
    await db.transact((tx) => {
      const rows = targets.map((target) => tx.insert("Manager", { target }));
      tx.insert("Open_vSwitch", { manager_options: rows });
    });
  }
  await using agent = await startAgent(folder.path, config);
  using db = await open(agent);
  assert.match((await db.state()).problems.join(), /refused: the agent listens there itself/);
  assert.equal((await agent.cli("status")).code, 0);
});

Deno.test("a client that connects to an idle agent reads what has changed with no event", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  await sleep(5500); // The poll finds no client, and pauses.
  Deno.removeSync(`${folder.path}/state`);
  Deno.writeTextFileSync(`${folder.path}/state`, "");
  using db = await open(agent);
  const { problems } = await until("the problem", async () => {
    const state = await db.state();
    return !state.healthy && state;
  });
  assert.match(problems[0], /state is not a folder/);
});
