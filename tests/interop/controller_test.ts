// Mutual TLS with Debian's ovsdb-client and certificates from ovs-pki, and OpenSync's boot.
import assert from "node:assert/strict";
import { OvsdbClient } from "../../src/client/client.ts";
import { needs, OPENSYNC_SCHEMA, testWith } from "../support/needs.ts";
import { freePort, ovsIn, setManager, setSsl, VSWITCH_SCHEMA } from "../support/ovsdb_server.ts";
import { issue, ovsPki, tlsArguments } from "../support/pki.ts";
import {
  mustRun,
  OVSAGENT,
  startAgent,
  startServer,
  tempFolder,
  until,
} from "../support/processes.ts";

const NEEDS = ["ovsdb-client", "ovs-pki", "openssl"].map(needs.program);
const DB = "Open_vSwitch";
const MANAGERS = "db:Open_vSwitch,Open_vSwitch,manager_options";
const SSL_COLUMNS = {
  privateKey: "db:Open_vSwitch,SSL,private_key",
  certificate: "db:Open_vSwitch,SSL,certificate",
  caCert: "db:Open_vSwitch,SSL,ca_cert",
};
const WAN_ROW = { enable: true, priority: 10, type: "dhcp", os_persist: true };

let pkiMade;
/** Made once, because RSA keys are slow to make. */
function pki() {
  if (pkiMade === undefined) {
    const folder = tempFolder();
    addEventListener("unload", folder[Symbol.dispose]);
    pkiMade = ovsPki(folder.path);
  }
  return pkiMade;
}

/** An identity from a new CA that has exactly the name of the CA in `caCert`. */
async function fromNamesake(folder, caCert, options) {
  const { privateKey } = await issue(folder, "key"), certificate = `${privateKey}.ca`;
  await mustRun(["openssl", "x509", "-in", caCert, "-key", privateKey, "-out", certificate]);
  return await issue(folder, "impostor", { issuer: { privateKey, certificate }, ...options });
}

testWith(NEEDS, "pssl: serves the real client, but only with a good certificate", async () => {
  using folder = tempFolder();
  const { router, controller } = await pki(), ovs = ovsIn(folder.path);
  await ovs.mustRun("ovsdb-tool", "create", "conf.db", VSWITCH_SCHEMA);
  await using server = await ovs.startServer("--remote=pssl:0:127.0.0.1", ...tlsArguments(router));
  const [, port] = await until("the port", () => /on port (\d+)/.exec(server.stderr));
  const listAs = (identity) => {
    const tls = tlsArguments({ ...identity, caCert: controller.caCert });
    return ovs.run("ovsdb-client", ...tls, "list-dbs", `ssl:127.0.0.1:${port}`);
  };
  assert.equal((await listAs(controller)).stdout, "Open_vSwitch\n_Server\n");

  const privateKey = router.caCert.replace("cacert.pem", "private/cakey.pem");
  const issuer = { certificate: router.caCert, privateKey };
  const refusals = [
    [await issue(folder.path, "old", { issuer, days: -1 }), /expired/],
    [router, /not signed by the CA/],
    [await fromNamesake(folder.path, router.caCert), /not signed by the CA/],
  ];
  for (const [identity, reason] of refusals) {
    server.stderr = "";
    const { code, stdout } = await listAs(identity);
    assert.deepEqual([code, stdout], [1, ""]);
    await until(`${reason} in the log`, () => reason.test(server.stderr));
  }
  // ovsdb-client will not connect without a certificate.
  await ovs.run("openssl", "s_client", "-connect", `127.0.0.1:${port}`);
  await until("the refusal", () => server.stderr.includes("sent no certificate"));
});

/** The image's conf.db.bck, made as OpenSync's build makes it. */
async function makeSeed(ovs) {
  await ovs.mustRun("ovsdb-tool", "create", "conf.db.bck", OPENSYNC_SCHEMA);
  for (const [table, row] of [["Open_vSwitch", {}], ["AWLAN_Node", { id: "router-1" }]]) {
    const transaction = JSON.stringify([DB, { op: "insert", table, row }]);
    await ovs.mustRun("ovsdb-tool", "transact", "conf.db.bck", transaction);
  }
}

/** From the start scripts to the stop script, as OpenSync's connection manager and cloud act. */
async function playBoot(folder, socket, agentArgs) {
  const { router, controller } = await pki(), ovs = ovsIn(folder);
  assert.match(await ovs.mustRun("ovsdb-client", "list-dbs", `unix:${socket}`), /^Open_vSwitch$/m);
  await ovs.mustRun(...OVSAGENT, ...agentArgs, "psm", "--restore");

  using cm = await OvsdbClient.connect(socket);
  let manager;
  await cm.monitor(DB, { Manager: {} }, ({ Manager = {} }) => {
    for (const update of Object.values(Manager)) manager = update.new;
  });
  const status = () => Object.fromEntries(manager.status[1]);
  await cm.transact(DB, [
    { op: "comment", comment: "cm" },
    ...setSsl(router),
    ...setManager({ target: "", inactivity_probe: 30000 }),
  ]);
  const port = freePort();
  const cloud = (identity, command, ...args) => [
    ...["ovsdb-client", "--timeout=40", "--format=csv", ...tlsArguments(identity)],
    ...[command, `pssl:${port}:127.0.0.1`, ...args],
  ];

  // The cloud reads, and follows a change.
  await using reader = ovs.start(...cloud(controller, "monitor", "WAN_Config", "priority,type"));
  const row = { target: `ssl:[127.0.0.1]:${port}`, max_backoff: 1000 };
  await cm.transact(DB, [{ op: "update", table: "Manager", where: [], row }]);
  await until("is_connected", () => manager.is_connected);
  assert.equal(status().state, "ACTIVE");
  await until("the restored row", () => reader.stdout.includes("initial,10,dhcp"));
  assert.equal(reader.stdout.match(/initial/g).length, 1);
  await cm.transact(DB, [{ op: "update", table: "WAN_Config", where: [], row: { priority: 11 } }]);
  await until("the change", () => reader.stdout.includes("new,11,dhcp"));

  // It goes away, and an impostor takes its address.
  await reader.stop("SIGKILL");
  await until("the loss", () => !manager.is_connected);
  assert.match(status().sec_since_disconnect, /^\d+$/);
  const write = (id) =>
    JSON.stringify([DB, { op: "update", table: "AWLAN_Node", where: [], row: { id } }]);
  const nodeId = async () =>
    (await cm.transact(DB, [{ op: "select", table: "AWLAN_Node", where: [] }]))[0].rows[0].id;
  const impostor = await fromNamesake(folder, router.caCert, { version1: true });
  await ovs.run(...cloud({ ...impostor, caCert: controller.caCert }, "transact", write("stolen")));
  await until("the refusal", () => /version 1/.test(status().last_error));
  assert.equal(await nodeId(), "router-1");

  // It is back, is dialled again, and writes.
  const reply = await ovs.mustRun(...cloud(controller, "transact", write("claimed")));
  assert.deepEqual([reply, await nodeId()], ['[{"count":1}]\n', "claimed"]);

  const unlink = { manager_options: ["set", []] };
  const stop = JSON.stringify([DB, { op: "update", table: DB, where: [], row: unlink }]);
  await ovs.mustRun("ovsdb-client", "transact", `unix:${socket}`, stop);
  await until("the row to go", () => manager === undefined);
}

/** An earlier life of the router, which leaves one persistent row on flash. */
async function leaveRowOnFlash(folder, config) {
  await using agent = await startAgent(folder, config);
  using client = await OvsdbClient.connect(agent.socket);
  await client.transact(DB, [{ op: "insert", table: "WAN_Config", row: WAN_ROW }]);
  await agent.stop("SIGKILL");
  Deno.removeSync(`${folder}/run`, { recursive: true });
  return agent.configPath;
}

testWith(
  [...NEEDS, needs.shared()],
  "OpenSync boots on `serve` and reaches its cloud",
  async () => {
    using folder = tempFolder();
    await makeSeed(ovsIn(folder.path));
    const config = {
      schema: OPENSYNC_SCHEMA,
      seed: "conf.db.bck",
      remotes: [MANAGERS],
      tls: SSL_COLUMNS,
    };
    await leaveRowOnFlash(folder.path, config);
    await using agent = await startAgent(folder.path, config);
    await playBoot(folder.path, agent.socket, ["--config", agent.configPath]);
    assert.equal((await agent.stop()).code, 0);
  },
);

testWith(
  [...NEEDS, needs.shared(), needs.root(), needs.program("unshare")],
  "OpenSync boots on its own ovsdb-server command line and reaches its cloud",
  async () => {
    using folder = tempFolder();
    const { path } = folder;
    await makeSeed(ovsIn(path));
    const configPath = await leaveRowOnFlash(path, { schema: OPENSYNC_SCHEMA });
    Deno.mkdirSync(`${path}/run`);
    Deno.copyFileSync(`${path}/conf.db.bck`, `${path}/conf.db`);
    // The paths are fixed, so the server gets a /var/run of its own.
    const ownVarRun = [
      "unshare",
      "--mount",
      "sh",
      "-ec",
      'mount --bind run /var/run; exec "$@"',
      "-",
    ];
    const command = [
      ...[...ownVarRun, ...OVSAGENT, "ovsdb-server", `${path}/conf.db`],
      "--remote=punix:/var/run/db.sock",
      "--remote=db:Open_vSwitch,Open_vSwitch,manager_options",
      "--private-key=db:Open_vSwitch,SSL,private_key",
      "--certificate=db:Open_vSwitch,SSL,certificate",
      "--ca-cert=db:Open_vSwitch,SSL,ca_cert",
      "--pidfile=/var/run/ovsdb-server.pid",
    ];
    const options = { cwd: path, env: { OVS_SYSLOG_METHOD: "null" } };
    await using server = await startServer(command, `${path}/run/db.sock`, options);
    await playBoot(path, server.socket, ["--config", configPath]);
    assert.equal(Deno.readTextFileSync(`${path}/run/ovsdb-server.pid`), `${server.pid}\n`);
    assert.match(await ovsIn(path).mustRun("ovsdb-tool", "-mm", "show-log"), /id=claimed/);
    assert.equal((await server.stop()).code, 0);
  },
);
