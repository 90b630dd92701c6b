import assert from "node:assert/strict";
import { Join, neverSeen, safeName } from "../../../src/features/devices/seeing/join.ts";

const [MAC, OTHER] = ["00:16:3e:00:00:01", "00:16:3e:00:00:02"];
const stale = (address, mac = MAC) => ({ mac, address, isReachable: false });
const reachable = (address, mac = MAC) => ({ mac, address, isReachable: true });
const lease = (address, more) => ({ mac: MAC, address, hostname: "", expires: 9, ...more });

function join(reading, before = {}) {
  const none = { entries: new Map(), stations: new Map(), namesByIpv6: new Map(), neighbours: [] };
  return new Join({ ...none, ...reading }, 0).update({ ...neverSeen(MAC), ...before });
}

Deno.test("of a device's IPv4 addresses, those that answer and its lease beat stale ones", () => {
  const cases = [
    [{ neighbours: [stale("10.0.0.1"), reachable("10.0.0.2")] }, ["10.0.0.2"]],
    [{ neighbours: [stale("10.0.0.1")], leases: [lease("10.0.0.2")] }, ["10.0.0.2"]],
    [{ neighbours: [reachable("10.0.0.1")], leases: [lease("10.0.0.2")] }, [
      "10.0.0.1",
      "10.0.0.2",
    ]],
    [{ neighbours: [stale("10.0.0.2"), stale("10.0.0.1")] }, ["10.0.0.2"]],
    [{ neighbours: [stale("10.0.0.1")], leases: [lease("10.0.0.1", { mac: OTHER })] }, []],
    [{ leases: [lease("10.0.0.2", { expires: 10 }), lease("10.0.0.1")] }, ["10.0.0.2"]],
    [{ leases: [lease("10.0.0.1", { isElsewhere: true })] }, []],
  ];
  for (const [reading, ipv4] of cases) assert.deepEqual(join(reading).ipv4, ipv4);
});

Deno.test("a device keeps its name, and its address until another has it", () => {
  const before = { hostname: "tablet", ipv4: ["10.0.0.1"] };
  assert.deepEqual(join({}, before).ipv4, ["10.0.0.1"]);
  assert.deepEqual(join({ neighbours: [stale("10.0.0.1", OTHER)] }, before).ipv4, []);
  assert.equal(join({ leases: [lease("10.0.0.1")] }, before).hostname, "tablet");
});

Deno.test("DHCPv6 names a device that DHCP does not, and its addresses are bounded", () => {
  const addresses = ["fe80::1", ...Array.from({ length: 500 }, (_, index) => `fd00::${index}`)];
  const reading = {
    neighbours: addresses.map((address) => stale(address)),
    namesByIpv6: new Map([["fd00::1", "six"]]),
  };
  const { hostname, ipv6 } = join(reading);
  assert.deepEqual([hostname, ipv6], ["six", [...addresses.slice(1, 8), "fe80::1"]]);
  assert.equal(
    join({ ...reading, leases: [lease("10.0.0.1", { hostname: "four" })] }).hostname,
    "four",
  );
});

Deno.test("a name is short, valid and free of control characters", () => {
  const cases = [
    ["Zoë's 📱", "Zoë's 📱"],
    ["\x1b[2Jx\ny\0", "\\u001b[2Jx\\u000ay\\u0000"],
    ["gpj.\u202eexe", "gpj.\\u202eexe"],
    ["half\ud83d", "half\ufffd"],
    ["📱".repeat(5000), "📱".repeat(63)],
    ["\x07".repeat(100), "\\u0007".repeat(11).slice(0, 63)],
  ];
  for (const [name, safe] of cases) {
    assert.equal(safeName(name), safe);
    assert.equal(safeName(safe), safe);
  }
});
