// `ovsagent ovsdb-server` as init scripts and the real ovs-appctl drive it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import net from "node:net";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { freePort, ovsIn, VSWITCH_SCHEMA } from "../support/ovsdb_server.ts";
import { OVSAGENT, startAgent, tempFolder, until } from "../support/processes.ts";

const NEEDS = [needs.program("ovs-appctl"), needs.file(VSWITCH_SCHEMA)];
const SERVER = [...OVSAGENT, "ovsdb-server"];
const read = Deno.readTextFileSync;

async function folderWithDatabase() {
  const folder = tempFolder(), ovs = ovsIn(folder.path);
  await ovs.mustRun("ovsdb-tool", "create", "conf.db", VSWITCH_SCHEMA);
  return {
    ...folder,
    ovs,
    appctl: (...args) => ovs.mustRun("ovs-appctl", "-t", "ovsdb-server", ...args),
    leftovers: () =>
      [...Deno.readDirSync(folder.path)].map(({ name }) => name).filter((name) =>
        /\.(pid|ctl|sock)/.test(name)
      ),
  };
}

function isRunning(pid) {
  try {
    return !/\) Z/.test(read(`/proc/${pid}/stat`));
  } catch {
    return false;
  }
}

/** Daemons are not our children, so a failed test must end them by their pids. */
function daemons() {
  const pids = [];
  return {
    add: (pid) => (pids.push(Number(pid)), Number(pid)),
    [Symbol.dispose]: () => pids.filter(isRunning).forEach((pid) => Deno.kill(pid, "SIGKILL")),
  };
}

testWith(NEEDS, "ovs-appctl finds the server by its pid file, and controls it", async (t) => {
  using folder = await folderWithDatabase();
  const { ovs, appctl, path } = folder;
  await using server = await ovs.startServer("--pidfile", "--log-file");

  await t.step("version, list-commands and memory/show", async () => {
    assert.match(await appctl("version"), /^ovsagent \d/);
    assert.match(await appctl("list-commands"), /^ {2}ovsdb-server\/add-remote REMOTE$/m);
    assert.match(await appctl("memory/show"), /\bcells:\d+ .*\bsessions:0 /);
  });

  await t.step("add-db, list-dbs and remove-db", async () => {
    const schema = { name: "Other", tables: { T: { columns: { c: { type: "string" } } } } };
    Deno.writeTextFileSync(`${path}/other.ovsschema`, JSON.stringify(schema));
    await ovs.mustRun("ovsdb-tool", "create", "other.db", "other.ovsschema");
    await appctl("ovsdb-server/add-db", "other.db");
    assert.equal(await appctl("ovsdb-server/list-dbs"), "Open_vSwitch\nOther\n_Server\n");
    await assert.rejects(appctl("ovsdb-server/add-db", "other.db"), /exited 2: .*already open/);
    await assert.rejects(appctl("ovsdb-server/add-db", "absent.db"), /absent.db: No such file/);
    await assert.rejects(appctl("ovsdb-server/remove-db", "_Server"), /reserved/);
    await assert.rejects(ovs.mustRun("ovsdb-tool", "compact", "other.db"), /lock/);

    await appctl("ovsdb-server/add-remote", "db:Other,T,c");
    const insert = ["Other", { op: "insert", table: "T", row: { c: "punix:other.sock" } }];
    await ovs.mustRun("ovsdb-client", "transact", JSON.stringify(insert));
    await until("the row's socket", () => existsSync(`${path}/other.sock`));
    await appctl("ovsdb-server/remove-db", "Other");
    assert(!existsSync(`${path}/other.sock`));
    await ovs.mustRun("ovsdb-tool", "compact", "other.db");
    await appctl("ovsdb-server/add-db", "other.db");
    assert(existsSync(`${path}/other.sock`));
  });

  await t.step("add-remote, list-remotes and remove-remote", async () => {
    await appctl("ovsdb-server/remove-remote", "db:Other,T,c");
    await appctl("ovsdb-server/add-remote", "punix:a.sock");
    assert.equal(await appctl("ovsdb-server/list-remotes"), "punix:a.sock\npunix:db.sock\n");
    assert.match(await ovs.mustRun("ovsdb-client", "list-dbs", "unix:a.sock"), /Open_vSwitch/);
    await appctl("ovsdb-server/remove-remote", "punix:a.sock");
    assert(!existsSync(`${path}/a.sock`));
    await assert.rejects(appctl("ovsdb-server/remove-remote", "punix:a.sock"), /no such remote/);
    await assert.rejects(appctl("ovsdb-server/add-remote", "db:No,T,c"), /no database named No/);
  });

  await t.step("compact", async () => {
    for (const name of "abc") await ovs.mustRun("ovs-vsctl", "--no-wait", "add-br", name);
    const records = () => read(`${path}/conf.db`).match(/^OVSDB JSON/gm).length;
    assert.equal(records(), 4);
    await appctl("ovsdb-server/compact");
    assert.equal(records(), 2);
    await assert.rejects(appctl("ovsdb-server/compact", "No"), /no database by that name/);
  });

  await t.step("reconnect", async () => {
    await using monitor = ovs.start("ovsdb-client", "monitor", "Bridge", "name");
    await until("the first rows", () => monitor.stdout.includes("initial"));
    await appctl("ovsdb-server/reconnect");
    await until("the client to be cut off", () => !monitor.running);
  });

  await t.step("vlog/set, vlog/list and vlog/reopen", async () => {
    await assert.rejects(appctl("vlog/set", "file:off", "loud"), /level, or module "loud"/);
    await appctl("vlog/set", "console:off");
    assert.match(await appctl("vlog/list"), /OFF +INFO +INFO/);
    Deno.removeSync(`${path}/ovsdb-server.log`);
    await appctl("vlog/reopen");
    await appctl("ovsdb-server/add-remote", "punix:quiet.sock");
    assert.match(read(`${path}/ovsdb-server.log`), /quiet.sock: listening/);
  });

  await t.step("a second server is refused, and disturbs nothing", async () => {
    const { code, stderr } = await ovs.run(...SERVER, "--pidfile", "--detach");
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`^[^\n]*already running as pid ${server.pid}\n$`));
    await appctl("version");
  });

  await appctl("exit");
  assert.equal((await server.exited).code, 0);
  assert.doesNotMatch(server.stderr, /quiet.sock/);
  assert.deepEqual(folder.leftovers(), []);
});

testWith(NEEDS, "ovs-ctl's command line detaches when ready, and outlives a crash", async () => {
  using folder = await folderWithDatabase();
  using started = daemons();
  const { ovs, appctl, path } = folder, pidFile = `${path}/ovsdb-server.pid`;
  await ovs.mustRun(
    ...[...SERVER, "conf.db", "-vconsole:emer", "-vsyslog:err", "-vfile:info"],
    `--remote=punix:${path}/db.sock`,
    "--private-key=db:Open_vSwitch,SSL,private_key",
    "--certificate=db:Open_vSwitch,SSL,certificate",
    "--bootstrap-ca-cert=db:Open_vSwitch,SSL,ca_cert",
    ...["--no-chdir", "--log-file=log", `--pidfile=${pidFile}`, "--detach", "--monitor"],
  );
  const first = Number(read(pidFile));
  const [, , , parent, , session] = read(`/proc/${first}/stat`).split(" ");
  const monitor = started.add(parent);
  started.add(first);
  assert.equal(session, parent);
  assert.equal(Deno.readLinkSync(`/proc/${first}/cwd`), path);
  await ovs.mustRun("ovs-vsctl", "--no-wait", "add-br", "kept");

  Deno.kill(first, "SIGTRAP"); // How V8 ends a process that is out of heap.
  started.add(await until("a new server", () => Number(read(pidFile)) !== first && read(pidFile)));
  assert.equal(await ovs.mustRun("ovs-vsctl", "--retry", "--timeout=30", "list-br"), "kept\n");
  assert.match(read(`${path}/log`), /error: process \d+ died of SIGTRAP/);
  await appctl("exit");
  await until("the monitor to end too", () => !isRunning(monitor));
});

testWith(
  NEEDS,
  "a daemon leaves its folder, still finds its files, and stops on SIGTERM",
  async () => {
    using folder = await folderWithDatabase();
    using started = daemons();
    await folder.ovs.mustRun(
      ...SERVER,
      "conf.db",
      "--remote=punix:db.sock",
      "--pidfile",
      "--detach",
    );
    const pid = started.add(read(`${folder.path}/ovsdb-server.pid`));
    assert.equal(Deno.readLinkSync(`/proc/${pid}/cwd`), "/");
    await folder.appctl("ovsdb-server/compact");
    Deno.kill(pid, "SIGTERM");
    await until("its end", () => !isRunning(pid));
    assert.deepEqual(folder.leftovers(), []);
  },
);

testWith(NEEDS, "under nohup a hang-up is ignored", async () => {
  using folder = await folderWithDatabase();
  const script = "kill -HUP $PPID; ovsdb-client list-dbs; ovsdb-client list-dbs";
  const listed = await folder.ovs.mustRun(
    "nohup",
    ...SERVER,
    "--remote=punix:db.sock",
    "--run",
    script,
  );
  assert.equal(listed, "Open_vSwitch\n_Server\n".repeat(2));
});

testWith(NEEDS, "--run serves for as long as its command, and fails if that does", async () => {
  using folder = await folderWithDatabase();
  const run = (command) => folder.ovs.run(...SERVER, "--remote=punix:db.sock", "--run", command);
  const listed = await run("ovsdb-client list-dbs");
  assert.deepEqual([listed.code, listed.stdout], [0, "Open_vSwitch\n_Server\n"]);
  const failed = await run("exit 7");
  assert.equal(failed.code, 1);
  assert.match(failed.stderr, /exit 7: child exited, exit status 7/);
  assert.deepEqual(folder.leftovers(), []);
});

testWith(
  [...NEEDS, needs.program("python3")],
  "why it could not start is told to syslog too",
  async () => {
    using folder = await folderWithDatabase();
    const script = "import socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); " +
      "s.bind('syslog'); print(s.recv(4096).decode())";
    await using syslog = folder.ovs.start("python3", "-c", script);
    await until("its socket", () => existsSync(`${folder.path}/syslog`));
    await folder.ovs.mustRun(
      "ovsdb-tool",
      "create-cluster",
      "raft.db",
      VSWITCH_SCHEMA,
      "unix:raft",
    );
    const { code, stderr } = await folder.ovs.run(
      ...SERVER,
      "raft.db",
      "--syslog-method=unix:syslog",
    );
    assert.equal(code, 1);
    assert.match(stderr, /^ovsagent ovsdb-server: .*raft.db.*cluster.*\n$/);
    await syslog.exited;
    assert.match(
      syslog.stdout,
      /^<27>\w{3} [ \d]\d [\d:]{8} ovsdb-server\[\d+\]: .*raft.db.*cluster/,
    );
  },
);

testWith(
  [...NEEDS, needs.root(), needs.program("unshare")],
  "plain TCP beyond loopback gets a warning",
  async () => {
    using folder = await folderWithDatabase();
    const remotes = ["--remote=ptcp:6640", "--remote=ptcp:6641:127.0.0.1"];
    const { stderr } = await folder.ovs.run(
      "unshare",
      "--net",
      ...SERVER,
      ...remotes,
      "--run=true",
    );
    assert.deepEqual(stderr.match(/\S+(?=: plain TCP beyond loopback)/g), ["ptcp:6640:0.0.0.0"]);
  },
);

testWith(NEEDS, "a crowd on TCP leaves descriptors for the rest, and TCP recovers", async () => {
  using folder = await folderWithDatabase();
  const { ovs } = folder, port = freePort();
  const remotes = ["--remote=punix:db.sock", `--remote=ptcp:${port}:127.0.0.1`];
  await using server = ovs.start(
    "sh",
    "-c",
    'ulimit -n 96; exec "$@"',
    "-",
    ...SERVER,
    "--pidfile",
    ...remotes,
  );
  await until("the port", () => server.stderr.includes("on port"));
  // Stopped, so that it finds a full backlog at once.
  Deno.kill(server.pid, "SIGSTOP");
  const crowd = Array.from(
    { length: 100 },
    () => net.connect(port, "127.0.0.1").on("error", () => {}),
  );
  await until("a full backlog", () => crowd.filter(({ connecting }) => !connecting).length >= 64);
  Deno.kill(server.pid, "SIGCONT");
  await until("a refusal", () => server.stderr.includes("out of file descriptors"));
  await folder.appctl("ovsdb-server/compact");
  for (const socket of crowd) socket.destroy();
  const list = () => ovs.run("ovsdb-client", "--timeout=5", "list-dbs", `tcp:127.0.0.1:${port}`);
  await until("TCP to be served again", async () => (await list()).code === 0);
});

const DENO_1 = `${ROOT}/.local/deno-1.41/bin/deno`;

testWith([...NEEDS, needs.file(DENO_1)], "on Deno 1, TCP works and TLS is refused", async () => {
  using folder = await folderWithDatabase();
  const { ovs, path } = folder;
  const bundle = [Deno.execPath(), "bundle", `--config=${ROOT}/deno.json`, `${ROOT}/main.ts`];
  await ovs.mustRun(...bundle, "--output", `${path}/ovsagent.js`);
  const server = [
    DENO_1,
    "run",
    "-A",
    "--unstable-fs",
    "--unstable-ffi",
    "ovsagent.js",
    "ovsdb-server",
  ];
  const refused = await ovs.run(...server, "--remote=pssl:0:127.0.0.1");
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /TLS needs Deno 2/);

  const managers = "--remote=db:Open_vSwitch,Open_vSwitch,manager_options";
  await using running = ovs.start(...server, "--remote=punix:db.sock", managers);
  const vsctl = (...args) => ovs.mustRun("ovs-vsctl", "--no-wait", "--retry", "-t30", ...args);
  await vsctl("set-manager", "pssl:0:127.0.0.1", "ptcp:0:127.0.0.1");
  const [, port] = await until("the port", () => /on port (\d+)/.exec(running.stderr));
  const status = () => vsctl(`--db=tcp:127.0.0.1:${port}`, "--columns=status", "list", "Manager");
  await until("the refusal in the row", async () => /TLS needs Deno 2/.test(await status()));
  assert.doesNotMatch(running.stderr, /pssl.*listening/);
});

testWith(NEEDS, "`serve` answers ovs-appctl too", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  const ovs = ovsIn(folder.path);
  const appctl = (...args) =>
    ovs.mustRun("ovs-appctl", "-t", `${folder.path}/run/ovsagent.ctl`, ...args);
  await appctl("ovsdb-server/add-remote", "punix:extra.sock");
  assert.match(
    await ovs.mustRun("ovsdb-client", "list-dbs", "unix:run/extra.sock"),
    /Open_vSwitch/,
  );
  await appctl("ovsdb-server/compact");
  await appctl("exit");
  assert.equal((await agent.exited).code, 0);
});
