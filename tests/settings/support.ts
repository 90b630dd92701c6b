// An applier's feature on a real database and a real socket, with the stand-ins and fast time.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { systemClock } from "../../src/base/clock.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { ManagerHost } from "../../src/manager/host.ts";
import { Bus } from "../../src/openwrt/ubus/bus.ts";
import { commit, newDatabase, op } from "../support/database.ts";
import { tempFolder, until } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";
import { FakeProcd } from "./fake_procd.ts";

const SPEED = 5;
const fastClock = {
  now: () => SPEED * systemClock.now(),
  after: (ms, action) => systemClock.after(ms / SPEED, action),
};

/** The options are FakeProcd's. */
export function startOpenWrt(options) {
  const folder = tempFolder();
  const router = startRouter(folder.path);
  const procd = new FakeProcd(router.ubusd, folder.path, { triggerMs: 30, ...options });
  return {
    ...router,
    folder: folder.path,
    procd,
    config: { runDir: folder.path, ubusSocket: router.ubusSocket },
    async [Symbol.asyncDispose]() {
      await procd[Symbol.asyncDispose]();
      router[Symbol.dispose]();
      folder[Symbol.dispose]();
    },
  };
}

/** `rows` are there before the start, as after a restore. Pass a `database` to play a restart. */
export async function startFeature(feature, config, options = {}) {
  const { database = newDatabase(BUILTIN_SCHEMA), rows = [], isOn = true } = options;
  const [table] = feature.tables;
  const log = [];
  const bugs = [];
  const logger = { ...silentLogger, warn: (it) => log.push(it), bug: (_, it) => bugs.push(it) };
  const host = new ManagerHost(database, fastClock, logger);
  const bus = new Bus(config.ubusSocket, fastClock, logger);
  const create = isOn ? feature.create : feature.cleanUp;
  await host.add(feature.name, (context) => create(context, { bus, config }));
  const insert = (...rows) =>
    commit(database, ...rows.map((row) => op.insert(table, row))).map(({ uuid }) => uuid);
  if (rows.length > 0) insert(...rows);
  await host.start();
  /** For each row, `success`, the reason, or `pending`. */
  const outcomes = () =>
    commit(database, { op: "select", table, where: [] })[0].rows.map(({ status, reason }) =>
      status === "error" ? reason : status === "success" ? status : "pending"
    );
  return {
    database,
    host,
    log,
    insert,
    outcomes,
    update: (_uuid, row) => commit(database, op.update(table, [["_uuid", "==", _uuid]], row)),
    remove: (_uuid) => commit(database, op.delete(table, _uuid ? [["_uuid", "==", _uuid]] : [])),
    marked: () => until("the outcomes", () => !outcomes().includes("pending") && outcomes()),
    effect: () => until("the effect", () => host.hasTakenEffect()),
    problems: () => host.problems().map(({ text }) => text).join("\n"),
    async [Symbol.asyncDispose]() {
      await host.stop();
      bus.close();
      assert.deepEqual(bugs, []);
    },
  };
}

export function forward(src_port, more = {}) {
  const row = { protocol: "tcp", src_ifname: "wan", dst_ipaddr: "192.168.1.50", dst_port: 80 };
  return { ...row, src_port, ...more };
}

export function reservation(host, more = {}) {
  const hw_addr = `02:00:00:00:01:${host.toString(16).padStart(2, "0")}`;
  return { hw_addr, ip_addr: `192.168.1.${host}`, ...more };
}

/** Inserts each case's row, and expects its outcome to match the case's pattern. */
export async function expectOutcomes(agent, cases) {
  agent.insert(...cases.map(([row]) => row));
  const outcomes = (await agent.marked()).slice(-cases.length);
  cases.forEach(([row, pattern], i) =>
    assert.match(outcomes[i], pattern, `${JSON.stringify(row)}: ${outcomes[i]}`)
  );
}
