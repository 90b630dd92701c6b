// A whole agent in the test's process, in a made-up home whose time the test controls.
import { Agent } from "../../src/agent/agent.ts";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { loadConfig } from "../../src/agent/config.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { parsePosixRule } from "../../src/base/time_zone_rule.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { callAgent } from "../../src/client/commands.ts";
import { create } from "../../src/features/devices/create.ts";
import { ManagerHost } from "../../src/manager/host.ts";
import { FlashReserve } from "../../src/psm/flash_reserve.ts";
import { Log } from "../../src/server/daemon/log.ts";
import { newDatabase, op } from "../support/database.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { runInProcess } from "../support/in_process.ts";
import { tempFolder } from "../support/processes.ts";
import { MadeUpHome } from "./made_up_home.ts";

export const BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3";
export const seconds = (iso) => Date.parse(iso) / 1000;

/** Gives a home the router's time. Change `zoneRule`, `isClockSet` and `bootId` as you like. */
function withTime(home) {
  let bootMs = home.clock.now() - 30_000;
  return Object.assign(home, {
    zoneRule: "UTC0",
    isClockSet: true,
    bootId: "first",
    setUptime: (uptime) => void (bootMs = home.clock.now() - 1000 * uptime),
    /** Lets time pass at once. */
    skip(span) {
      bootMs -= 1000 * span;
      home.setDate(home.dateMs + 1000 * span);
    },
    time: {
      dateMs: () => home.dateMs,
      uptimeMs: () => home.clock.now() - bootMs,
      bootId: () => home.bootId,
      zone: () => parsePosixRule(home.zoneRule),
      isSet: () => home.isClockSet,
    },
  });
}

/** `await using router = await Router.boot()`. By default it is noon on a Monday. */
export class Router {
  #agent;
  folder = tempFolder();
  configPath = `${this.folder.path}/ovsagent.jsonc`;
  logged = [];

  static async boot({ config = {}, files = {}, date = "2027-01-04T12:00Z", size } = {}) {
    const router = new Router();
    router.home = withTime(new MadeUpHome({ size, dateMs: Date.parse(date) }));
    router.configure(config);
    for (const [name, json] of Object.entries(files)) {
      Deno.writeTextFileSync(`${router.folder.path}/${name}`, JSON.stringify(json));
    }
    await router.start();
    return router;
  }

  /** For the next start. */
  configure(config) {
    const all = { runDir: "run", stateDir: "state", ubusSocket: "none", devices: {}, ...config };
    Deno.writeTextFileSync(this.configPath, JSON.stringify(all));
  }

  async start() {
    this.config = loadConfig(this.configPath);
    this.log = new Log({ writeConsole: (line) => this.logged.push(line) });
    this.#agent = await Agent.start({ ...this.config, home: this.home }, this.log, () => {});
  }

  async stop() {
    await this.#agent?.stop();
    this.#agent = undefined;
    if (this.log.bugs.count > 0) throw new Error(this.logged.join("\n"));
  }

  async reboot() {
    await this.stop();
    Deno.removeSync(this.config.runDir, { recursive: true });
    this.home.policy = { devices: new Map(), others: { first: "full", changes: [] } };
    this.home.bootId += "+";
    this.home.setUptime(10);
    await this.start();
  }

  call(name, args = {}) {
    return callAgent(this.config.controlSocket, { name, access: "read" }, args);
  }

  /** Runs a command line, and returns `{ code, stdout, stderr }`. */
  run(...args) {
    return runInProcess("--config", this.configPath, ...args);
  }

  /** The same, but returns stdout, and throws unless it succeeds. */
  async cli(...args) {
    const { code, stdout, stderr } = await this.run(...args);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }

  /** Runs a client's transaction, and returns its first error if it has one. */
  async transact(...operations) {
    return (await this.#results(operations)).find((result) => result?.error);
  }

  async rows(table, ...where) {
    return (await this.#results([{ op: "select", table, where }]))[0].rows;
  }

  async #results(operations) {
    using client = await OvsdbClient.connect(this.config.socket);
    return await client.call("transact", ["Open_vSwitch", ...operations]);
  }

  /** Returns "ACCESS REASON" as the agent reports it, once that agrees with what the gate has. */
  async standing(who) {
    const { mac, access, reason } = await this.call("device", { who });
    const { policy, time } = this.home;
    const enforced = time.uptimeMs() < 1000 * policy.trustClockFrom
      ? (policy.devices.get(mac) ?? policy.others).unsetClock
      : this.home.accessOf(mac);
    return access === enforced ? `${access} ${reason}` : `${access}, but the gate has ${enforced}`;
  }

  async [Symbol.asyncDispose]() {
    try {
      await this.stop();
    } finally {
      this.folder[Symbol.dispose]();
    }
  }
}

/** The manager alone, on a fake clock, so that nothing but its own timers moves it. */
export async function startManager(date) {
  const clock = new FakeClock(), folder = tempFolder(), database = newDatabase(BUILTIN_SCHEMA);
  const home = withTime(new MadeUpHome({ size: 1, clock, dateMs: Date.parse(date) }));
  const host = new ManagerHost(database, clock, silentLogger);
  const config = { home, runDir: folder.path, stateDir: folder.path, bridges: new Map() };
  const reserve = new FlashReserve(folder.path);
  await host.add("devices", (context) => create(context, { host, config, reserve }));
  await host.start();
  const { mac } = home.devices[0];
  return {
    clock,
    database,
    home,
    mac,
    edits: () => host.running("devices").edits(),
    state() {
      const [{ access, reason, until }] =
        database.transact([op.select("Device_State", [])])[0].rows;
      return [access, reason, until];
    },
    async [Symbol.asyncDispose]() {
      await host.stop();
      folder[Symbol.dispose]();
    },
  };
}
