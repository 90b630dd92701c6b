// `ovsagent doctor` with a real agent, running and down.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { Agent } from "../../src/agent/agent.ts";
import { loadConfig } from "../../src/agent/config.ts";
import { examineWithoutAgent } from "../../src/agent/doctor/without_agent.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { connect } from "../../src/client/mod.ts";
import { NoAnswer } from "../../src/client/transport.ts";
import { ManagerHost } from "../../src/manager/host.ts";
import { Log } from "../../src/server/daemon/log.ts";
import { runInProcess } from "../support/in_process.ts";
import { needs, testWith } from "../support/needs.ts";
import { issue } from "../support/pki.ts";
import { mustRun, OVSAGENT, run, startAgent, tempFolder, until } from "../support/processes.ts";
import { assertFound, named, readReport } from "./support.ts";

const LOGIN = 'other_config::["map",[["username","alice"],["password","hunter2"]]]';

function configure({ path }, config = {}) {
  const text = JSON.stringify({ runDir: "run", stateDir: "state", ...config });
  Deno.writeTextFileSync(`${path}/ovsagent.jsonc`, text);
}

const cli = ({ path }, ...args) => runInProcess("--config", `${path}/ovsagent.jsonc`, ...args);
async function insert(folder, ...args) {
  const { code, stderr } = await cli(folder, "ovsh", "i", ...args);
  assert.equal(code, 0, stderr);
}
const doctor = async (folder) => readReport(await cli(folder, "doctor", "--json"));

Deno.test("a healthy agent passes, and a controller gets the same report", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  const findings = await doctor(folder);
  assert.deepEqual(findings.filter(({ result }) => result === "failed"), []);
  assertFound(findings, "agent", /^ok: \d+\.\d+\.\d+ has run for \d+ s/);
  assertFound(findings, "service", /^skipped: This is not OpenWrt/);
  assertFound(findings, "controller", /^skipped/);

  using db = await connect(`unix:${agent.socket}`);
  const outline = (list) => list.map(({ name, result }) => `${name} ${result}`);
  assert.deepEqual(outline(await db.call("doctor")), outline(findings));
});

Deno.test("the agent gathers its problems once for a report", async () => {
  using folder = tempFolder();
  // Router_State would gather them too, at times of its own.
  const schema = { name: "Open_vSwitch", tables: { T: { columns: { a: { type: "string" } } } } };
  Deno.writeTextFileSync(`${folder.path}/schema`, JSON.stringify(schema));
  configure(folder, { schema: "schema" });
  const config = loadConfig(`${folder.path}/ovsagent.jsonc`);
  await using stack = new AsyncDisposableStack();
  stack.adopt(await Agent.start(config, new Log({ level: "off" }), () => {}), (it) => it.stop());
  const { problems } = ManagerHost.prototype;
  stack.defer(() => ManagerHost.prototype.problems = problems);
  let calls = 0;
  ManagerHost.prototype.problems = () => [{ kind: "bug", text: `gathering ${++calls}` }];
  assertFound(await doctor(folder), "problems", /^warning: Gathering 1\./);
  assert.equal(calls, 1);
});

Deno.test("the text puts each fix under its finding", async () => {
  using folder = tempFolder();
  configure(folder);
  const { code, stdout } = await cli(folder, "doctor");
  assert.equal(code, 1);
  assert.match(stdout, /^FAILED +agent +The agent is down: .*\n +Fix: run `ovsagent serve`\.$/m);
  assert.match(stdout, /\n\n1 failed, \d warnings?\.\n$/);
});

Deno.test("an open checkpoint, a refused rule and an edited configuration are found", async () => {
  using folder = tempFolder();
  await using _ = await startAgent(folder.path, { bridges: { br0: { ports: [] } }, workers: 1 });
  await cli(folder, "checkpoint");
  await insert(folder, "Openflow_Config", "token:=t", "bridge:=br0", "rule:=tpc", "action:=drop");
  let findings = await doctor(folder);
  assertFound(findings, "agent", /^warning: .*undone in \d+ s\. Fix: run `ovsagent confirm`/);
  assertFound(
    findings,
    "problems",
    /^failed: 1 rule is not in force.* Fix: .*`ovsagent flow dump`/,
  );
  assertFound(findings, "configuration", /^ok/);

  await until("the edit to be noticed", async () => {
    configure(folder, { logLevel: "debug" });
    findings = await doctor(folder);
    return !named(findings, "configuration")[0].startsWith("ok");
  });
  assertFound(findings, "configuration", /^warning: .*has changed since the agent started/);
});

Deno.test("a configuration that cannot be read is a finding, with its place", async () => {
  using folder = tempFolder();
  configure(folder, { statedir: "x" });
  assertFound(
    await doctor(folder),
    "configuration",
    /^failed: .*jsonc:1:\d+: unknown key "statedir"/,
  );
});

Deno.test("no report quotes a password: not of a row, a held row or a faulty seed", async () => {
  using folder = tempFolder();
  const reports = [];
  {
    await using _ = await startAgent(folder.path);
    await insert(folder, "WAN_Config", "enable:=true", "type:=pppoe", "os_persist:=true", LOGIN);
    reports.push(await doctor(folder));
    assertFound(reports[0], "wan", /^warning: WAN_Config has rows, which are not applied/);
  }
  const schema = {
    name: "Open_vSwitch",
    version: "1.0.0",
    tables: { T: { columns: { a: { type: "string" } } } },
  };
  Deno.writeTextFileSync(`${folder.path}/schema`, JSON.stringify(schema));
  configure(folder, { schema: "schema" });
  reports.push(await doctor(folder));
  assertFound(
    reports[1],
    "problems",
    /^failed: 1 row of WAN_Config held on flash.* Fix: `ovsagent psm list`/,
  );

  const operation = { op: "insert", table: "WAN_Config", row: { type: "hunter2" } };
  Deno.writeTextFileSync(`${folder.path}/seed.json`, JSON.stringify([operation]));
  configure(folder, { seed: "seed.json" });
  reports.push(await doctor(folder));
  assertFound(reports[2], "configuration", /^failed: .*because of its seed \S+seed\.json:1/);
  assert.doesNotMatch(JSON.stringify(reports), /hunter2|alice/);
});

Deno.test("it changes no file: not on a new router, under a checkpoint or with damage", async () => {
  using folder = tempFolder();
  const assertUnchanged = async () => {
    const list = () => mustRun(["find", folder.path, "-printf", "%p %s %T@\\n"]);
    const before = await list();
    const findings = await doctor(folder);
    assert.equal(await list(), before);
    return findings;
  };
  configure(folder, { persist: { Open_vSwitch: {}, SSL: {}, Node_Config: {} } });
  await assertUnchanged();
  const stored = `${import.meta.dirname}/../psm/stored_by_0.2.0/open_checkpoint`;
  cpSync(stored, folder.path, { recursive: true });
  await assertUnchanged();
  Deno.removeSync(`${folder.path}/run`, { recursive: true });
  await assertUnchanged();
  const store = `${folder.path}/state/pdata/ovsdb_persist`;
  Deno.writeFileSync(store, Deno.readFileSync(store).fill(0x55, 40, 60));
  assert.match(named(await assertUnchanged(), "problems")[0], /^failed: .*damage/);
});

Deno.test("each controller has a finding, also a stored one while the agent is down", async () => {
  using folder = tempFolder();
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const reachable = `tcp:127.0.0.1:${listener.addr.port}`;
  const remotes = ["db:Open_vSwitch,Node_Config,value", "tcp:127.0.0.1:1"];
  const refused = /^failed: tcp:127.0.0.1:1 .*: Connection refused\. Fix: start the controller/;
  await using agent = await startAgent(folder.path, { remotes });
  await insert(
    folder,
    "Node_Config",
    "module:=m",
    "key:=k",
    `value:=${reachable}`,
    "os_persist:=true",
  );
  await until(
    "the dials",
    async () => !/connecting/.test(named(await doctor(folder), "controller")),
  );
  assertFound(await doctor(folder), "controller", /^ok: tcp:127.0.0.1:\d+ is connected/, refused);
  await agent.stop();
  assertFound(
    await doctor(folder),
    "controller",
    /^ok: tcp:127.0.0.1:\d+ is within reach/,
    refused,
  );
});

Deno.test("with the agent down, many rules are not restored, but all that is checked is", async () => {
  using folder = tempFolder();
  const remotes = ["db:Open_vSwitch,Node_Config,value"];
  await using agent = await startAgent(folder.path, { remotes });
  using client = await OvsdbClient.connect(agent.socket);
  const stored = (table, row) => ({ op: "insert", table, row: { ...row, os_persist: true } });
  await client.transact("Open_vSwitch", [
    ...Array.from(
      { length: 2000 },
      (_, n) => stored("Openflow_Config", { token: `rule ${n}`, bridge: "br0", action: "drop" }),
    ),
    stored("Openflow_Tag", { name: "kids" }),
    stored("Node_Config", { module: "m", key: "k", value: "tcp:127.0.0.1:1" }),
    stored("WAN_Config", { enable: true, type: "dhcp" }),
  ]);
  await agent.stop();
  const findings = await doctor(folder);
  assertFound(
    findings,
    "problems",
    /^skipped: Only the agent checks this many rows of Openflow_Config, Openflow_Tag\.$/,
    /^ok: The other stored rows can be restored/,
  );
  assertFound(findings, "controller", /^failed: tcp:127.0.0.1:1 is out of reach/);
  assertFound(findings, "wan", /^warning: WAN_Config has rows/);
});

testWith([needs.program("openssl")], "certificates that are wrong, old or absent", async () => {
  using folder = tempFolder();
  const certificatesWith = async (tls, remotes = []) => {
    configure(folder, { tls, remotes });
    return await doctor(folder);
  };
  const issuer = await issue(folder.path, "ca");
  const lasting = (days) => issue(folder.path, "router", { issuer, days });
  const good = await lasting(90);
  const expect = async (tls, pattern, remotes) =>
    assertFound(await certificatesWith(tls, remotes), "certificates", pattern);
  await expect(good, /^ok: The router's certificate lasts until \d{4}-/);
  await expect(await lasting(10), /^warning: The router's certificate expires on/);
  await expect(await lasting(-1), /^failed: The router's certificate expired on/);
  const oldCa = await issue(folder.path, "old ca", { days: -1 });
  await expect({ ...good, caCert: oldCa.certificate }, /^failed: The CA expired on/);
  await expect({ ...good, privateKey: issuer.privateKey }, /^failed: .*is not for the key/, [
    "pssl:0",
  ]);
  await expect({ ...good, privateKey: "absent" }, /^warning: .*cannot read private key/);

  const pasted = Deno.readTextFileSync(good.privateKey);
  const report = JSON.stringify(await certificatesWith({ ...good, privateKey: pasted }));
  assert(!report.includes(pasted.split("\n")[1].slice(-20)), report);
});

testWith(
  [needs.root(), needs.program("setpriv")],
  "a user without rights is told only that",
  async () => {
    using folder = tempFolder();
    await using _ = await startAgent(folder.path);
    const config = `${folder.path}/ovsagent.jsonc`;
    const command = ["setpriv", "--bounding-set=-all", ...OVSAGENT, "--config", config];
    for (const path of [`${folder.path}/run`, config]) {
      Deno.chownSync(path, 1, 1);
      Deno.chmodSync(path, 0o700);
      const findings = readReport(await run([...command, "doctor", "--json"]));
      assert.deepEqual(findings.map(({ name }) => name), ["system", "user", "the rest"]);
      assertFound(findings, "user", /^failed: .*Permission denied\. Fix: run this as root/);
    }
  },
);

Deno.test("an agent that does not answer is stuck, and is not to be started twice", async () => {
  using folder = tempFolder();
  configure(folder);
  const config = loadConfig(`${folder.path}/ovsagent.jsonc`);
  const findings = await examineWithoutAgent(config, new NoAnswer("ctl", 10_000));
  assertFound(findings, "agent", /^failed: The agent is stuck.* Fix: .*restart `ovsagent serve`/);
});
