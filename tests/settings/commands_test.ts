// `settings` and `devices reserve|forward|unforward`, on a whole agent with a made-up home.
import assert from "node:assert/strict";
import { Agent } from "../../src/agent/agent.ts";
import { loadConfig } from "../../src/agent/config.ts";
import { Log } from "../../src/server/daemon/log.ts";
import { SocketController } from "../checkpoint/socket_controller.ts";
import { MadeUpHome } from "../devices/made_up_home.ts";
import { op } from "../support/database.ts";
import { runInProcess } from "../support/in_process.ts";
import { sleep, until } from "../support/processes.ts";
import { forward, startOpenWrt } from "./support.ts";

async function startHome(router, settings = {}) {
  const { folder, ubusSocket, procd, ubusd } = router;
  const path = `${folder}/config`;
  const config = { runDir: "run", stateDir: "state", ubusSocket, devices: {}, ...settings };
  Deno.writeTextFileSync(path, JSON.stringify(config));
  const home = new MadeUpHome({ size: 14 });
  const log = new Log({ writeConsole() {} });
  const agent = await Agent.start({ ...loadConfig(path), home }, log, () => {});
  const run = (line) =>
    runInProcess("--config", path, ...line.split(" ").map((it) => it.replace('""', "")));
  const cli = async (line) => {
    const { code, stdout, stderr } = await run(line);
    assert.equal(code, 0, stderr);
    return stdout;
  };
  const json = async (line) => JSON.parse(await cli(`${line} --json`));
  return {
    cli,
    lan: home,
    json,
    nas: await json("devices show nas").catch(() => {}),
    call: (name, args) => ubusd.call("ovsagent", name, args),
    async refuses(line, pattern) {
      const { code, stderr } = await run(line);
      assert.match(stderr, pattern);
      assert.notEqual(code, 0);
    },
    inForce: () =>
      procd.redirects.map((it) => `${it.proto} ${it.src_dport}>${it.dest_ip}:${it.dest_port}`),
    async [Symbol.asyncDispose]() {
      await agent.stop();
      assert.equal(log.bugs.count, 0, log.bugs.lastPlace);
    },
  };
}

Deno.test("`devices forward` reserves the address, and returns once both are in force", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  const { mac, ipv4: [address] } = home.nas;
  assert.equal(
    await home.cli("devices forward nas 8080:80"),
    `reserved  ${address}: success\nforwards  wan tcp 8080 to ${address}:80: success\n`,
  );
  assert.deepEqual(home.inForce(), [`tcp 8080>${address}:80`]);
  assert.deepEqual(router.procd.dnsmasq.hosts, [`${mac},${address}`]);
  const history = JSON.stringify(await home.json("history"));
  assert.match(history, /"command":"forward"/);
  assert.doesNotMatch(history, /success|"status"/);
  const flash = Deno.readTextFileSync(`${router.folder}/state/pdata/ovsdb_persist`);
  assert(flash.includes(address) && !flash.includes("success"));

  await home.cli("devices forward nas 8080:81");
  await home.cli("devices forward nas 8080 --udp");
  assert.match(
    await home.cli("devices reserve nas 192.168.1.9"),
    /takes 192.168.1.9 when .* moved too/,
  );
  assert.deepEqual(home.inForce(), ["tcp 8080>192.168.1.9:81", "udp 8080>192.168.1.9:8080"]);
  const { reservation, forwards, config } = await home.json("devices show nas");
  assert.equal(config.group, "new", "it is not approved");
  assert.deepEqual(await home.json("settings"), { forwards, reservations: [reservation] });
  assert.match(
    await home.cli("devices show nas"),
    /^reserved +192.168.1.9: success\nforwards +wan/m,
  );
  assert.match(await home.cli("settings"), /^wan +udp 8080 +192.168.1.9:8080 +\w{8} +success$/m);

  await home.cli("devices unforward nas 8080");
  assert.match(await home.cli("devices forget nas"), /still forwarded to it: udp 8080\./);
  assert.deepEqual(home.inForce(), ["udp 8080>192.168.1.9:8080"]);
  assert.match(await home.cli(`devices reserve ${mac} ""`), /removed too: udp 8080\./);
  assert.deepEqual([home.inForce(), router.procd.dnsmasq.hosts], [[], []]);
});

Deno.test("a command that would make a bad row changes nothing, and names the argument", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  await home.cli("devices forward nas 8080:80");
  const before = await home.json("settings");
  const [taken] = (await home.json("devices show printer")).ipv4;
  await home.refuses("devices forward printer 8080", /already has tcp port 8080/);
  await home.refuses("devices forward nas 0", /from 1 to 65535/);
  await home.refuses("devices forward nas 80:81:82", /from 1 to 65535/);
  await home.refuses("devices forward @new 80", /not a group/);
  await home.refuses("devices forward 02:00:00:00:09:09 80", /no IPv4 address/);
  await home.refuses("devices unforward printer 8080", /not forwarded to it/);
  await home.refuses("devices unforward nas 8080 --udp", /it has tcp 8080/);
  await home.refuses("devices reserve nas 10.0.0.1", /outside the LAN/);
  await home.refuses(`devices reserve nas ${taken}`, /a forward would reach that device/);
  await home.refuses(`devices reserve printer ${home.nas.ipv4[0]}`, /already has the address/);
  const argumentOf = async (...call) => (await home.call(...call)).error.argument;
  assert.equal(await argumentOf("forward", { who: "printer", src_port: 8080 }), "src_port");
  assert.equal(await argumentOf("reserve", { who: "nas", ip_addr: "192.168.1.1" }), "ip_addr");
  assert.deepEqual(await home.json("settings"), before);
  assert.equal(router.procd.counts.reloads, 1);
});

Deno.test("a forward never passes to another device by way of a reservation", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  const { ipv4: [taken] } = await home.json("devices show printer");
  await home.cli("devices forward nas 8080:80");
  home.lan.update("printer", { online: false });
  await until(
    "the printer to leave",
    async () => !(await home.json("devices show printer")).online,
  );
  await home.refuses(`devices reserve nas ${taken}`, /a forward would reach that device/);

  await home.cli('devices reserve nas ""');
  await home.cli(
    `ovsh i IP_Port_Forward protocol:=tcp src_ifname:=wan src_port:=631 dst_port:=631 dst_ipaddr:=${taken}`,
  );
  await home.refuses(`devices reserve nas ${taken}`, /ports are forwarded to it/);
});

Deno.test("a command says so if the firewall or dnsmasq is not there", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  await router.procd.stopDnsmasq();
  await home.refuses(
    "devices reserve printer",
    /stored, but not in force yet: dnsmasq is not running/,
  );
  assert.match(await home.cli("devices forward nas 80"), /may change: dnsmasq is not running/);
  router.procd.stopFirewall();
  await home.refuses("devices forward nas 81", /stored, but not in force yet: the firewall/);
  assert.equal((await home.json("status")).problems.length, 2);
});

Deno.test("a port is not called open or closed while the firewall fails to load", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  const { procd } = router;
  procd.installNft();
  await home.cli("devices forward nas 80");
  procd.isBroken = true;
  await home.refuses("devices unforward nas 80", /not in force yet: .* failed to load/);
  assert.match((await home.json("status")).problems.join(), /failed to load/);
  await home.refuses("devices forward nas 81", /not in force yet: .* failed to load/);
  procd.isBroken = false;
  await procd.reloadFirewall();
  await until("the forward", async () => /81 .* success/.test(await home.cli("settings")));
});

Deno.test("`settings` needs no devices, and a command needs its feature", async () => {
  await using router = startOpenWrt();
  {
    await using home = await startHome(router, { devices: undefined });
    assert.deepEqual(await home.json("settings"), { forwards: [], reservations: [] });
    await home.refuses("devices forward nas 80", /no "devices" key/);
  }
  await using home = await startHome(router, { forwards: false });
  await home.refuses("devices forward nas 80", /forwards are turned off/);
  assert.deepEqual(router.procd.calls, []);
  await home.cli("ovsh i DHCP_reserved_IP hw_addr:=02-00-00-00-01-0A ip_addr:=192.168.1.10");
  assert.match(await home.cli("ovsh s DHCP_reserved_IP hw_addr"), /02:00:00:00:01:0a/);
});

Deno.test("a rollback and a reset take forwards and reservations away", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  await home.cli("checkpoint");
  await home.cli("devices forward nas 8080:80");
  await home.cli("rollback");
  await until(
    "the rollback",
    () => home.inForce().length + router.procd.dnsmasq.hosts.length === 0,
  );
  await home.cli("devices forward nas 8080:80");
  await home.cli("reset --yes");
  assert.deepEqual([home.inForce(), [...Deno.readDirSync(router.procd.confDir)]], [[], []]);
});

Deno.test("after a reboot or an import, a row that was refused does not displace the one that worked", async () => {
  await using router = startOpenWrt();
  const insert =
    "ovsh i IP_Port_Forward protocol:=tcp src_ifname:=wan dst_port:=80 os_persist:=true";
  const settle = (home) =>
    until(
      "the outcomes",
      async () => (await home.json("settings")).forwards.every((it) => it.status),
    );
  let before;
  {
    await using home = await startHome(router);
    for (const host of [8, 9]) {
      for (let port = 1; port <= 8; port++) {
        await home.cli(`${insert} src_port:=${port} dst_ipaddr:=192.168.1.${host}`);
      }
      await settle(home);
    }
    await home.cli("ovsh u IP_Port_Forward -w dst_ipaddr==192.168.1.8 dst_port:=81");
    await settle(home);
    before = home.inForce();
  }
  Deno.removeSync(`${router.folder}/run`, { recursive: true });
  await using home = await startHome(router);
  await settle(home);
  assert.deepEqual(home.inForce(), before);
  assert.equal(before.filter((it) => it.endsWith(".8:81")).length, 8);

  await home.cli(`psm export ${router.folder}/export`);
  await home.cli("reset --yes");
  await until("the reset", () => home.inForce().length === 0);
  await home.cli(`psm import ${router.folder}/export`);
  await until("the forwards", () => home.inForce().length > 0);
  assert.deepEqual(home.inForce(), before);
});

Deno.test("a reboot that undoes a controller's change gives each port back to the row that had it", async () => {
  await using router = startOpenWrt();
  await using controller = await SocketController.listen("allows");
  const ports = Array.from({ length: 16 }, (_, at) => at + 1);
  const inForce = (home, count) =>
    until("the forwards", () => home.inForce().length === count && home.inForce());
  const config = { remotes: [controller.target], guard: { seconds: 90 } };
  let before;
  {
    await using home = await startHome(router, config);
    for (const dst_port of [80, 81]) {
      const rows = ports.map((port) => forward(port, { dst_port, os_persist: true }));
      await controller.transact(...rows.map((row) => op.insert("IP_Port_Forward", row)));
      await until("the confirmation", async () => !(await home.json("status")).checkpoint.open);
    }
    before = await inForce(home, 16);
    controller.onEcho = () => {};
    await controller.transact(
      op.delete("IP_Port_Forward", [["src_port", ">", 8]]),
      op.delete("IP_Port_Forward", [["dst_port", "==", 80]]),
    );
    await inForce(home, 8);
  }
  Deno.removeSync(`${router.folder}/run`, { recursive: true });
  await using home = await startHome(router);
  assert.deepEqual(await inForce(home, 16), before);
});

Deno.test("a rollback gives a port back to the row that had it", async () => {
  await using router = startOpenWrt();
  await using home = await startHome(router);
  const reaches = (host) =>
    until(`the forward to ${host}`, () => home.inForce().includes(`tcp 80>192.168.1.${host}:80`));
  const insert = "ovsh i IP_Port_Forward protocol:=tcp src_ifname:=wan src_port:=80 dst_port:=80";
  await home.cli(`${insert} dst_ipaddr:=192.168.1.8`);
  await reaches(8);
  await home.cli(`${insert} dst_ipaddr:=192.168.1.9`);
  const first = "IP_Port_Forward -w dst_ipaddr==192.168.1.8";
  for (const change of [`d ${first}`, `u ${first} src_port:=81`]) {
    await home.cli("checkpoint");
    await home.cli(`ovsh ${change}`);
    await reaches(9);
    await home.cli("rollback");
    await reaches(8);
  }

  const isRefused = async () => /\.8:80 .* error/.test(await home.cli("settings"));
  await home.cli(`ovsh u ${first} src_port:=81`);
  await reaches(9);
  await home.cli(`ovsh u ${first} src_port:=80`);
  await until("the refusal", isRefused);
  await home.cli("checkpoint");
  await home.cli(`ovsh d ${first}`);
  await home.cli("rollback");
  await until("the refusal", isRefused);
  assert.deepEqual(home.inForce(), ["tcp 80>192.168.1.9:80"]);
});

Deno.test("the guard confirms a controller's forward only once the firewall has it", async () => {
  await using router = startOpenWrt();
  await using controller = await SocketController.listen("allows");
  await using home = await startHome(router, {
    remotes: [controller.target],
    guard: { seconds: 90 },
  });
  router.procd.stopFirewall();
  await controller.transact(op.insert("IP_Port_Forward", forward(8080)));
  await until(
    "the error",
    async () => (await home.json("settings")).forwards[0].status === "error",
  );
  await sleep(1500);
  assert.equal(controller.connections.length, 1, "no proof is tried");
  const isOpen = async () => (await home.json("status")).checkpoint.open;
  assert(await isOpen());
  router.procd.startFirewall();
  await until("the confirmation", async () => !await isOpen());
  assert.deepEqual(home.inForce(), ["tcp 8080>192.168.1.50:80"]);
});
