import assert from "node:assert/strict";
import { interfacesFor, withZones } from "../../src/features/wan/interfaces.ts";
import { LOGIN } from "./rows.ts";

const DHCP = { proto: "dhcp", device: "eth1" };
const ON_VLAN = { proto: "dhcp", device: "eth1.100" };
const PPPOE = { proto: "pppoe", device: "eth1", ...LOGIN };
const WAN6 = { proto: "dhcpv6", device: "eth1" };
const FIXED = { zone: "wan", force_link: false };

Deno.test("the owner's options carry over with netifd's types, unless the row sets them", () => {
  const owners = { peerdns: "0", dns: "9.9.9.9  1.1.1.1", metric: "5", sendopts: ["0x4d:00"] };
  const wan = { ...DHCP, ...owners, vendorid: "theirs", hostname: "box", ip6assign: "x" };
  assert.deepEqual(interfacesFor({ ...ON_VLAN, vendorid: "ours" }, { wan }).main, {
    ...ON_VLAN,
    ...FIXED,
    peerdns: false,
    dns: ["9.9.9.9", "1.1.1.1"],
    metric: 5,
    sendopts: ["0x4d:00"],
    vendorid: "ours",
    hostname: "box",
  });
});

Deno.test("what belongs to another protocol, or keeps a link down, does not carry over", () => {
  const pppoe = {
    ...PPPOE,
    username: "owner",
    mtu: "1480",
    service: "isp",
    demand: "9",
    auto: "0",
  };
  const fixed = { proto: "static", ipaddr: "10.0.0.2", broadcast: "10.0.0.255", mtu: "1500" };
  for (const wan of [pppoe, fixed]) {
    assert.deepEqual(interfacesFor(DHCP, { wan }).main, { ...DHCP, ...FIXED });
  }
  const plain = { ...PPPOE, ...FIXED, ipv6: "1" };
  assert.deepEqual(interfacesFor(PPPOE, { wan: fixed }).main, plain);
  assert.deepEqual(interfacesFor(PPPOE, { wan: pppoe }).main, {
    ...plain,
    mtu: 1480,
    service: "isp",
  });
});

Deno.test("a link gets a DHCPv6 client where the owner's does not reach, unless IPv6 is off", () => {
  const cases = [
    [DHCP, { wan: DHCP, wan6: WAN6 }, false],
    [DHCP, { wan: DHCP }, false],
    [DHCP, { wan: DHCP, wan6: { ...WAN6, device: "@wan" } }, true],
    [ON_VLAN, { wan: DHCP, wan6: WAN6 }, true],
    [ON_VLAN, undefined, true],
    [ON_VLAN, { wan: DHCP, wan6: { ...WAN6, device: "eth1.100" } }, false],
    [ON_VLAN, { wan: DHCP, wan6: { ...WAN6, disabled: "1" } }, false],
    [PPPOE, { wan: DHCP, wan6: WAN6 }, true],
    [PPPOE, { wan: DHCP, wan6: { ...WAN6, device: "@ovswan" } }, false],
    [PPPOE, { wan: { ...PPPOE, ipv6: "0" } }, false],
  ];
  for (const [link, own, expected] of cases) {
    assert.equal(
      interfacesFor(link, own).ipv6 !== undefined,
      expected,
      JSON.stringify([link, own]),
    );
  }
});

Deno.test("the DHCPv6 client is in the wan zone, with the options of wan6 and the DNS choice of wan", () => {
  const own = {
    wan: { ...DHCP, peerdns: "0", clientid: "01" },
    wan6: { ...WAN6, reqprefix: "56" },
  };
  assert.deepEqual(interfacesFor(PPPOE, own).ipv6, {
    proto: "dhcpv6",
    device: "@ovswan",
    zone: "wan",
    peerdns: false,
    reqprefix: "56",
  });
});

Deno.test("the link and its DHCPv6 client are in the zones of wan and wan6, whatever their names", () => {
  const zonesWith = (...zones) => {
    const firewall = { ...zones.map((zone) => ({ ".type": "zone", ...zone })) };
    const { main, ipv6 } = interfacesFor(PPPOE, withZones({ wan: DHCP, wan6: WAN6 }, firewall));
    return `${main.zone} ${ipv6.zone}`;
  };
  assert.equal(zonesWith(), "wan wan");
  assert.equal(zonesWith({ name: "isp", network: "wan" }), "isp isp");
  assert.equal(zonesWith({ name: "isp", device: ["eth1"] }), "isp isp");
  assert.equal(
    zonesWith({ name: "v4", network: ["wan"] }, { name: "v6", network: "wan6" }),
    "v4 v6",
  );
});
