// The checks of a device's way to the Internet, on OpenWrt's settings. None of them sends a packet.
import assert from "node:assert/strict";
import { checkLease } from "../../src/agent/doctor/device.ts";
import { checkDns, checkForwarding } from "../../src/agent/doctor/routing.ts";
import { wayOf } from "../../src/agent/doctor/way.ts";
import { tempFolder } from "../support/processes.ts";
import { writeFiles } from "./support.ts";

const TV = { mac: "00:16:3e:00:00:0a", ipv4: ["127.0.0.9"], ipv6: ["2001:db8::9"], lease: null };

function way({ firewall = {}, pool = {}, uplink = "eth1", family = 4 }) {
  return wayOf({ family, device: "br-lan", address: "127.0.0.1" }, uplink ?? undefined, {
    networks: [{ name: "lan", devices: ["br-lan"] }, { name: "wan", devices: ["eth1"] }],
    dhcp: { lan: { ".type": "dhcp", interface: "lan", ...pool } },
    firewall: {
      lan: { ".type": "zone", name: "lan", network: ["lan"], input: "ACCEPT" },
      wan: { ".type": "zone", name: "wan", network: "wan wan6" },
      out: { ".type": "forwarding", src: "lan", dest: "wan" },
      ...firewall,
    },
  });
}

const lineOf = ({ result, text }) => `${result}: ${text}`;

Deno.test("the firewall's zones and rules decide whether a device is forwarded", () => {
  using folder = tempFolder();
  writeFiles(folder.path, { "/proc/sys/net/ipv4/conf/br-lan/forwarding": "1" });
  const rule = (options) => ({ ".type": "rule", name: "Kid", src: "lan", dest: "wan", ...options });
  const block = (options) => ({ kid: rule({ target: "REJECT", ...options }) });
  const cases = [
    [{}, /^ok: The firewall forwards from lan to wan/],
    [{ wan: { ".type": "zone", name: "wan", device: ["eth+"] } }, /^ok/],
    [{ wan: undefined }, /^failed: eth1 is in no zone/],
    [
      { out: { ".type": "forwarding", src: "lan", dest: "wan", family: "ipv6" } },
      /may not forward/,
    ],
    [{ out: rule({ target: "ACCEPT" }) }, /^ok/],
    [{ out: rule({ target: "ACCEPT", dest_port: "443" }) }, /^warning: .*only some traffic/],
    [block({ src_mac: [TV.mac.toUpperCase()] }), /^failed: The firewall's rule "Kid" blocks it\./],
    [block({ src_ip: TV.ipv4, start_time: "21:00" }), /^warning: .*at certain times/],
    [block({ src_mac: ["00:16:3e:00:00:0b"] }), /^ok/],
    ...[
      "127.0.0.0/24",
      "127.0.0.1/255.255.255.240",
      "127.0.0.5-127.0.0.9",
      "lan",
      "!127.0.0.8",
      "! 127.0.1.0/24",
      ["fd00::/8", "127.0.0.0/8"],
    ].map((src_ip) => [block({ src_ip }), /^failed/]),
    ...[
      "127.0.0.0/29",
      "127.0.0.10-127.0.0.20",
      "wan",
      "127.0.0.0/24 !127.0.0.9",
      "!fd00::1",
      "127.0.0.9/x",
    ].map((src_ip) => [block({ src_ip }), /^ok/]),
    [block({ src_mac: "!00:16:3e:00:00:0b" }), /^failed/],
    [block({ src_mac: `!${TV.mac}` }), /^ok/],
    [block({ dest_ip: "0.0.0.0/0" }), /^failed/],
    [block({ dest_ip: "!192.168.0.0/16" }), /^failed/],
    [block({ dest_ip: "::/0" }), /^ok/],
    [block({ dest_ip: "1.1.1.1" }), /^ok/],
    [block({ dest_port: "25" }), /^ok/],
    [block({ proto: "icmp" }), /^ok/],
    [block({ enabled: "0" }), /^ok/],
    [{ first: rule({ target: "ACCEPT", src_mac: TV.mac }), ...block({}) }, /^ok/],
  ];
  for (const [firewall, pattern] of cases) {
    const verdict = checkForwarding({ root: folder.path }, way({ firewall }), TV);
    assert.match(lineOf(verdict), pattern, JSON.stringify(firewall));
  }

  writeFiles(folder.path, { "/proc/sys/net/ipv6/conf/all/forwarding": "1" });
  const overIpv6 = [
    [{ out: { ".type": "forwarding", src: "lan", dest: "wan", family: "ipv4" } }, "failed"],
    [block({ family: "ipv6" }), "failed"],
    [block({ src_ip: "2001:db8::/64" }), "failed"],
    [block({ src_ip: "::9/-64" }), "failed"],
    [block({ src_ip: "::9/::ffff:ffff" }), "failed"],
    [block({ src_ip: "::8/-64" }), "ok"],
    [block({ src_ip: TV.ipv4 }), "ok"],
    [block({ dest_ip: "0.0.0.0/0 2001:db8:1::/48" }), "ok"],
  ];
  for (const [firewall, result] of overIpv6) {
    const verdict = checkForwarding({ root: folder.path }, way({ firewall, family: 6 }), TV);
    assert.equal(verdict.result, result, JSON.stringify(firewall));
  }
});

Deno.test("DNS and DHCP servers elsewhere are no fault, but a zone closed to DNS is", async () => {
  const dns = async (settings) => lineOf(await checkDns({ root: "" }, way(settings)));
  assert.match(await dns({ pool: { dhcp_option: ["6,127.0.0.5"] } }), /^skipped: .*127\.0\.0\.5/);
  assert.match(await dns({ pool: { ignore: "1" } }), /^skipped: Another DHCP server/);
  const lan = { ".type": "zone", name: "lan", network: "lan", input: "REJECT" };
  assert.match(await dns({ firewall: { lan } }), /^warning: .*zone lan has no rule that lets DNS/);

  assert.match(lineOf(checkLease(TV, way({}))), /^warning: .*with no lease/);
  const accessPoint = way({ pool: { ignore: "1" }, uplink: null });
  assert.match(lineOf(checkLease(TV, accessPoint)), /^skipped/);
  assert.match(lineOf(checkForwarding({ root: "" }, accessPoint, TV)), /^skipped/);
});
