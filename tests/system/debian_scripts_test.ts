// Debian's own ovs-ctl, ovn-ctl and logrotate files, unchanged, with ovsagent in place of
// ovsdb-server and ovsdb-tool. Each test has its own mounts, network and processes.
import assert from "node:assert/strict";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { VSWITCH_SCHEMA } from "../support/ovsdb_server.ts";
import { issue, tlsArguments } from "../support/pki.ts";
import { mustRun, run, startProcess, tempFolder, until } from "../support/processes.ts";

const OVS_CTL = "/usr/share/openvswitch/scripts/ovs-ctl";
const OVN_CTL = "/usr/share/ovn/scripts/ovn-ctl";
const NEEDS = [needs.root(), ...["unshare", "logrotate", "openssl"].map(needs.program)];

/** As the packages leave a new system. Process 1 stays, to collect the daemons that end. */
const BOOT = `set -e
  for folder in /run /var/log /var/lib /etc/openvswitch; do mount -t tmpfs -o mode=755 none $folder; done
  mkdir /var/lib/openvswitch /var/lib/logrotate /var/log/openvswitch
  ln -s /var/lib/openvswitch/conf.db /etc/openvswitch/conf.db
  mount --bind "$0/bin/ovsagent" /usr/sbin/ovsdb-server
  mount --bind "$0/bin/ovsagent" /usr/bin/ovsdb-tool
  ip link set lo up
  echo booted
  sleep infinity & wait`;

async function bootMachine() {
  const folder = tempFolder();
  Deno.chmodSync(folder.path, 0o755);
  await mustRun([Deno.execPath(), "run", "-A", `${ROOT}/scripts/install.ts`, folder.path]);
  const namespaces = ["--mount", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"];
  const init = startProcess(["unshare", ...namespaces, "sh", "-c", BOOT, folder.path]);
  await until("the namespaces", () => init.stdout.includes("booted") || !init.running);
  assert(init.running, init.stderr);
  const own = `/proc/${init.pid}/ns`;
  const enter = [`--mount=${own}/mnt`, `--net=${own}/net`, `--pid=${own}/pid_for_children`];
  const shell = ["nsenter", ...enter, "sh", "-ec"];
  const env = { OVN_SYSCONFDIR: "/run/etc", OVN_DBDIR: "/var/lib/ovn", DENO_DIR: "/run/deno" };
  return {
    path: folder.path,
    /** Gives stdout and stderr together, and throws unless the status is 0. */
    async sh(script) {
      const { code, stdout } = await run([...shell, `exec 2>&1; ${script}`], { env });
      assert.equal(code, 0, `${script}\n${stdout}`);
      return stdout;
    },
    attempt: (script) => run([...shell, script], { env }),
    async [Symbol.asyncDispose]() {
      await init.stop("SIGKILL");
      folder[Symbol.dispose]();
    },
  };
}

/** An older release of a schema: one column fewer, and another version. */
function writeOlderSchema(from, to, table, column) {
  const schema = JSON.parse(Deno.readTextFileSync(from));
  delete schema.tables[table].columns[column];
  Deno.writeTextFileSync(to, JSON.stringify({ ...schema, version: "1.0.0", cksum: "1 2" }));
  return schema.version;
}

async function assertRotates({ sh }, logrotateFile, log) {
  await sh(`logrotate --force ${logrotateFile}`);
  const open = await sh("ls -l /proc/[0-9]*/fd 2>/dev/null | grep -o '/var/log/.*'");
  assert(open.split("\n").includes(log), open);
  // The C daemons' monitors are not ours to answer for.
  assert.doesNotMatch(open, /ovsdb-server.*(deleted|\.1)/);
}

testWith(
  [...NEEDS, needs.file(OVS_CTL)],
  "ovs-ctl runs ovsagent through its whole life",
  async () => {
    await using machine = await bootMachine();
    const { sh, attempt, path } = machine;
    const ctl = `${OVS_CTL} --no-ovs-vswitchd --no-force-corefiles --system-id=random`;
    const vsctl = "ovs-vsctl --no-wait --timeout=30";
    const version = writeOlderSchema(VSWITCH_SCHEMA, `${path}/old`, "Bridge", "datapath_version");

    const started = await sh(`${ctl} --db-schema=${path}/old start`);
    assert.match(started, /Creating empty database[^]*Enabling remote OVSDB managers/);
    assert.doesNotMatch(started, /failed/);
    assert.match(await sh("ovs-appctl -t ovsdb-server version"), /^ovsagent /);
    assert.equal(
      await sh("stat -c '%a %F' /etc/openvswitch/conf.db /var/lib/openvswitch/conf.db"),
      "777 symbolic link\n640 regular file\n",
    );
    // It also asks after ovs-vswitchd, and so exits 1.
    const status = async () => (await attempt(`${ctl} status`)).stdout;
    assert.match(await status(), /ovsdb-server is running with pid/);
    assert.match(await sh(`${ctl} start`), /already running/);
    await sh(`${vsctl} add-br kept -- set-manager ptcp:6640:localhost`);
    const overTcp = () => sh(`${vsctl} --retry --db=tcp:127.0.0.1:6640 list-br`);
    assert.equal(await overTcp(), "kept\n");

    await assertRotates(
      machine,
      "/etc/logrotate.d/openvswitch-switch",
      "/var/log/openvswitch/ovsdb-server.log",
    );

    // The managers were added by a control command, and the monitor's restart must keep them.
    await sh(`pid=$(cat /run/openvswitch/ovsdb-server.pid); kill -TRAP $pid
    while [ -d /proc/$pid ]; do sleep 0.1; done`);
    assert.equal(await overTcp(), "kept\n");
    assert.match(await sh("cat /var/log/openvswitch/ovsdb-server.log"), /died of SIGTRAP/);

    const restarted = await sh(`${ctl} restart`);
    assert.match(restarted, /Exiting ovsdb-server[^]*Backing up[^]*Compacting[^]*Converting/);
    assert.doesNotMatch(restarted, /failed|warning/);
    assert.equal(await sh("ovsdb-client get-schema-version"), `${version}\n`);
    assert.equal(await overTcp(), "kept\n");
    await sh("test -L /etc/openvswitch/conf.db");

    assert.match(await sh(`${ctl} stop`), /Exiting ovsdb-server/);
    assert.match(await status(), /ovsdb-server is not running/);
    const leftovers = () => sh("ls /run/openvswitch");
    await until(
      "all but the crashed server's socket to go",
      async () => /^[\w.-]+\.ctl\n$/.test(await leftovers()),
    );

    await sh("chown -R nobody:nogroup /var/lib/openvswitch /run/openvswitch /var/log/openvswitch");
    await sh(`${ctl} --ovs-user=nobody:nogroup start`);
    assert.equal(await overTcp(), "kept\n");
    const ids = "cat /proc/$(cat /run/openvswitch/ovsdb-server.pid)/task/*/status | grep '^[UG]id'";
    assert.deepEqual(new Set((await sh(ids)).match(/\d+/g)), new Set(["65534"]));
    await sh(`ovs-appctl -t ovsdb-server ovsdb-server/compact; ${ctl} stop`);
  },
);

testWith([...NEEDS, needs.file(OVN_CTL)], "ovn-ctl runs OVN's databases on ovsagent", async (t) => {
  await using machine = await bootMachine();
  const { sh, attempt, path } = machine;
  const nbctl = "ovn-nbctl --timeout=60";
  const sbctl = "ovn-sbctl --timeout=60";
  const nbSchema = "/usr/share/ovn/ovn-nb.ovsschema";
  const version = writeOlderSchema(nbSchema, `${path}/old`, "Logical_Switch", "other_config");

  await t.step("create, start, upgrade and status", async () => {
    await sh(`${OVN_CTL} --db-nb-schema=${path}/old start_ovsdb`);
    await sh(`${nbctl} ls-add kept`);
    assert.match(await sh(`${OVN_CTL} stop_ovsdb`), /Exiting ovnnb_db[^]*Exiting ovnsb_db/);
    const started = await sh(`${OVN_CTL} start_northd`);
    assert.match(started, /Converting database schema/);
    assert.doesNotMatch(started, /failed|warning/);
    const nbVersion = "ovsdb-client get-schema-version unix:/run/ovn/ovnnb_db.sock";
    assert.equal(await sh(nbVersion), `${version}\n`);
    await sh(`${OVN_CTL} promote_ovnnb`);
    assert.equal(
      await sh(`${OVN_CTL} status_ovnnb; ${OVN_CTL} status_ovnsb`),
      "running/active\n".repeat(2),
    );
    await sh(`${nbctl} --wait=sb lsp-add kept port`);
    assert.match(await sh(`${sbctl} lflow-list kept`), /ls_in_check_port_sec/);
  });

  await t.step("a chassis has the role that ovn-northd set up", async () => {
    const ca = await issue(path, "CA");
    const [central, one, two] = await Promise.all(
      ["central", "one", "two"].map((name) => issue(path, name, { issuer: ca })),
    );
    await sh(`${sbctl} set-ssl ${central.privateKey} ${central.certificate} ${central.caCert} \
      TLSv1.2 HIGH:!aNULL:!MD5 -- set-connection role=ovn-controller pssl:6642:127.0.0.1`);
    await until("the port", async () => /6642/.test(await sh("ss -Hltn")));
    const outcomeAs = async (chassis, words) => {
      const remote = `--db=ssl:127.0.0.1:6642 ${tlsArguments(chassis).join(" ")}`;
      const { code, stderr } = await attempt(`${sbctl} ${remote} ${words}`);
      return code === 0 ? "done" : /permission error/.exec(stderr)?.[0] ?? stderr;
    };
    const addChassis = (name, ip) =>
      `-- --id=@e create Encap type=geneve ip=${ip} chassis_name=${name} ` +
      `-- create Chassis name=${name} encaps=@e`;
    const steps = [
      [one, addChassis("one", "192.0.2.1"), "done"],
      [one, addChassis("two", "192.0.2.2"), "permission error"],
      [one, "set Chassis one other_config:a=b", "done"],
      [two, "set Chassis one other_config:a=c", "permission error"],
      [one, "lsp-bind port one", "done"],
      [one, "set Port_Binding port type=patch", "permission error"],
      [one, "set SB_Global . nb_cfg=9", "permission error"],
      [one, "--all destroy RBAC_Role", "permission error"],
      [two, "chassis-del one", "permission error"],
      [two, "lflow-list", "done"],
      [one, "chassis-del one", "done"],
    ];
    for (const [chassis, words, expected] of steps) {
      assert.equal(await outcomeAs(chassis, words), expected, words);
    }
  });

  await t.step("rotate the logs, restart and stop", async () => {
    await assertRotates(machine, "/etc/logrotate.d/ovn-common", "/var/log/ovn/ovsdb-server-sb.log");
    await sh(`${OVN_CTL} restart_northd`);
    assert.match(await sh(`${nbctl} --wait=sb sync; ${nbctl} ls-list`), /\(kept\)/);
    await sh(`${OVN_CTL} stop_northd`);
    assert.equal(await sh(`${OVN_CTL} status_ovnsb`), "not-running\n");
    await until(
      "every server to end",
      async () => !/ovsdb-server/.test(await sh("cat /proc/*/comm || :")),
    );
  });
});
