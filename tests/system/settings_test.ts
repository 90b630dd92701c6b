// The agent with Debian's dnsmasq, a real DHCP client and the kernel's NAT, in network namespaces.
import assert from "node:assert/strict";
import { DHCP_LAN_NEEDS, DhcpLan } from "../devices/dhcp_lan.ts";
import { ROUTER } from "../flow/kernel/router.ts";
import { startOpenWrt } from "../settings/support.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, startProcess, until } from "../support/processes.ts";

const NEEDS = [...DHCP_LAN_NEEDS, needs.program("nft")];
const IN_POOL = /^192\.168\.1\.[12]\d\d$/;

/** The LAN, with the stand-in for procd in charge of its dnsmasq, and the device `nas`. */
async function startHome() {
  const home = await DhcpLan.create();
  await home.dnsmasq.stop();
  const launch = (command) => startProcess(home.space.wrap(...command, "--pid-file="));
  const { procd, folder, ubusSocket } = home.use(startOpenWrt({ isBooting: true, launch }));
  // dnsmasq reads the hosts file as another user, whatever the agent's umask is.
  Deno.chmodSync(folder, 0o755);
  const under = ["sh", "-c", 'umask 077; exec "$@"', "-"];
  procd.uci.network.lan.ipaddr = ROUTER.address;
  procd.dnsmasqConf.push(
    "no-resolv",
    "no-ping",
    "log-facility=-",
    `dhcp-leasefile=${home.leaseFile}`,
  );
  procd.startDnsmasq();
  return Object.assign(home, {
    procd,
    nas: await home.addDevice("nas"),
    start: () => home.startAgent({ ubusSocket, devices: {}, under }),
    async do(line) {
      const { code, stdout, stderr } = await home.cli(...line.split(" "));
      assert.equal(code, 0, stderr);
      return stdout;
    },
  });
}

testWith(NEEDS, "a DHCP client gets its reserved address, after a reboot too", async () => {
  await using home = await startHome();
  const { procd, nas } = home;
  await home.start();
  assert.match(nas.address, IN_POOL);
  await home.do("devices reserve nas 192.168.1.10");
  assert.equal(await home.askForLease(nas), "192.168.1.10");
  await home.do("ovsh u DHCP_reserved_IP ip_addr:=192.168.1.11 hostname:=store");
  await until("success", async () => /11 .* success/.test(await home.do("settings")));
  assert.equal(await home.askForLease(nas), "192.168.1.11");
  assert.match(Deno.readTextFileSync(home.leaseFile), / 192\.168\.1\.11 store /);
  assert.deepEqual([procd.counts.starts, procd.counts.hangups], [2, 1]);

  await home.agent.stop();
  await procd.stopDnsmasq();
  for (const path of [`${home.folder}/run`, home.leaseFile, procd.confDir]) {
    Deno.removeSync(path, { recursive: true });
  }
  await home.start();
  procd.startDnsmasq();
  assert.equal(await home.askForLease(nas), "192.168.1.11");
  await until("success", async () => /success/.test(await home.do("settings")));
  assert.deepEqual([procd.counts.starts, procd.counts.hangups], [3, 1]);

  assert.match((await home.cli("settings", "release")).stderr, /running: stop it first/);
  await home.agent.stop();
  await home.do("settings release");
  assert.deepEqual([...Deno.readDirSync(procd.confDir)], []);
  Deno.removeSync(home.leaseFile);
  await procd.stopDnsmasq();
  procd.startDnsmasq();
  assert.match(await home.askForLease(nas), IN_POOL);
});

testWith(NEEDS, "a rollback closes a port and ends its connections, and no others", async () => {
  await using home = await startHome();
  const { procd, nas } = home;
  const internet = await home.addWan();
  procd.runNft = (rules) => {
    const lines = rules.map((it) =>
      `${it.proto} dport ${it.src_dport} dnat to ${it.dest_ip}:${it.dest_port};`
    );
    const input = `flush ruleset
      table ip fw4 {
        chain dstnat { type nat hook prerouting priority dstnat; ${lines.join(" ")} }
        chain srcnat { type nat hook postrouting priority srcnat; oifname wan masquerade; }
      }\n`;
    return mustRun(home.space.wrap("nft", "-f", "-"), { input });
  };
  procd.startFirewall();
  const server = home.use(nas.enter(() => Deno.listen({ hostname: nas.address, port: 80 })));
  const dial = async (port) => {
    const script = `while echo; do sleep 0.1; done | busybox nc 203.0.113.2 ${port}`;
    const client = home.use(startProcess(internet.wrap("sh", "-c", script)));
    home.use(await server.accept());
    return client;
  };
  await home.start();
  await home.do("devices forward nas 8081:80");
  await home.do("checkpoint");
  await home.do("devices forward nas 8080:80");
  const [cut, kept] = [await dial(8080), await dial(8081)];

  await home.do("rollback");
  await until("the connection to end", () => !cut.running);
  assert.deepEqual(procd.redirects.map(({ src_dport }) => src_dport), ["8081"]);
  assert(kept.running);

  await home.agent.stop();
  await home.do("reset --yes");
  assert.deepEqual(procd.redirects, []);
  await until("the other connection to end", () => !kept.running);
});
