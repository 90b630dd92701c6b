// The agent on a real LAN: a Linux bridge, Debian's dnsmasq and busybox's DHCP client.
import assert from "node:assert/strict";
import { FIRST_STRANGER, speak } from "../../scripts/bench/devices/crowd.ts";
import { Wire } from "../../scripts/bench/forward/wire.ts";
import { connect } from "../../src/client/mod.ts";
import { SavedLan } from "../../src/features/devices/seeing/saved_lan.ts";
import { DHCP_LAN_NEEDS, DhcpLan } from "../devices/dhcp_lan.ts";
import { INTERNET, ROUTER } from "../flow/kernel/router.ts";
import { ROOT, testWith } from "../support/needs.ts";
import { mustRun, OVSAGENT, startProcess, until } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

/** Starts the agent, and gives the LAN ways to look at its rows and its list. */
async function follow(lan, more = {}) {
  await lan.startAgent({ devices: {}, ubusSocket: `${lan.folder}/ubus.sock`, ...more });
  const db = lan.db = lan.use(await connect(`unix:${lan.agent.socket}`));
  const [devices, leases] = [await db.watch("Device_State"), await db.watch("DHCP_leased_IP")];
  lan.rows = () => [...devices.rows.values()];
  lan.leases = () => [...leases.rows.values()];
  lan.untilRow = ({ mac }, values) =>
    until(
      `${mac} to have ${JSON.stringify(values)}`,
      () =>
        lan.rows().find((row) =>
          row.mac === mac && Object.entries(values).every(([key, it]) => `${row[key]}` === `${it}`)
        ),
    );
  lan.listed = async ({ mac }) => (await db.call("devices", {})).find((it) => it.mac === mac);
}

function ping(host, address, ...options) {
  return mustRun(host.wrap("ping", "-c", "1", "-w", "20", "-i", "0.01", ...options, address));
}

testWith(DHCP_LAN_NEEDS, "devices come, are named, leave and return, across a kill", async () => {
  await using lan = await DhcpLan.create();
  await lan.addWan();
  const laptop = await lan.addDevice("laptop");
  await follow(lan);
  const phone = await lan.addDevice("phone", { mac: "da:a1:19:00:00:07" });
  const fixed = await lan.addHost(1);
  await ping(fixed, INTERNET);
  const wired = { bridge: "br-lan", link: "wired", online: true };
  await lan.untilRow(laptop, { ...wired, name: "laptop", ipv4: laptop.address, random_mac: false });
  await lan.untilRow(phone, { name: "phone", port: phone.port, random_mac: true });
  await lan.untilRow(fixed, { ...wired, name: "", ipv4: fixed.address });
  assert.equal(lan.rows().length, 3, "the router and the ISP are no devices");
  await until("both leases", () => lan.leases().length === 2);
  const lease = lan.leases().find(({ hwaddr }) => hwaddr === phone.mac);
  assert.deepEqual([lease.inet_addr, lease.hostname], [phone.address, "phone"]);
  assert(lease.lease_time > 43_000 && lease.lease_time <= 43_200);

  await ping(laptop, INTERNET, "-c", "100", "-s", "1000");
  const used = await lan.listed(laptop);
  assert(used.up_bytes >= 104_200 && used.down_bytes >= 104_200 && used.down_rate > 0);

  await lan.setCable(fixed, false);
  const { last_seen } = await lan.untilRow(fixed, { online: false, ipv4: fixed.address });
  assert(Math.abs(last_seen - Date.now() / 1000) < 60);
  await until("the list to be saved", () => {
    return new SavedLan(`${lan.folder}/run`).roster.read()?.sightings.some(({ online }) => !online);
  });
  const before = await lan.listed(fixed);
  lan.db.close();
  await lan.agent.stop("SIGKILL");
  await follow(lan);
  await lan.untilRow(fixed, { online: false, port: "lan1", last_seen: before.last_seen });
  assert((await lan.listed(laptop)).up_bytes >= used.up_bytes);
  assert(lan.leases().some(({ _uuid }) => _uuid === lease._uuid), "the lease's row has stayed");
  await lan.setCable(fixed, true);
  await lan.untilRow(fixed, { online: true });
  assert.deepEqual((await lan.status()).problems, []);
});

testWith(DHCP_LAN_NEEDS, "a new address and a new name replace the old ones", async () => {
  await using lan = await DhcpLan.create();
  await follow(lan);
  const device = await lan.addDevice("old");
  await lan.untilRow(device, { name: "old", ipv4: device.address });
  await lan.startDnsmasq(`dhcp-host=${device.mac},192.168.1.50`);
  device.hostname = "new";
  await lan.askForLease(device);
  await lan.untilRow(device, { name: "new", ipv4: "192.168.1.50" });
  await until("one lease", () => `${lan.leases().map((it) => it.inet_addr)}` === "192.168.1.50");
});

testWith(
  DHCP_LAN_NEEDS,
  "a given lease file names devices safely, and lists none of another network",
  async () => {
    await using lan = await DhcpLan.create();
    await lan.addOutside("guest");
    await lan.space.ip("address add 192.168.2.1/24 dev guest");
    const leases = `${lan.folder}/mine`;
    const fixed = await lan.addHost(1);
    Deno.writeTextFileSync(
      leases,
      `0 ${fixed.mac} ${fixed.address} <b>\x1b[2J$(x) *\n0 02:00:00:00:02:02 192.168.2.2 guest *\n`,
    );
    await follow(lan, { devices: { leases } });
    await ping(fixed, ROUTER.address);
    await lan.untilRow(fixed, { online: true, hostname: "<b>\\u001b[2J$(x)" });
    assert.equal(lan.rows().length, 1);
    assert.equal(lan.leases().length, 2);
    assert(!(await lan.cli("devices")).stdout.includes("\x1b[2J"));
  },
);

testWith(
  DHCP_LAN_NEEDS,
  "hostapd gives the signal and odhcpd a name, with no subscriber",
  async () => {
    await using lan = await DhcpLan.create();
    const { ubusd } = lan.use(startRouter(lan.folder));
    const phone = await lan.addDevice("");
    await follow(lan, { devices: { leases: lan.leaseFile } });
    await lan.untilRow(phone, { link: "wired" });
    const clients = {
      [phone.mac]: { auth: true, assoc: true, authorized: true, signal: -30 },
      "02:00:00:00:00:99": { auth: true, assoc: true, authorized: false },
    };
    const get_clients = () => ({ freq: 2412, clients });
    const hostapd = ubusd.addObject(`hostapd.${phone.port}`, { get_clients });
    await lan.untilRow(phone, { link: "wifi" });
    assert.equal((await lan.listed(phone)).signal, -30);

    await mustRun(
      lan.space.wrap("sh", "-c", "echo 0 > /proc/sys/net/ipv6/conf/br-lan/disable_ipv6"),
    );
    await lan.space.ip(`neighbour add fd12::4ed lladdr ${phone.mac} dev br-lan nud stale`);
    const leases = [{ duid: "0003", hostname: "six", "ipv6-addr": [{ address: "fd12::4ed" }] }];
    ubusd.addObject("dhcp", { ipv6leases: () => ({ device: { "br-lan": { leases } } }) });
    await lan.untilRow(phone, { name: "six", ipv6: "fd12::4ed" });
    assert.deepEqual([hostapd.subscribers, lan.rows().length], [0, 1]);
  },
);

testWith(DHCP_LAN_NEEDS, "the quarantine example tags a device that takes a lease", async () => {
  await using lan = await DhcpLan.create();
  await follow(lan);
  const example = ["--config", `${lan.folder}/config`, "run", `${ROOT}/examples/quarantine.ts`];
  lan.use(startProcess([...OVSAGENT, ...example]));
  const tags = await lan.db.watch("Openflow_Tag");
  const { mac } = await lan.addDevice("stranger");
  await until("the tag", () => `${[...tags.rows.values()][0]?.device_value}` === mac);
});

testWith(DHCP_LAN_NEEDS, "50,000 made-up addresses hide no real device", async () => {
  await using lan = await DhcpLan.create();
  await follow(lan);
  const [staying, leaving] = [await lan.addDevice("staying"), await lan.addDevice("leaving")];
  const unseen = { mac: "00:16:3e:00:09:09" };
  await lan.db.transact((tx) => tx.insert("Device_Config", unseen));
  await lan.untilRow(leaving, { name: "leaving" });
  const flooder = await lan.addHost(1);
  speak(lan.use(new Wire(flooder)), FIRST_STRANGER, 50_000);
  await until("a full list", () => lan.rows().length === 2048);
  const late = await lan.addDevice("late");
  await lan.setCable(leaving, false);
  await lan.untilRow(late, { name: "late", online: true });
  await lan.untilRow(leaving, { online: false });
  await lan.untilRow(staying, { online: true });
  await lan.untilRow(unseen, { online: false });
  assert.equal(lan.rows().length, 2048);
  assert.match((await lan.status()).problems.join(), /more than 2048 MAC addresses/);
  await lan.setCable(flooder, false);
  await until("the strangers to go", () => lan.rows().length <= 5);
});
