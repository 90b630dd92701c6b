// Debian's own clients against `ovsagent ovsdb-server`, on Open vSwitch's own schema.
import assert from "node:assert/strict";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { ovsIn, VSWITCH_SCHEMA } from "../support/ovsdb_server.ts";
import { startOracle, tempFolder, until } from "../support/processes.ts";

const PYTHON = "/usr/bin/python3";
const NEEDS = [
  needs.program("ovsdb-server"),
  needs.program("ovsdb-client"),
  needs.program("ovs-vsctl"),
  needs.file(VSWITCH_SCHEMA),
];

async function switchIn(folder) {
  const ovs = ovsIn(folder);
  await ovs.mustRun("ovsdb-tool", "create", "conf.db", VSWITCH_SCHEMA);
  return {
    ovs,
    client: (...args) => ovs.mustRun("ovsdb-client", "--timeout=30", ...args),
    vsctl: (line) => ovs.mustRun("ovs-vsctl", "--no-wait", "--timeout=30", ...line.split(" ")),
  };
}

const shows = (process, text) => until(text, () => process.stdout.includes(text));
const request = (...operations) => JSON.stringify(["Open_vSwitch", ...operations]);

testWith(NEEDS, "ovs-vsctl and ovsdb-client work as they do with ovsdb-server", async (t) => {
  using folder = tempFolder();
  const { ovs, client, vsctl } = await switchIn(folder.path);
  await using server = await ovs.startServer();

  await t.step("ovs-vsctl builds a switch, and what it unlinks is collected", async () => {
    await vsctl("init");
    await vsctl("add-br br0 -- add-port br0 eth1 tag=7 -- add-bond br0 bond0 eth2 eth3");
    await vsctl("set Bridge br0 external_ids:owner=zoë other_config:a=b -- add-br br1");
    await vsctl(
      "-- --id=@p get Port eth1 -- --id=@m create Mirror name=m select_src_port=@p -- set Bridge br0 mirrors=@m",
    );
    assert.equal(await vsctl("list-ports br0"), "bond0\neth1\n");
    assert.equal(await vsctl("get Port eth1 tag"), "7\n");
    await vsctl("del-port eth1");
    assert.equal(await vsctl("get Mirror m select_src_port"), "[]\n");
    assert.equal(await vsctl("--bare --columns=name find Interface name=eth1"), "");
    await assert.rejects(vsctl("create Port name=bond0 -- add-br br0"), /already exists/);
  });

  await t.step("dump and the listings equal those of the real server on our file", async () => {
    Deno.copyFileSync(`${folder.path}/conf.db`, `${folder.path}/oracle.db`);
    await using oracle = await startOracle(folder.path, VSWITCH_SCHEMA);
    for (const command of ["dump", "list-dbs", "list-tables", "list-columns", "get-schema-cksum"]) {
      const [ours, theirs] = await Promise.all(
        [server, oracle].map(({ socket }) => client("--format=csv", command, `unix:${socket}`)),
      );
      assert.deepEqual(ours.split("\n").sort(), theirs.split("\n").sort(), command);
    }
  });

  await t.step("transact commits, and query does not", async () => {
    const bump = (by) => {
      const mutations = [["next_cfg", "+=", by]];
      return request({ op: "mutate", table: "Open_vSwitch", where: [], mutations });
    };
    const before = Number(await vsctl("get Open_vSwitch . next_cfg"));
    assert.equal(await client("transact", bump(10)), '[{"count":1}]\n');
    assert.equal(await client("query", bump(100)), '[{"count":1}]\n');
    assert.equal(Number(await vsctl("get Open_vSwitch . next_cfg")), before + 10);
  });

  await t.step("monitor-cond and monitor-cond-since show only the rows that match", async () => {
    for (const command of ["monitor-cond", "monitor-cond-since"]) {
      const args = ["Open_vSwitch", '[["name","==","br1"]]', "Bridge", "name,datapath_type"];
      await using monitor = ovs.start("ovsdb-client", "--format=csv", command, ...args);
      await shows(monitor, "initial");
      await vsctl(`set Bridge br0 datapath_type=unseen-${command}`);
      await vsctl(`set Bridge br1 datapath_type=seen-${command}`);
      await shows(monitor, `,seen-${command}`);
      assert.doesNotMatch(monitor.stdout, /br0|unseen/);
    }
  });

  await t.step("a lock passes to the next in line, and can be stolen", async () => {
    await using first = ovs.start("ovsdb-client", "lock", "L");
    await shows(first, '{"locked":true}');
    await using second = ovs.start("ovsdb-client", "lock", "L");
    await shows(second, '{"locked":false}');
    await first.stop();
    await shows(second, 'locked\n["L"]');
    await using _thief = ovs.start("ovsdb-client", "steal", "L");
    await shows(second, 'stolen\n["L"]');
  });

  await t.step("restore brings back what backup saved", async () => {
    const withoutUuids = async () =>
      (await client("--format=csv", "dump")).replace(/[\da-f-]{36}/g, "").split("\n").sort();
    const before = await withoutUuids();
    await ovs.mustRun("sh", "-c", "ovsdb-client backup > saved.db");
    await vsctl("del-br br0");
    assert.notDeepEqual(await withoutUuids(), before);
    await ovs.mustRun("sh", "-c", "ovsdb-client restore < saved.db");
    assert.deepEqual(await withoutUuids(), before);
  });

  await t.step("convert keeps the rows, and the real tool reads the converted file", async () => {
    const schema = JSON.parse(Deno.readTextFileSync(VSWITCH_SCHEMA));
    schema.version = "99.0.0";
    schema.tables.Bridge.columns.colour = { type: "string" };
    Deno.writeTextFileSync(`${folder.path}/new.ovsschema`, JSON.stringify(schema));
    assert.equal(await client("needs-conversion", "new.ovsschema"), "yes\n");
    await client("convert", "new.ovsschema");
    assert.equal(await client("needs-conversion", "new.ovsschema"), "no\n");
    assert.equal(await vsctl("list-br"), "br0\nbr1\n");
    assert.equal(await ovs.mustRun("ovsdb-tool", "db-version", "conf.db"), "99.0.0\n");
  });
});

testWith(
  [...NEEDS, needs.file("/usr/lib/python3/dist-packages/ovs")],
  "Python's IDL follows the database, and writes to it, across a crash of the server",
  async () => {
    using folder = tempFolder();
    const { ovs, vsctl } = await switchIn(folder.path);
    await using first = await ovs.startServer();
    await vsctl("init -- add-br kept -- add-br gone -- add-br hidden");
    const script = `${ROOT}/tests/interop/idl_client.py`;
    await using idl = ovs.start(PYTHON, script, VSWITCH_SCHEMA, `unix:${first.socket}`);
    await shows(idl, "gone kept;");

    await first.stop("SIGKILL");
    const where = [["name", "==", "gone"]];
    const [{ rows }] = JSON.parse(
      await ovs.mustRun("ovsdb-tool", "query", request({ op: "select", table: "Bridge", where })),
    );
    const mutations = [["bridges", "delete", rows[0]._uuid]];
    const unlink = { op: "mutate", table: "Open_vSwitch", where: [], mutations };
    await ovs.mustRun("ovsdb-tool", "transact", request(unlink));

    await using _second = await ovs.startServer();
    await vsctl("add-br new -- set Bridge new external_ids:question=open");
    await shows(idl, "\nkept new;\nsuccess");
    assert.equal(await vsctl("get Bridge new external_ids:question"), "answered\n");
    assert.doesNotMatch(idl.stdout, /hidden/);
  },
);
