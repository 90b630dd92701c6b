// The doctor on a made-up root that looks like OpenWrt's, with stand-ins for ubusd and its objects.
import assert from "node:assert/strict";
import { loadConfig } from "../../src/agent/config.ts";
import { examineWithoutAgent } from "../../src/agent/doctor/without_agent.ts";
import { tempFolder } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";
import { assertFound, named, writeFiles } from "./support.ts";

const MOUNTS = [
  "/dev/root /rom squashfs ro 0 0",
  "overlayfs:/overlay / overlay rw 0 0",
  "tmpfs FOLDER/run tmpfs rw 0 0",
];

/** `uci` has the files of /etc/config, and `instances` is what procd lists for the service. */
async function examine(
  { files = {}, config = {}, mounts = [], uci = {}, instances = {}, dump = [] },
) {
  using folder = tempFolder();
  const root = `${folder.path}/root`;
  using router = startRouter(folder.path);
  router.ubusd.hasRpcd = false;
  router.netifd.stop();
  router.ubusd.addObject("uci", { get: ({ config }) => ({ values: uci[config] }) });
  router.ubusd.addObject("service", { list: () => ({ ovsagent: { instances } }) });
  router.ubusd.addObject("network.interface", { dump: () => ({ interface: dump }) });
  const all = {
    "/etc/openwrt_release": "DISTRIB_ID='OpenWrt'",
    "/etc/os-release": 'OPENWRT_RELEASE="OpenWrt 24.10.3"',
    "/tmp/sysinfo/model": "Banana Pi R3",
    "/sys/firmware/devicetree/base/serial-number": "SERIAL77",
    "/etc/init.d/ovsagent": "",
    "/etc/rc.d/S13ovsagent": "",
    "/etc/config/network": "",
    "/proc/sys/kernel/osrelease": "6.6.104\n",
    "/proc/meminfo": "MemTotal:  245760 kB\nMemFree:  9000 kB\nMemAvailable:  102400 kB\n",
    "/proc/self/mounts": [...MOUNTS, ...mounts].join("\n").replaceAll("FOLDER", folder.path),
    ...Object.fromEntries(Object.keys(uci).map((name) => [`/etc/config/${name}`, ""])),
    ...files,
  };
  writeFiles(root, Object.fromEntries(Object.entries(all).filter(([, text]) => text !== null)));
  writeFiles(folder.path, {
    "/run/.keep": "",
    "/c": JSON.stringify({ runDir: "run", stateDir: "state", ubusSocket: "ubus.sock", ...config }),
  });
  return await examineWithoutAgent(
    loadConfig(`${folder.path}/c`),
    new Error("stopped"),
    undefined,
    root,
  );
}

Deno.test("a sound router is described without its serial number", async () => {
  const findings = await examine({});
  assertFound(findings, "system", /^ok: OpenWrt 24\.10\.3, Banana Pi R3, \d+ \w+ cores\.$/);
  assertFound(findings, "kernel", /^ok: Linux 6\.6\.104/);
  assertFound(findings, "flash", /^ok/);
  assertFound(findings, "memory", /^ok: 100 MiB of 240 MiB available/);
  assertFound(findings, "service", /^ok: It starts at boot/);
  assertFound(findings, "agent", /^failed: .* Fix: run `\/etc\/init.d\/ovsagent restart`/);
  assert.doesNotMatch(JSON.stringify(findings), /SERIAL77/);
});

Deno.test("an old kernel matters only for a kernel bridge", async () => {
  const files = {
    "/proc/sys/kernel/osrelease": "5.15.167",
    "/proc/sys/net/core/bpf_jit_enable": "0",
  };
  assertFound(await examine({ files }), "kernel", /^ok/);
  const config = { bridges: { "br-absent": { kernel: true } } };
  assertFound(await examine({ files, config }), "kernel", /^failed: .*too old/, /^warning: .*BPF/);
});

Deno.test("an overlay in RAM, a log on flash and scarce memory are found", async () => {
  const inRam = await examine({ mounts: ["overlayfs:/tmp/root / overlay rw 0 0"] });
  assertFound(inRam, "flash", /^failed: \S+\/state is in RAM/);
  assertFound(await examine({ config: { runDir: "running" } }), "flash", /^warning: .*wears it/);
  const files = { "/proc/meminfo": "MemTotal: 245760 kB\nMemAvailable: 9216 kB" };
  assertFound(await examine({ files }), "memory", /^warning: Only 9 MiB of 240 MiB/);
});

Deno.test("a service that is disabled or absent, and a manager that has died", async () => {
  const instances = { "manager-up": { running: true }, "manager-night-light": { running: false } };
  assertFound(
    await examine({ files: { "/etc/rc.d/S13ovsagent": null }, instances }),
    "service",
    /^failed: .*next boot\. Fix: run `\/etc\/init.d\/ovsagent enable`/,
    /^warning: The manager night-light is not running\. Fix: read `logread -e ovsagent-night-light`/,
  );
  assertFound(
    await examine({ files: { "/etc/init.d/ovsagent": null } }),
    "service",
    /not installed/,
  );
});

const UCI = {
  network: {
    wan: { ".type": "interface", device: "wan", proto: "pppoe", password: "wan" },
    wan6: { ".type": "interface", device: "@wan" },
    office: { ".type": "route", interface: "wan" },
    old: { ".type": "route", interface: "wan", disabled: "1" },
    he: { ".type": "interface", proto: "6in4", tunlink: "wan" },
    home: { ".type": "route", interface: "lan" },
  },
  firewall: { zone: { ".type": "zone", name: "wan", network: ["wan", "wan6"] } },
  dhcp: { wan: { ".type": "dhcp", interface: "wan", ignore: "1" } },
  ddns: { mine: { ".type": "service", ip_network: "wan", password: "hunter2" } },
  sqm: {
    a: { ".type": "queue", interface: "pppoe-wan" },
    b: { ".type": "queue", interface: "wan" },
  },
  system: { led: { ".type": "led", name: "wan", dev: "wan" } },
};

Deno.test("settings that still name wan are listed while ovswan is in use", async () => {
  const placesWith = async (options) =>
    named(await examine({ uci: UCI, ...options }), "wan names").map((line) => line.split(" ")[1]);
  const dump = [{ interface: "ovswan", up: true }];
  const places = [
    "ddns.mine.ip_network",
    "network.he.tunlink",
    "network.office.interface",
    "sqm.a.interface",
  ];
  assert.deepEqual(await placesWith({ dump, files: { "/sys/class/net/wan": "" } }), places);
  assert.deepEqual(await placesWith({ dump }), [...places, "sqm.b.interface", "system.led.dev"]);
  assertFound(await examine({ uci: UCI }), "wan names", /^skipped/);
});

Deno.test("a check that cannot run leaves the others", async () => {
  const findings = await examine({ config: { ubusSocket: "absent" } });
  assertFound(findings, "service", /^warning: It could not be checked: cannot connect to ubusd/);
  assertFound(findings, "memory", /^ok/);
});
