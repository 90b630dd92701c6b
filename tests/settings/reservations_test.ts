import assert from "node:assert/strict";
import { silentLogger } from "../../src/base/logger.ts";
import { reservationsFeature } from "../../src/features/reservations/feature.ts";
import { until } from "../support/processes.ts";
import { expectOutcomes, reservation, startFeature, startOpenWrt } from "./support.ts";

const start = (router, options) => startFeature(reservationsFeature, router.config, options);
const filesOf = ({ procd }) => [...Deno.readDirSync(procd.confDir)].map(({ name }) => name).sort();

Deno.test("only the first reservation of a boot restarts dnsmasq", async () => {
  await using router = startOpenWrt();
  const { procd } = router;
  let database;
  {
    await using agent = await start(router);
    ({ database } = agent);
    assert.deepEqual([procd.calls, filesOf(router)], [[], []]);
    agent.insert(reservation(10, { hw_addr: "02-00-00-00-01-0A", hostname: "nas" }));
    assert.equal(agent.host.hasTakenEffect(), false);
    assert.deepEqual(await agent.marked(), ["success"]);
    assert.deepEqual(procd.dnsmasq.hosts, ["02:00:00:00:01:0a,192.168.1.10,nas"]);
    assert.deepEqual(procd.counts, { starts: 2, hangups: 0, reloads: 0 });
    agent.remove();
    await agent.effect();
    assert.deepEqual(procd.dnsmasq.hosts, []);
    await procd.stopDnsmasq();
    procd.startDnsmasq();
    for (let host = 2; host < 202; host++) agent.insert(reservation(host));
    await agent.marked();
    assert.equal(procd.dnsmasq.hosts.length, 200);
    assert.deepEqual(procd.counts, { starts: 3, hangups: 2, reloads: 0 });
  }
  {
    await using agent = await start(router, { database });
    await agent.marked();
    assert.deepEqual(procd.counts, { starts: 3, hangups: 2, reloads: 0 });
  }
  await reservationsFeature.release(router.folder, silentLogger);
  assert.deepEqual([procd.dnsmasq.hosts, filesOf(router)], [[], []]);
  await using agent = await start(router, { database });
  await agent.effect();
  assert.deepEqual([procd.dnsmasq.hosts.length, procd.counts.starts], [200, 3]);
});

Deno.test("at boot dnsmasq finds the rows when it starts, and is not restarted", async () => {
  await using router = startOpenWrt({ isBooting: true });
  router.netifd.stop();
  await using agent = await start(router, { rows: [reservation(10)] });
  assert.deepEqual([agent.outcomes(), agent.problems()], [["pending"], ""]);
  router.procd.startDnsmasq();
  assert.equal(router.procd.dnsmasq.hosts.length, 1);
  assert.deepEqual(await agent.marked(), ["success"]);
  assert.deepEqual([router.procd.counts, agent.log], [{ starts: 1, hangups: 0, reloads: 0 }, []]);
});

Deno.test("a bad row is marked with its column, and the others go on", async () => {
  await using router = startOpenWrt({ isBooting: true });
  const { procd } = router;
  const mac = (host) => reservation(host).hw_addr;
  Object.assign(procd.uci.dhcp, {
    a: {
      ".type": "host",
      name: "Printer",
      mac: [mac(30).toUpperCase(), mac(31)],
      ip: "192.168.1.30",
    },
    b: { ".type": "host", mac: mac(32), ip: "ignore" },
    c: { ".type": "host", mac: mac(33), ip: "192.168.1.34", enable: "0" },
  });
  Deno.writeTextFileSync(`${router.folder}/more`, `# ${mac(33)}\n192.168.1.36,${mac(37)}\n`);
  procd.dnsmasqConf.push(
    `dhcp-host=${mac(38)}, 192.168.1.35`,
    `dhcp-hostsfile=${router.folder}/more`,
  );
  procd.startDnsmasq();
  await using agent = await start(router);
  const named = (hostname) => reservation(9, { hostname });
  const at = (ip_addr) => reservation(9, { ip_addr });
  await expectOutcomes(agent, [
    [reservation(10, { hostname: "nas" }), /^success/],
    [reservation(9, { hw_addr: "02:00:00:00:01" }), /^hw_addr: /],
    [reservation(9, { hw_addr: "02:00:00:*:*:*" }), /^hw_addr: /],
    [reservation(9, { hw_addr: "ff:ff:ff:ff:ff:ff" }), /^hw_addr: /],
    [at("192.168.1.9,x"), /^ip_addr: must be/],
    [at("192.168.2.9"), /^ip_addr: .* outside the LAN/],
    [at("192.168.1.1"), /^ip_addr: .* the router's own/],
    [at("192.168.1.0"), /^ip_addr: .* first or last/],
    ...["a,b", "a\nb", "a\n", "a b", "set:x", "-a", "1.2.3.4", "ignore", "infinite", "12h", "300"]
      .map((name) => [named(name), /^hostname: /]),
    [named("NAS"), /^hostname: row .* already has the name nas/],
    [at("192.168.1.10"), /^ip_addr: row .* already has the address/],
    [
      reservation(11, { hw_addr: mac(10).toUpperCase() }),
      /^hw_addr: row .* already has the device/,
    ],
    [named("printer"), /^hostname: \/etc\/config\/dhcp already/],
    [at("192.168.1.30"), /^ip_addr: \/etc\/config\/dhcp already/],
    [reservation(31), /^hw_addr: \/etc\/config\/dhcp already/],
    [reservation(32), /^hw_addr: \/etc\/config\/dhcp already/],
    [reservation(35), /^ip_addr: dnsmasq's configuration already/],
    [reservation(37), /^hw_addr: .*\/more already/],
    [reservation(30), /^success/],
    [reservation(33), /^success/],
  ]);
  assert.deepEqual(procd.dnsmasq.hosts, [`${mac(10)},192.168.1.10,nas`, `${mac(33)},192.168.1.33`]);
  assert(agent.host.hasTakenEffect());
});

Deno.test("two working rows can swap addresses in one transaction", async () => {
  await using router = startOpenWrt();
  await using agent = await start(router);
  const [a, b] = agent.insert(reservation(10), reservation(11));
  await agent.marked();
  agent.insert(reservation(12, { ip_addr: "192.168.1.10" }));
  agent.update(a, { ip_addr: "192.168.1.11" });
  agent.update(b, { ip_addr: "192.168.1.10" });
  assert.match((await agent.marked()).join(), /^success,success,ip_addr: /);
});

Deno.test("a row says why dnsmasq cannot act on it", async () => {
  await using router = startOpenWrt();
  const { procd } = router;
  procd.uci.network.iot = { ".type": "interface", proto: "static", ipaddr: "10.2.0.1/24" };
  await using agent = await start(router);
  await expectOutcomes(agent, [[reservation(9, { ip_addr: "10.2.0.9" }), /does not serve DHCP/]]);
  assert.equal(procd.counts.starts, 1, "a restart would gain nothing");
  agent.remove();
  await expectOutcomes(agent, [[reservation(10), /^success/]]);

  await procd.stopDnsmasq();
  await until("the error", () => agent.outcomes()[0] === "dnsmasq is not running");
  assert.match(agent.problems(), /cannot follow DHCP_reserved_IP: dnsmasq is not running/);
  await expectOutcomes(agent, [[reservation(11), /not running/]]);
  assert.equal(agent.host.hasTakenEffect(), false);
  procd.startDnsmasq();
  await agent.effect();
  assert.deepEqual([agent.outcomes(), agent.problems()], [["success", "success"], ""]);
  assert.equal(procd.dnsmasq.hosts.length, 2);

  await procd.stopDnsmasq();
  procd.uci.dhcp.cfg01411c.confdir += ",*.other";
  procd.startDnsmasq();
  await until("the error", () => /needs a "confdir"/.test(agent.outcomes()[0]));
});

Deno.test("turning the feature off takes the files away", async () => {
  await using router = startOpenWrt();
  {
    await using agent = await start(router, { rows: [reservation(10)] });
    await agent.marked();
  }
  assert.deepEqual(filesOf(router), ["ovsagent.conf", "ovsagent.d"]);
  await using _agent = await start(router, { isOn: false });
  await until("the clean-up", () => filesOf(router).length === 0);
  assert.deepEqual([router.procd.dnsmasq.hosts, router.procd.counts.starts], [[], 2]);
});
