// The doctor on a router in namespaces, with Debian's dnsmasq and nftables, and a real DHCP client.
import assert from "node:assert/strict";
import { connect } from "../../src/client/mod.ts";
import { DHCP_LAN_NEEDS, DhcpLan } from "../devices/dhcp_lan.ts";
import { assertFound, named, readReport } from "../doctor/support.ts";
import { INTERNET } from "../flow/kernel/router.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, until } from "../support/processes.ts";

/** As firewall4 writes it: a chain for each zone, which the hook's chain picks by device. */
const natFor = (device, family = "ipv4") =>
  `flush ruleset
  table inet fw4 {
    chain srcnat_wan { meta nfproto ${family} masquerade; }
    chain srcnat {
      type nat hook postrouting priority srcnat;
      oifname { "${device}", "pppoe-wan" } jump srcnat_wan
    }
  }`;

const rule = (token, rule, action) => ({
  op: "insert",
  table: "Openflow_Config",
  row: { bridge: "br-lan", priority: 5, token, rule, action },
});

testWith([...DHCP_LAN_NEEDS, needs.program("nft")], "why the TV has no Internet", async (t) => {
  await using lan = await DhcpLan.create(`address=/example.net/${INTERNET}`);
  const doctor = async (...who) => readReport(await lan.cli("doctor", ...who, "--json"));
  const nft = (input) => mustRun(lan.space.wrap("nft", "-f", "-"), { input });
  const sysctl = (setting) => mustRun(lan.space.wrap("sh", "-c", setting));
  const internet = await lan.addWan();
  await lan.space.ip("link set lo up", `route add default via ${INTERNET}`);
  await nft(natFor("wan"));
  await lan.startAgent({ devices: { leases: lan.leaseFile } });
  const tv = await lan.addDevice("tv");
  await until("the lease", async () => (await lan.cli("devices")).stdout.includes(tv.address));

  await t.step("every step passes while all is well", async () => {
    const findings = await doctor("tv");
    assert.deepEqual(
      findings.map(({ name, result }) => `${name} ${result}`).join(", "),
      "device ok, lease ok, access ok, rules ok, forwarding ok, nat ok, dns ok, ipv6 skipped, wan ok",
    );
    assertFound(findings, "lease", new RegExp(`It has ${tv.address} until`));
    assertFound(await doctor(), "bridge", /^ok: The rules' program is on br-lan, port1\.$/);
  });

  await t.step("a rule that drops its request or the answer is named", async () => {
    await lan.transact(
      rule("dns", "udp,tp_dst=53", "normal"),
      rule("in", "tcp,tp_src=443", "drop"),
    );
    assertFound(
      await doctor(tv.address),
      "rules",
      /^ok: Its DNS query hits the rule "dns", and passes/,
      /^failed: The answer hits the rule "in", and is dropped/,
    );
    await lan.transact({ op: "delete", table: "Openflow_Config", where: [] });
  });

  await t.step("no forwarding, NAT on another device, and no DNS are each found", async () => {
    await nft(natFor("wan", "ipv6"));
    assertFound(await doctor("tv"), "nat", /^warning/);
    await sysctl("echo 0 >/proc/sys/net/ipv4/ip_forward");
    await nft(natFor("eth9"));
    await lan.startDnsmasq();
    const findings = await doctor("tv");
    assertFound(findings, "forwarding", /^failed: The kernel forwards nothing from br-lan/);
    assertFound(findings, "nat", /^warning: No rule of nftables translates addresses on wan/);
    assertFound(findings, "dns", /^warning: The DNS server at 192.168.1.254 does not find/);
    await internet.ip("link set eth0 down");
    assertFound(await doctor("tv"), "wan", /^failed: .*wan, has no link\. Fix: check the cable/);
    await internet.ip("link set eth0 up");
    await lan.space.ip("route replace default dev br-lan");
    const ofAccessPoint = (await doctor("tv")).filter(({ result }) => result !== "ok");
    assert.deepEqual(
      ofAccessPoint.map(({ name, result }) => `${name} ${result}`).join(", "),
      "lease skipped, forwarding skipped, nat skipped, dns skipped, ipv6 skipped",
    );
    await lan.space.ip("route delete default");
    assertFound(await doctor("tv"), "wan", /^failed: The router has no way to the Internet/);
    await sysctl("echo 0 >/proc/sys/net/ipv6/conf/wan/disable_ipv6");
    await lan.space.ip("route add default from 2001:db8::/64 via fe80::1 dev wan");
    assertFound(await doctor("tv"), "wan", /^warning: Only IPv6 has a way to the Internet, by wan/);
  });

  await t.step("its IPv6 is followed too, and is a failure only without IPv4", async () => {
    const ipv6 = async (...patterns) => assertFound(await doctor("tv"), "ipv6", ...patterns);
    await ipv6(/^skipped: It has not been seen with a public IPv6 address/);
    await sysctl("echo 0 >/proc/sys/net/ipv6/conf/br-lan/disable_ipv6");
    await sysctl("echo 0 >/proc/sys/net/ipv6/conf/all/forwarding");
    await lan.space.ip(`neighbour add 2001:db8::9 lladdr ${tv.mac} dev br-lan`);
    await until(
      "its address",
      async () => /db8::9/.test((await lan.cli("devices", "show", "tv")).stdout),
    );
    await ipv6(/^failed: Its IPv6 address 2001:db8::9 is not in a prefix of the LAN/);
    await lan.space.ip("address add 2001:db8::1/64 dev br-lan nodad");
    await lan.transact(rule("no6", "tcp6,ipv6_src=2001:db8::/64", "drop"));
    await ipv6(
      /^failed: Over IPv6, its request to the Internet hits the rule "no6", and is dropped/,
      /^failed: Over IPv6, the kernel forwards nothing from br-lan/,
    );
    await sysctl("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding");
    await lan.space.ip(`route add default via ${INTERNET}`);
    await ipv6(/^warning: Over IPv6, its request/);
    await lan.transact({ op: "delete", table: "Openflow_Config", where: [] });
    await ipv6(/^ok: It has the IPv6 address 2001:db8::9, and the router has a route by wan/);
  });

  await t.step("each kind of block has a fix that ends it", async () => {
    const blocks = [
      [["set", "@new", "--access", "none"], /waits for approval/, /Fix: choose Approve above\.$/],
      [["pause", "tv", "--for", "1h"], /is paused until/, /Fix: choose Resume above\.$/],
      [
        ["set", "tv", "--schedule", "00:00-24:00"],
        /A schedule blocks it/,
        /or choose Allow above\.$/,
      ],
    ];
    using db = await connect(`unix:${lan.agent.socket}`);
    const plainAccess = async () =>
      named(await db.call("doctor", { who: "tv", plain: true }), "access")[0];
    assertFound(await doctor("@new"), "device", /not a group\. Fix: name one of its members/);
    for (const [command, cause, plainFix] of blocks) {
      assert.equal((await lan.cli("devices", ...command)).code, 0);
      const { text } = (await doctor("tv")).find(({ name }) => name === "access");
      assert.match(text, cause);
      assert.match(await plainAccess(), plainFix);
      await lan.cli(.../`ovsagent (.*?)`/.exec(text)[1].split(" "));
      assertFound(await doctor("tv"), "access", /^ok/);
    }
  });

  await t.step("a group's pause has a fix that ends it for the device", async () => {
    await lan.cli("devices", "forget", "tv");
    await lan.cli("devices", "set", tv.mac, "--group", "kids");
    await lan.cli("devices", "pause", "@kids");
    const [text] = named(await doctor(tv.mac), "access");
    assert.match(text, /^failed: Its group kids is paused/);
    await lan.cli(.../`ovsagent (.*?)`/.exec(text)[1].split(" "));
    assertFound(await doctor(tv.mac), "access", /^ok/);
  });

  await t.step("a pause that is not in force is not blamed", async () => {
    await lan.cli("devices", "pause", "tv");
    await lan.cli("flow", "detach");
    assertFound(await doctor("tv"), "access", /^warning: .*but that is not in force/);
    await lan.agent.stop();
    await lan.startAgent({ devices: { leases: lan.leaseFile } });
  });

  await t.step("with the agent dead, it still finds the device and its pause", async () => {
    await lan.cli("devices", "set", "tv", "--name", "Big TV");
    await lan.cli("devices", "pause", "Big TV");
    await lan.agent.stop("SIGKILL");
    const listFiles = () => mustRun(["find", lan.folder, "-type", "f", "-printf", "%p %s %T@\\n"]);
    const files = await listFiles();
    const findings = await doctor("big tv");
    assert.equal(await listFiles(), files);
    assertFound(findings, "agent", /^failed: The agent is down/);
    assertFound(findings, "device", /^ok: Big TV \(\S+\) is on port1, by cable/);
    assertFound(findings, "lease", /^ok/);
    assertFound(findings, "access", /^failed: It is paused/);
    assertFound(await doctor("fridge"), "device", /^failed: No device is named "fridge"/);
  });

  await t.step("so is a port that has joined since, and a pulled cable", async () => {
    await lan.addHost(7);
    assertFound(await doctor(), "bridge", /^failed: The rules' program is not on lan7,/);
    await lan.setCable(tv, false);
    await until("the link to go", async () => /not on the LAN/.test((await doctor("tv"))[1].text));
  });

  await t.step("a pause that nothing enforces is not taken for the cause", async () => {
    assert.equal((await lan.cli("flow", "detach")).code, 0);
    assertFound(
      await doctor("tv"),
      "access",
      /^warning: .*not in force: the rules' program is not/,
    );
  });
});
