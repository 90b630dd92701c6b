// `ovsagent ovsdb-server` and Open vSwitch's own programs, kept inside one folder.
import { mustRun, OVSAGENT, run, startProcess, startServer } from "./processes.ts";

export const VSWITCH_SCHEMA = "/usr/share/openvswitch/vswitch.ovsschema";

/** Runners whose default paths all lie in `folder`, and which send nothing to syslog. */
export function ovsIn(folder) {
  const env = {
    OVS_RUNDIR: folder,
    OVS_LOGDIR: folder,
    OVS_DBDIR: folder,
    OVS_SYSLOG_METHOD: "null",
  };
  const options = { env, cwd: folder };
  return {
    options,
    run: (...command) => run(command, options),
    mustRun: (...command) => mustRun(command, options),
    start: (...command) => startProcess(command, options),
    /** Serves `folder`/conf.db on `folder`/db.sock, where Open vSwitch's clients look first. */
    startServer: (...args) =>
      startServer(
        [...OVSAGENT, "ovsdb-server", "--remote=punix:db.sock", ...args],
        `${folder}/db.sock`,
        options,
      ),
  };
}

/** A loopback port that was free a moment ago. */
export function freePort() {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

/** Operations that hang one new Manager row off the Open_vSwitch row, in place of any others. */
export function setManager(row) {
  const manager_options = ["named-uuid", "manager"];
  return [
    { op: "insert", table: "Manager", row, "uuid-name": "manager" },
    { op: "update", table: "Open_vSwitch", where: [], row: { manager_options } },
  ];
}

/** Like `setManager`, for the SSL row. */
export function setSsl({ privateKey, certificate, caCert }) {
  const row = { private_key: privateKey, certificate, ca_cert: caCert };
  return [
    { op: "insert", table: "SSL", row, "uuid-name": "ssl" },
    { op: "update", table: "Open_vSwitch", where: [], row: { ssl: ["named-uuid", "ssl"] } },
  ];
}
