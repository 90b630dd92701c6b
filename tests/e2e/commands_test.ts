// The same commands through the command line, the database's connection and ubus.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { OvsdbClient } from "../../src/client/client.ts";
import { Connection, openSocket } from "../../src/client/connection.ts";
import { op } from "../support/database.ts";
import { OVSAGENT, run, startAgent, tempFolder, until } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

async function startAll(config = {}) {
  const stack = new AsyncDisposableStack();
  const { path } = stack.use(tempFolder());
  const router = stack.use(startRouter(path));
  const bridges = { br0: { ports: [] } };
  const settings = { ubusSocket: router.ubusSocket, wan: router.wan, bridges, workers: 1 };
  const agent = stack.use(await startAgent(path, { ...settings, ...config }));
  const connect = async (socket) => stack.use(new Connection(await openSocket(socket), socket));
  const connection = await connect(agent.socket);
  const hasObject = () => router.ubusd.objects.includes("ovsagent");
  await until("the object", hasObject);
  return Object.assign(stack, {
    ...{ path, router, agent, connect, connection, hasObject },
    transact: (...operations) => connection.call("transact", ["Open_vSwitch", ...operations]),
    rpc: (...params) => connection.call("ovsagent", params),
    ubus: (method, args) => router.ubusd.call("ovsagent", method, args),
    cli: async (...args) => JSON.parse((await agent.cli(...args, "--json")).stdout),
  });
}

const rule = (token, priority, more = {}) =>
  op.insert("Openflow_Config", { bridge: "br0", token, priority, action: "drop", ...more });

Deno.test("each read command answers alike in all three ways", async () => {
  await using all = await startAll();
  await all.transact(rule("low", 1), rule("dns", 9, { rule: "udp,udp_dst=53" }));
  await until("netifd", async () => (await all.rpc("wan")).state === "unused");
  const trace = { bridge: "br0", packet: "in_port=1,udp,udp_dst=53" };
  const cases = [
    ["status", {}, ["status"]],
    ["wan", {}, ["wan"]],
    ["history", {}, ["history"]],
    ["rules", { bridge: "br0" }, ["flow", "dump", "br0"]],
    ["trace", trace, ["flow", "trace", trace.bridge, trace.packet]],
  ];
  const steady = (result) => Array.isArray(result) ? result : { ...result, uptimeSeconds: 0 };
  for (const [name, args, words] of cases) {
    const expected = steady(await all.cli(...words));
    assert.deepEqual(steady(await all.rpc(name, args)), expected, name);
    const reply = await all.ubus(name, { ...args, ubus_rpc_session: "0".repeat(32) });
    assert.deepEqual(steady(Array.isArray(expected) ? reply[name] : reply), expected, name);
  }
  assert.deepEqual((await all.rpc("rules")).map(({ token }) => token), ["dns", "low"]);
});

Deno.test("write commands run on ubus, and never on the database's connection", async () => {
  await using all = await startAll();
  await assert.rejects(all.rpc("checkpoint", {}), { tag: "permission error" });
  assert.deepEqual(await all.ubus("checkpoint", { seconds: 30 }), { seconds: 30 });
  await all.transact(rule("doomed", 1));
  assert.deepEqual(await all.ubus("rollback"), { rolledBack: true });
  assert.deepEqual(await all.rpc("rules"), []);
  const { error } = await all.ubus("confirm");
  assert.equal(error.code, "command failed");
  assert.match(error.message, /^no checkpoint is open; rolled back/);

  all.router.ubusd.stop();
  await until("the socket to go", () => !existsSync(all.router.ubusSocket));
  all.router.ubusd.start();
  await until("the object, again", all.hasObject);
  assert.equal((await all.ubus("status")).pid, all.agent.pid);
});

Deno.test("a wrong call is refused with its cause", async () => {
  await using all = await startAll({ bridges: {} });
  const refusals = [
    [["stauts"], "unknown command", /did you mean "status"/],
    [["flow/stats"], "unknown command", /there is no command/],
    [[], "invalid argument", /\[NAME, \{ARGUMENTS\}\]/],
    [["status", []], "invalid argument", /\[NAME, \{ARGUMENTS\}\]/],
    [["rules", { brigde: "x" }], "invalid argument", /did you mean "bridge"/],
    [["trace", { bridge: "x" }], "invalid argument", /needs "packet"/],
    [["rules"], "command failed", /the agent has no bridge/],
  ];
  for (const [params, tag, details] of refusals) {
    await assert.rejects(all.rpc(...params), { tag, details });
  }
  assert.deepEqual((await all.ubus("checkpoint", { seconds: "5" })).error, {
    code: "invalid argument",
    message: 'seconds must be a whole number from 1 to 86400, not "5"',
    argument: "seconds",
  });
  await assert.rejects(all.ubus("flow/detach"), { status: 3 });
  const { code, stderr } = await all.agent.cli("checkpoint", "--seconds", "0");
  assert.deepEqual([code, stderr.includes("--seconds must be a whole number from 1")], [2, true]);
});

Deno.test("a client with a role runs no command", async () => {
  await using all = await startAll({ remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options"] });
  const target = `punix:${all.path}/role.sock`;
  await all.transact(
    { ...op.insert("Manager", { target, role: "guest" }), "uuid-name": "guest" },
    op.insert("Open_vSwitch", { manager_options: ["named-uuid", "guest"] }),
  );
  const guest = await until("the socket", () => all.connect(target.slice(6)).catch(() => {}));
  await assert.rejects(guest.call("ovsagent", ["status", {}]), { tag: "permission error" });
});

Deno.test("a list too long for ubus is refused, and comes whole in pages", async () => {
  await using all = await startAll();
  using client = await OvsdbClient.connect(all.agent.socket);
  const rules = Array.from(
    { length: 6000 },
    (_, i) => rule(`r${i}`, i, { rule: `tcp,tcp_dst=${i}` }),
  );
  await client.transact("Open_vSwitch", rules);
  assert.equal((await all.ubus("rules")).error.code, "too large");
  const uuids = [];
  for (
    let page;
    (page = (await all.ubus("rules", { limit: 2500, after: uuids.at(-1) })).rules).length;
  ) {
    uuids.push(...page.map(({ uuid }) => uuid));
  }
  // Requests that follow a command wait for it, so the answers come in order.
  const [whole, echo] = await Promise.all([all.rpc("rules"), all.connection.call("echo", [1])]);
  assert.deepEqual([uuids, echo], [whole.map(({ uuid }) => uuid).sort(), [1]]);
  assert.equal(uuids.length, 6000);
});

Deno.test("history names the tool or the manager's file, with the rows and no password", async () => {
  await using all = await startAll();
  const password = 'other_config::["map",[["username","u"],["password","hunter2"]]]';
  const { stdout } = await all.agent.cli("ovsh", "i", "WAN_Config", "type:=pppoe", password);
  const manager = `${all.path}/tidy.ts`;
  Deno.writeTextFileSync(
    manager,
    `import { connect } from "ovsagent/client";
    using db = await connect();
    await db.transact((tx) => tx.update("WAN_Config", {}, { priority: 3 }));`,
  );
  await run([...OVSAGENT, "--config", all.agent.configPath, "run", manager, "hunter2.ts"]);
  await all.transact(
    { op: "comment", comment: "ovs-vsctl: set WAN_Config x other_config:password=hunter2" },
    { op: "delete", table: "WAN_Config", where: [] },
  );
  const history = await all.rpc("history");
  assert.deepEqual(history.slice(0, 2).map(({ client }) => client.command), [
    "ovsagent ovsh",
    manager,
  ]);
  assert.deepEqual(
    history.map(({ tables }) => tables.WAN_Config.uuids),
    Array(3).fill([stdout.trim()]),
  );
  assert.doesNotMatch(JSON.stringify(history), /hunter2/);
  assert.match((await all.agent.cli("history")).stdout, /Z {2}ovsagent ovsh \(pid \d+\)\n/);
});

Deno.test("history names the LuCI user who ran a command, and never the login token", async () => {
  await using all = await startAll();
  const token = "5ec2e7".padEnd(32, "0");
  const undoAs = async (ubus_rpc_session) => {
    await all.ubus("checkpoint", { ubus_rpc_session });
    await all.transact(rule("doomed", 1));
    await all.ubus("rollback", { ubus_rpc_session });
    const { client, call } = (await all.rpc("history")).at(-1);
    assert.deepEqual(call, { command: "rollback" });
    return client;
  };
  assert.deepEqual(await undoAs(token), { agent: "rollback" }, "without rpcd");
  all.router.ubusd.addObject("session", {
    get: (args) => ({ values: args.ubus_rpc_session === token ? { username: "mum" } : {} }),
  });
  assert.deepEqual(await undoAs("0".repeat(32)), { agent: "rollback" });
  assert.deepEqual(await undoAs(token), { remote: "ubus", user: "mum" });

  await all.transact(rule("later", 1));
  assert.equal((await all.rpc("history")).at(-1).call, undefined);
  const { stdout } = await all.agent.cli("history");
  assert.match(stdout, /Z {2}mum in LuCI\n {2}command: rollback\n/);
  assert.doesNotMatch(stdout + all.agent.stderr, /5ec2e7/);
});
