// Stand-ins for procd's object `service`, and for firewall4, dnsmasq and rpcd's `uci` behind it. They
// copy what those of OpenWrt 24.10 were seen to do.
import { tryLockFolder } from "../../src/base/file_lock.ts";
import { exists, readIfPresent, removeIfPresent } from "../../src/base/files.ts";

const SIGNALS = { 1: "SIGHUP", 15: "SIGTERM" };
const SECTION = "cfg01411c";

/**
 * `await using procd = new FakeProcd(ubusd, folder)`, where `folder` contains ubusd's socket. The
 * firewall and dnsmasq are running, unless `isBooting`. `launch` starts a real dnsmasq in place of the
 * stand-in, and returns what `startProcess` does. `hasStar` plays OpenWrt 25.
 */
export class FakeProcd {
  /** Each call, as `service.set`. */
  calls = [];
  /** The rules that the firewall has in force. Undefined while it is stopped. */
  redirects;
  counts = { reloads: 0, starts: 0, hangups: 0 };
  /** Each service's data, by name. */
  data = new Map();
  /** Whether procd reloads the firewall when its data changes. It does once the service has started. */
  hasTrigger = false;
  /** If set, each reload awaits this with its rules. */
  runNft;
  /** While true, nft refuses each reload, as after an error in one of the owner's own files. */
  isBroken = false;
  /** dnsmasq's process, and whether procd has the service. */
  dnsmasq;
  #hasDnsmasq = false;
  #objects = [];
  #timers = {};
  #nextPid = 1000;

  constructor(ubusd, folder, { isBooting, launch, hasStar, triggerMs = 1000 } = {}) {
    Object.assign(this, { ubusd, folder, launch, hasStar, triggerMs });
    this.confDir = `${folder}/dnsmasq.${SECTION}.d`;
    /** The lines that the init script would write from the owner's settings. */
    this.dnsmasqConf = ["dhcp-range=set:lan,192.168.1.100,192.168.1.249,255.255.255.0,12h"];
    const lan = {
      proto: "static",
      device: "br-lan",
      ipaddr: "192.168.1.1",
      netmask: "255.255.255.0",
    };
    this.uci = {
      network: { lan: { ".type": "interface", ...lan } },
      dhcp: { [SECTION]: { ".type": "dnsmasq", confdir: this.confDir } },
      firewall: {
        cfg02: { ".type": "zone", name: "lan", network: ["lan"] },
        cfg03: { ".type": "zone", name: "wan", network: ["wan", "wan6"], masq: "1" },
      },
    };
    this.connect();
    if (isBooting) return;
    this.startFirewall();
    this.startDnsmasq();
  }

  /** Call this again after a restart of ubusd. */
  connect() {
    const logged = (path, methods) =>
      this.ubusd.addObject(
        path,
        Object.fromEntries(
          Object.entries(methods).map(([name, run]) => [
            name,
            (args) => (this.calls.push(`${path}.${name}`), run(args)),
          ]),
        ),
      );
    const own = (config) => config === "network" ? this.ubusd.netifd.uci : {};
    this.#objects = [
      logged("service", {
        list: ({ name }) => name === "dnsmasq" && this.#hasDnsmasq ? this.#listDnsmasq() : {},
        get_data: ({ name, type }) => {
          const value = this.data.get(name)?.[type];
          if (value === undefined) return {};
          return { [name]: this.hasStar ? { "*": { [type]: value } } : { [type]: value } };
        },
        set: ({ name, data }) => {
          const old = this.data.get(name);
          this.data.set(name, data);
          const isNew = JSON.stringify(old) !== JSON.stringify(data);
          if (isNew && (old?.firewall || data.firewall)) this.#trigger();
        },
        // This fires no trigger.
        delete: ({ name }) => void this.data.delete(name),
        event: ({ type, data }) => {
          if (type === "config.change" && data.package === "firewall") this.#trigger();
        },
        signal: ({ signal }) => {
          if (!this.dnsmasq?.running) throw new Error("procd would signal a stale pid");
          if (signal === 1) this.counts.hangups++;
          this.dnsmasq.stop(SIGNALS[signal]);
        },
        state: ({ spawn }) => void (spawn && this.#spawn()),
      }),
      logged("uci", { get: ({ config }) => ({ values: { ...own(config), ...this.uci[config] } }) }),
    ];
  }

  startFirewall() {
    this.hasTrigger = true;
    Deno.writeTextFileSync(`${this.folder}/fw4.lock`, "");
    this.redirects = this.#saveState();
  }

  stopFirewall() {
    this.hasTrigger = false;
    this.redirects = undefined;
    removeIfPresent(`${this.folder}/fw4.state`);
  }

  /** Under its lock, the firewall removes its state, saves it again, and only then runs nft. */
  async reloadFirewall() {
    const pause = () => new Promise((resolve) => this.#timers.load = setTimeout(resolve, 20));
    let unlock;
    while (!(unlock = tryLockFolder(`${this.folder}/fw4.lock`))) await pause();
    if (exists(`${this.folder}/fw4.state`)) {
      Deno.removeSync(`${this.folder}/fw4.state`);
      await pause();
      const rules = this.#saveState();
      await pause();
      await this.runNft?.(rules);
      if (!this.isBroken) this.redirects = rules;
      this.#listRules();
      this.counts.reloads++;
    }
    unlock();
  }

  /** Adds an `nft` that lists the rules in force. */
  installNft() {
    Deno.mkdirSync(`${this.folder}/usr/sbin`, { recursive: true });
    const script = `#!/bin/sh\ncat ${this.folder}/ruleset\n`;
    Deno.writeTextFileSync(`${this.folder}/usr/sbin/nft`, script, { mode: 0o755 });
    this.#listRules();
  }

  startDnsmasq() {
    Deno.mkdirSync(this.confDir, { recursive: true });
    const lines = [`conf-dir=${this.uci.dhcp[SECTION].confdir}`, ...this.dnsmasqConf];
    Deno.writeTextFileSync(`${this.folder}/dnsmasq.conf`, `${lines.join("\n")}\n`);
    this.#hasDnsmasq = true;
    this.#spawn();
  }

  async stopDnsmasq() {
    this.#hasDnsmasq = false;
    clearTimeout(this.#timers.respawn);
    await this.dnsmasq?.stop("SIGTERM");
  }

  async [Symbol.asyncDispose]() {
    await this.stopDnsmasq();
    for (const timer of Object.values(this.#timers)) clearTimeout(timer);
    for (const object of this.#objects) object.remove();
  }

  /** Each change puts the reload off again. */
  #trigger() {
    if (!this.hasTrigger) return;
    clearTimeout(this.#timers.trigger);
    this.#timers.trigger = setTimeout(() => this.reloadFirewall(), this.triggerMs);
  }

  #listRules() {
    const lines = (this.redirects ?? []).flatMap((it) => {
      const port = `${it.proto} dport ${it.src_dport}`;
      const action = `dnat ip to ${it.dest_ip}:${it.dest_port} comment "!fw4: ${it.name}`;
      const from = it.src_dip ? `ip daddr ${it.src_dip}` : "meta nfproto ipv4";
      const reflection =
        `ip saddr 192.168.1.0/24 ip daddr 10.9.0.164 ${port} ${action} (reflection)"`;
      const main = `${from} ${port} counter packets 1 bytes 60 ${action}"`;
      return it.reflection === "1" ? [reflection, main] : [main];
    });
    Deno.writeTextFileSync(`${this.folder}/ruleset`, lines.join("\n"));
  }

  #saveState() {
    const rules = [...this.data].flatMap(([service, { firewall = [] }]) =>
      firewall.map((rule, i) => (
        { ...rule, name: `ubus:${service}${this.hasStar ? "[*]" : ""} ${rule.type} ${i}` }
      ))
    );
    Deno.writeTextFileSync(`${this.folder}/fw4.state`, JSON.stringify({ ubus_rules: rules }));
    return rules;
  }

  get #command() {
    return ["dnsmasq", "-C", `${this.folder}/dnsmasq.conf`, "-k"];
  }

  #listDnsmasq() {
    const { running, pid } = this.dnsmasq;
    const instance = { running, ...running && { pid }, command: this.#command };
    return { dnsmasq: { instances: { [SECTION]: instance } } };
  }

  #spawn() {
    if (this.dnsmasq?.running || !this.#hasDnsmasq) return;
    const notify = (event) =>
      this.#objects[0].notify(event, { service: "dnsmasq", instance: SECTION });
    this.counts.starts++;
    this.dnsmasq = this.launch?.(this.#command) ?? fakeDnsmasq(this.#nextPid++, this.confDir);
    notify("instance.start");
    this.dnsmasq.exited.then(() => {
      notify("instance.stop");
      clearTimeout(this.#timers.respawn);
      if (this.#hasDnsmasq) this.#timers.respawn = setTimeout(() => this.#spawn(), 5000);
    });
  }
}

/** It learns of a hosts file only at its start. `hosts` has the lines that it last read there. */
function fakeDnsmasq(pid, confDir) {
  const file = readIfPresent(`${confDir}/ovsagent.conf`)?.match(/^dhcp-hostsfile=(.*)/)[1];
  const read = () => (file && readIfPresent(file)?.match(/.+/g)) ?? [];
  const { promise: exited, resolve } = Promise.withResolvers();
  return {
    pid,
    exited,
    running: true,
    hosts: read(),
    stop(signal) {
      if (signal === "SIGHUP") return void (this.hosts = read());
      this.running = false;
      resolve();
      return exited;
    },
  };
}
