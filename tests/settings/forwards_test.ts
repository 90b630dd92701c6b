import assert from "node:assert/strict";
import { silentLogger } from "../../src/base/logger.ts";
import { connectionsIn } from "../../src/features/forwards/connections.ts";
import { forwardsFeature } from "../../src/features/forwards/feature.ts";
import { MAX_APPLIED_ROWS } from "../../src/manager/appliers/round.ts";
import { commit, op } from "../support/database.ts";
import { guestOf } from "../support/roles.ts";
import { sleep, until } from "../support/processes.ts";
import { expectOutcomes, forward, startFeature, startOpenWrt } from "./support.ts";

const start = (router, options) => startFeature(forwardsFeature, router.config, options);
const inForce = ({ procd }) => procd.redirects.map((it) => `${it.src_dport}>${it.dest_ip}`).join();

for (const hasStar of [false, true]) {
  const version = hasStar ? 25 : 24;
  Deno.test(`a row is a success once the firewall has loaded it, on OpenWrt ${version}`, async () => {
    await using router = startOpenWrt({ hasStar, triggerMs: 200 });
    router.procd.installNft();
    await using agent = await start(router);
    const [uuid] = agent.insert(forward(8080, { nat_loopback: true }));
    assert.equal(agent.host.hasTakenEffect(), false);
    assert.deepEqual(await agent.marked(), ["success"]);
    assert.deepEqual(router.procd.redirects.map(({ name: _, ...rest }) => rest), [{
      type: "redirect",
      target: "DNAT",
      family: "ipv4",
      proto: "tcp",
      src: "wan",
      src_dport: "8080",
      dest: "lan",
      dest_ip: "192.168.1.50",
      dest_port: "80",
      reflection: "1",
    }]);
    assert(agent.host.hasTakenEffect());
    agent.remove(uuid);
    assert.equal(agent.host.hasTakenEffect(), false);
    await agent.effect();
    assert.equal(inForce(router), "");
    assert.equal(router.procd.data.size, 0);
    assert.equal(router.procd.counts.reloads, 2);
    assert.deepEqual(
      [...Deno.readDirSync(router.folder)].filter((it) => /^forw/.test(it.name)),
      [],
    );
  });
}

Deno.test("with no rows, or only malformed ones, the router is left alone", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  assert(agent.host.hasTakenEffect());
  await expectOutcomes(agent, [[forward(0), /^src_port: /]]);
  assert(agent.host.hasTakenEffect());
  await forwardsFeature.release(router.folder, silentLogger);
  assert.deepEqual(router.procd.calls, []);
});

Deno.test("a bad row is marked with its column, and the others go on", async () => {
  await using router = startOpenWrt();
  const redirect = { ".type": "redirect", src: "wan", dest_ip: "192.168.1.9" };
  const rule = { ".type": "rule", src: "wan", target: "ACCEPT" };
  Object.assign(router.procd.uci.firewall, {
    a: { ...redirect, name: "Game", src_dport: "5000-5010" },
    b: { ...redirect, name: "Off", src_dport: "6000", enabled: "0" },
    c: { ...redirect, name: "DMZ", proto: "all" },
    d: { ...rule, name: "VPN", proto: ["udp"], dest_port: "51820 500" },
    e: { ...rule, name: "Through", dest: "lan", dest_port: "7000" },
    f: { ...rule, name: "Six", family: "ipv6", dest_port: "7001" },
  });
  await using agent = await start(router);
  const to = (dst_ipaddr) => forward(9, { dst_ipaddr });
  await expectOutcomes(agent, [
    [forward(0), /^src_port: must be a port from 1 to 65535/],
    [forward(65_536), /^src_port: /],
    [forward(1, { dst_port: -1 }), /^dst_port: /],
    [to("192.168.1.256"), /^dst_ipaddr: must be/],
    [to("192.168.01.50"), /^dst_ipaddr: must be/],
    [to("10.0.0.0/8"), /^dst_ipaddr: must be/],
    [to("192.168.2.50"), /^dst_ipaddr: .* outside the LAN \(192.168.1.0\/24\)/],
    [to("127.0.0.2"), /^dst_ipaddr: .* outside the LAN/],
    [to("192.168.1.1"), /^dst_ipaddr: .* the router's own/],
    [to("192.168.1.255"), /^dst_ipaddr: .* first or last/],
    [forward(2, { src_ifname: "wam" }), /^src_ifname: .*did you mean "wan"/],
    [forward(2, { src_ifname: "br-lan" }), /^src_ifname: .* itself in zone lan/],
    [forward(5005), /^src_port: the redirect "Game"/],
    [forward(500, { protocol: "udp" }), /^src_port: the rule "VPN"/],
    [forward(500), /^success/],
    [
      forward(500, { src_ifname: router.netifd.port }),
      /^src_port: row .* tcp port 500 of zone wan/,
    ],
    [forward(6000), /^success/],
    [forward(7000), /^success/],
    [forward(7001), /^success/],
  ]);
  assert.deepEqual(router.procd.redirects.map((it) => it.src_dport), [
    "500",
    "6000",
    "7000",
    "7001",
  ]);
  assert.match(agent.problems(), /^15 rows of IP_Port_Forward are refused/);
  assert(agent.host.hasTakenEffect());
});

Deno.test("src_ifname names a zone, an interface or a device, whichever protocol the WAN has", async () => {
  await using router = startOpenWrt();
  const { network, firewall } = router.procd.uci;
  network.guests = {
    ".type": "interface",
    proto: "static",
    device: "br-g",
    ipaddr: ["10.1.0.1/24"],
  };
  firewall.guest = { ".type": "zone", name: "guest", network: "guests", device: ["tun+"] };
  await using agent = await start(router);
  const names = ["wan", router.netifd.port, "ovswan", "pppoe-ovswan", "guests", "br-g", "tun0"];
  await expectOutcomes(
    agent,
    names.map((src_ifname, i) => [forward(1 + i, { src_ifname }), /^success/]),
  );
  const zones = router.procd.redirects.toSorted((a, b) => a.src_dport - b.src_dport).map((it) =>
    it.src
  );
  assert.equal(zones.join(), "wan,wan,wan,wan,guest,guest,guest");
});

Deno.test("neither a new row nor an edited one displaces a working one, even after a restart", async () => {
  await using router = startOpenWrt();
  let database, working;
  {
    await using agent = await start(router);
    ({ database } = agent);
    const uuids = agent.insert(forward(1, { dst_ipaddr: "192.168.1.7" }), forward(2));
    working = uuids[1];
    await agent.marked();
    agent.update(uuids[0], { src_port: 2 });
    assert.match((await agent.marked()).join(), /^src_port: .*,success$/);
    agent.update(working, { dst_ipaddr: "192.168.1.51" });
    assert.match((await agent.marked()).join(), /^src_port: .*,success$/);
  }
  const { reloads } = router.procd.counts;
  await using agent = await start(router, { database });
  assert.match((await agent.marked()).join(), /^src_port: .*,success$/);
  assert.deepEqual([inForce(router), router.procd.counts.reloads], ["2>192.168.1.51", reloads]);
  agent.remove(working);
  await agent.effect();
  assert.deepEqual([inForce(router), agent.outcomes(), agent.problems()], ["2>192.168.1.7", [
    "success",
  ], ""]);
});

Deno.test("a row gives way to a redirect that the owner adds later", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router, { rows: [forward(80)] });
  await agent.marked();
  router.procd.uci.firewall.web = { ".type": "redirect", name: "Web", src: "wan", src_dport: "80" };
  await router.procd.reloadFirewall();
  await until("the refusal", () => /"Web"/.test(agent.outcomes()[0]));
  assert.equal(inForce(router), "");
  delete router.procd.uci.firewall.web;
  await router.procd.reloadFirewall();
  await until("the forward", () => agent.outcomes()[0] === "success");
});

Deno.test("a client's edit of status and reason is undone at once, and reloads nothing", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  const [good, bad] = agent.insert(forward(1), forward(0));
  const outcomes = await agent.marked();
  agent.update(good, { status: "error", reason: "forged" });
  agent.update(bad, { status: "success", reason: ["set", []] });
  agent.insert(forward(0, { status: "success" }));
  assert.deepEqual(agent.outcomes(), [...outcomes, "pending"]);
  await agent.marked();
  assert.equal(router.procd.counts.reloads, 1);
});

Deno.test("without the firewall or ubusd a row says why, and has not taken effect", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  router.procd.stopFirewall();
  await expectOutcomes(agent, [[forward(1), /^the firewall .* is not running/]]);
  assert.match(agent.problems(), /cannot follow IP_Port_Forward: the firewall/);
  assert.equal(agent.host.hasTakenEffect(), false);
  router.procd.startFirewall();
  await agent.effect();
  assert.deepEqual([agent.outcomes(), agent.problems()], [["success"], ""]);

  router.ubusd.stop();
  await until("the error", () => /ubusd/.test(agent.outcomes()[0]));
  agent.remove();
  await sleep(200);
  assert.equal(agent.host.hasTakenEffect(), false);
  router.ubusd.start();
  router.procd.connect();
  await agent.effect();
  assert.deepEqual([inForce(router), agent.problems()], ["", ""]);
});

Deno.test("at boot the firewall finds the rows when it starts, and is not reloaded", async () => {
  await using router = startOpenWrt({ isBooting: true });
  router.netifd.stop();
  await using agent = await start(router, { rows: [forward(1)] });
  assert.deepEqual([agent.outcomes(), agent.problems()], [["pending"], ""]);
  router.procd.startFirewall();
  assert.equal(inForce(router), "1>192.168.1.50");
  assert.deepEqual(await agent.marked(), ["success"]);
  assert.deepEqual([router.procd.counts.reloads, agent.log], [0, []]);
});

Deno.test("a firewall that has missed the change is asked to reload", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  router.procd.hasTrigger = false;
  agent.insert(forward(1));
  await until("the data", () => router.procd.data.size > 0);
  router.procd.hasTrigger = true;
  assert.deepEqual([await agent.marked(), inForce(router)], [["success"], "1>192.168.1.50"]);
});

Deno.test("a burst causes one reload, and rows past the limit are refused", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  for (let port = 1; port <= MAX_APPLIED_ROWS + 1; port++) agent.insert(forward(port));
  assert.match((await agent.marked()).at(-1), /^src_port: at most 1024 rows/);
  assert.deepEqual([router.procd.redirects.length, router.procd.counts.reloads], [1024, 1]);
});

Deno.test("a role can forward ports, but leaves half of the rows to the owner", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  const guest = guestOf(agent.database, "IP_Port_Forward");
  const insert = (port) => op.insert("IP_Port_Forward", forward(port));
  const share = Array.from({ length: MAX_APPLIED_ROWS / 2 }, (_, index) => insert(1 + index));
  assert.equal(guest(...share), undefined);
  assert.match(guest(insert(2000)).details, /only half of the 1024 rows of IP_Port_Forward/);
  agent.insert(forward(2001));
  assert.equal(
    guest(op.delete("IP_Port_Forward", [["src_port", "==", 1]]), insert(2000)),
    undefined,
  );
  assert.deepEqual(new Set(await agent.marked()), new Set(["success"]));
});

Deno.test("forwards outlast the agent, until it starts with the feature off or without the rows", async () => {
  await using router = startOpenWrt();
  for (const isOn of [false, true]) {
    {
      await using agent = await start(router, { rows: [forward(1)] });
      await agent.marked();
    }
    assert.equal(inForce(router), "1>192.168.1.50");
    await using _agent = await start(router, { isOn });
    await until(
      "the clean-up",
      () => ![...Deno.readDirSync(router.folder)].some((it) => /^forw/.test(it.name)),
    );
    assert.equal(inForce(router), "");
  }
});

Deno.test("the kernel's table shows which devices have a connection through a closed forward", () => {
  const table = [
    "ipv4     2 tcp      6 7439 ESTABLISHED src=10.9.0.1 dst=10.9.0.100 sport=41000 dport=8080 packets=3 bytes=164 src=192.168.1.50 dst=10.9.0.1 sport=80 dport=41000 packets=2 bytes=112 [ASSURED] mark=0 zone=0 use=2",
    "ipv4     2 udp      17 58 src=10.9.0.1 dst=10.9.0.100 sport=41001 dport=53 [UNREPLIED] src=192.168.1.51 dst=10.9.0.1 sport=5353 dport=41001 mark=0 zone=0 use=2",
    "ipv4     2 tcp      6 7439 ESTABLISHED src=192.168.1.52 dst=11.0.0.1 sport=80 dport=8080 src=11.0.0.1 dst=10.9.0.100 sport=8080 dport=80 [ASSURED] mark=0 zone=0 use=2",
    "ipv4     2 tcp      6 110 TIME_WAIT src=10.9.0.1 dst=10.9.0.100 sport=41002 dport=8080 src=192.168.1.52 dst=10.9.0.1 sport=80 dport=41002 [ASSURED] mark=0 zone=0 use=2",
  ].join("\n");
  const keys = ["tcp,8080,192.168.1.50,80", "udp,53,192.168.1.51,5353", "tcp,8080,192.168.1.52,80"];
  assert.deepEqual(connectionsIn(table, new Set(keys)).map((it) => Object.values(it).join()), [
    "tcp,192.168.1.50,80,10.9.0.1,41000",
    "udp,192.168.1.51,5353,10.9.0.1,41001",
  ]);
});

Deno.test("a clash is recorded only if the row that lost is stored, and until a boot after its end", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  const stored = (port, dst_port) => forward(port, { dst_port, os_persist: true });
  const records = () => agent.database.table("Outranked_Rows").rows.size;
  await expectOutcomes(agent, [[stored(1, 80), /^success/], [forward(1), /^src_port: /]]);
  assert.equal(records(), 0);
  const [loser] = agent.insert(stored(1, 81));
  await agent.marked();
  assert.equal(records(), 1);
  commit(agent.database, op.delete("Outranked_Rows", []));
  await until("the record to come back", () => records() === 1);
  agent.remove(loser);
  await agent.effect();
  assert.equal(records(), 1);
  await agent.host.stop();
  Deno.removeSync(`${router.folder}/forwards.applied`);
  await using _rebooted = await start(router, { database: agent.database });
  await until("the record to go", () => records() === 0);
});

Deno.test("a forward from elsewhere than the WAN takes only its interface's address", async () => {
  await using router = startOpenWrt();
  const { network, firewall } = router.procd.uci;
  router.procd.installNft();
  const fixed = (ipaddr) => ({ ".type": "interface", proto: "static", ipaddr });
  Object.assign(network, {
    vpn: fixed("10.7.0.2/32"),
    guests: fixed("10.1.0.1/24"),
    lte: fixed(""),
  });
  firewall.cfg03.network.push("vpn", "lte");
  firewall.guest = { ".type": "zone", name: "guest", network: "guests" };
  network.tunnel = { ".type": "interface", proto: "none", device: "tun0" };
  firewall.away = { ".type": "zone", name: "away", network: "tunnel", masq: "1" };
  await using agent = await start(router);
  const from = (src_ifname, port, protocol = "tcp") => forward(port, { src_ifname, protocol });
  await expectOutcomes(agent, [
    [from("vpn", 1), /^success/],
    [from("guest", 2), /^success/],
    [from("lte", 3), /has no IPv4 address/],
    [from("tun0", 4), /^success/],
    [from("wan", 53), /^success/],
    [from("guest", 53, "udp"), /^src_port: that would take DNS away from zone guest/],
    [from("guest", 67, "udp"), /^src_port: that would take DHCP away/],
  ]);
  const limits = () => router.procd.redirects.map((it) => `${it.src_dport} ${it.src_dip}`).sort();
  assert.deepEqual(limits(), ["1 10.7.0.2", "2 10.1.0.1", "4 undefined", "53 undefined"]);
  agent.remove();
  const [uuid] = agent.insert(from("vpn", 1));
  await agent.marked();
  agent.update(uuid, { src_ifname: "wan" });
  await agent.marked();
  assert.deepEqual(limits(), ["1 undefined"]);
});
