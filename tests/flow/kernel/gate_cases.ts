// What the gate must do with single frames. They run on this kernel, and in each VM.
import assert from "node:assert/strict";
import { thisBoot } from "../../../src/base/boot.ts";
import { WEEK_SECONDS } from "../../../src/flow/kernel/gate_types.ts";
import { PORT } from "../../../src/flow/packet/key.ts";
import { ethernet, hex, ip4, ip6, ipv4, ipv6, mac, tcp, u16, udp, zeros } from "../frames.ts";
import { TAP } from "./cases.ts";
import { FULL, LOCAL, NONE, policyOf, ROUTER, STRANGER } from "./gate_bench.ts";

const EVERYONE = "ff:ff:ff:ff:ff:ff";
const ALL_NODES = "33:33:00:00:00:01";
const FAR = "203.0.113.1", FAR6 = "2001:db8::1";
const MORE_FRAGMENTS = 0x2000;
const DAY = 24 * 3600;

/** A frame of IPv4 or IPv6, whichever the addresses are. */
export function packet(link, fields = {}, payload = udp(1024, 80)) {
  const isIpv6 = (fields.from ?? fields.to)?.includes(":");
  return ethernet(
    { type: isIpv6 ? 0x86dd : 0x0800, ...link },
    (isIpv6 ? ipv6 : ipv4)(fields, payload),
  );
}

function arp(link, sender = "10.0.0.1") {
  const body = [0, 1, 8, 0, 6, 4, 0, 2, mac(link.from), ip4(sender), zeros(10)];
  return ethernet({ ...link, type: 0x0806 }, body.flat());
}

function icmp6(link, type, fields = {}, target = "fd00::9") {
  const header = { to: "ff02::1", protocol: 58, ttl: 255, ...fields };
  return packet(link, header, [type, ...zeros(7), ...ip6(target)]);
}

const up = (from, more) => ({ from, to: ROUTER.mac, ...more });
const down = (to, more) => ({ from: ROUTER.mac, to, ...more });
const madeUp = (index) => `06:00:00:${hex([index >> 16, ...u16(index)]).match(/../g).join(":")}`;
const countsOf = ({ gate }, address) => gate.readCounts([address]).get(address);

export const GATE_CASES = {
  "between devices, a frame passes unless an end has no access"(bench) {
    for (const from of [FULL, LOCAL, NONE, STRANGER]) {
      for (const to of [FULL, LOCAL, NONE, STRANGER]) {
        const expected = from === NONE || to === NONE ? "drop" : "pass";
        for (const tags of [[], [[0x8100, 5]], [[0x88a8, 5], [0x8100, 6]]]) {
          bench.assertOutcome(packet({ from, to, tags }), expected);
          bench.assertOutcome(packet({ from, to, tags }, { to: FAR6 }), expected);
          bench.assertOutcome(packet({ from, to, tags }, {}, udp(68, 67)), expected);
        }
        // These two let a device keep its lease where a neighbour is the DHCP server.
        for (const tags of [[], [[0x8100, 5]]]) {
          bench.assertOutcome(arp({ from, to, tags }), "pass");
          const offer = packet({ from, to, tags }, {}, udp(67, 68));
          bench.assertOutcome(offer, from === NONE ? "drop" : "pass");
        }
      }
    }
  },

  "a restricted device reaches the router, but nothing behind it"(bench) {
    for (const tags of [[], [[0x8100, 0]], [[0x8100, 5]]]) {
      for (const [own, far] of [[ROUTER.ip, FAR], [ROUTER.ip6, FAR6]]) {
        for (const device of [FULL, LOCAL, NONE]) {
          const beyond = device === FULL ? "pass" : "drop";
          bench.assertOutcome(packet(up(device, { tags }), { to: own }), "pass");
          bench.assertOutcome(packet(up(device, { tags }), { to: far }), beyond);
          bench.assertOutcome(packet(down(device, { tags }), { from: own }), "pass", PORT.local);
          const fromFar = packet(down(device, { tags }), { from: far });
          bench.assertOutcome(fromFar, beyond, PORT.local);
          // NAT can give a forwarded packet the router's address.
          const translated = packet(down(device, { tags }), { from: own });
          assert.equal(bench.outcome(translated, PORT.local, { isForwarded: true }), beyond);
        }
      }
    }
    bench.assertOutcome(packet(up(LOCAL, { tags: [[0x8100, 5], [0x8100, 6]] })), "drop");
    bench.assertOutcome(icmp6(up(LOCAL), 135, { to: FAR6 }), "drop");
    bench.assertOutcome(arp(up(NONE)), "pass");
    bench.assertOutcome(ethernet(up(NONE, { type: 0x888e }), zeros(46)), "pass");
  },

  "no access cuts the router's own PPPoE, and none lets a device run its own"(bench) {
    for (const type of [0x8863, 0x8864]) {
      const frame = (link) => ethernet({ ...link, type, tags: [[0x8100, 7]] }, zeros(46));
      bench.assertOutcome(frame(up(NONE)), "pass");
      assert.equal(bench.outcome(frame(up(NONE)), 9, { atRouter: true }), "pass");
      assert.equal(bench.outcome(frame(down(NONE)), PORT.local, { isForwarded: true }), "pass");
      for (const to of [FULL, EVERYONE]) bench.assertOutcome(frame({ from: NONE, to }), "drop");
    }
  },

  "the router's DNS is closed to a device without access, however it is wrapped"(bench) {
    const options = (next) => [next, 0, 1, 4, 0, 0, 0, 0];
    const queries = (port) => [
      [{ to: ROUTER.ip }, udp(1024, port)],
      [{ to: ROUTER.ip, protocol: 6 }, tcp(1024, port, 2)],
      [{ to: ROUTER.ip, options: [1, 1, 1, 1] }, udp(1024, port)],
      [{ to: ROUTER.ip, fragment: MORE_FRAGMENTS }, udp(1024, port)],
      [{ to: ROUTER.ip6 }, udp(1024, port)],
      [{ to: ROUTER.ip6, protocol: 0 }, [...options(60), ...options(17), ...udp(1024, port)]],
      [{ to: ROUTER.ip6, protocol: 44 }, [17, 0, 0, 1, 0, 0, 0, 7, ...udp(1024, port)]],
    ];
    for (const port of [53, 853, 443]) {
      for (const query of queries(port)) {
        bench.assertOutcome(packet(up(NONE), ...query), port === 443 ? "pass" : "drop");
        bench.assertOutcome(packet(up(LOCAL), ...query), "pass");
      }
    }
    const split = { to: ROUTER.ip6, protocol: 44 };
    bench.assertOutcome(packet(up(NONE), split, [60, 0, 0, 1, 0, 0, 0, 7, ...options(17)]), "drop");
    bench.assertOutcome(packet(up(NONE), { to: FAR, fragment: 100 }), "drop");
    bench.assertOutcome(packet(up(NONE), { to: ROUTER.ip, fragment: 100 }), "pass");
    bench.assertOutcome(packet(down(NONE), { from: ROUTER.ip }, udp(53, 1024)), "drop", PORT.local);
    // The device may itself be the router's resolver.
    bench.assertOutcome(packet(down(NONE), { from: ROUTER.ip }, udp(1024, 53)), "pass", PORT.local);
    bench.assertOutcome(packet(up(NONE), { to: ROUTER.ip }, udp(53, 1024)), "pass");
  },

  "a device without access broadcasts only what it needs to join"(bench) {
    const outcomes = (from) => [
      [arp({ from, to: EVERYONE }), "pass"],
      [packet({ from, to: EVERYONE }, { to: "255.255.255.255" }, udp(68, 67)), "pass"],
      [packet({ from, to: ALL_NODES }, { to: "ff02::1:2" }, udp(546, 547)), "pass"],
      ...[131, 133, 135, 136, 143].map((type) => [icmp6({ from, to: ALL_NODES }, type), "pass"]),
      [
        ethernet({ from, to: "01:80:c2:00:00:00", type: 38 }, [0x42, 0x42, 3, ...zeros(43)]),
        "pass",
      ],
      [packet({ from, to: EVERYONE }, { to: "255.255.255.255" }, udp(67, 68)), "routerOnly"],
      [icmp6({ from, to: ALL_NODES }, 134), "routerOnly"],
      [icmp6({ from, to: ALL_NODES }, 128), "drop"],
      [packet({ from, to: "01:80:c2:00:00:00" }), "drop"],
      [packet({ from, to: EVERYONE }, { to: ROUTER.ip }, udp(1024, 53)), "drop"],
      [packet({ from, to: "01:00:5e:00:00:fb" }, { to: "224.0.0.251" }, udp(5353, 5353)), "drop"],
      [packet({ from, to: "01:00:5e:00:00:16" }, { to: "224.0.0.22", protocol: 2 }), "drop"],
    ];
    for (const [frame, outcome] of outcomes(NONE)) bench.assertOutcome(frame, outcome);
    for (const [frame] of outcomes(LOCAL)) bench.assertOutcome(frame, "pass");
  },

  "no rule outranks an access, or counts what it drops"(bench) {
    bench.setRules(["", "output:2,normal", 0, 65535]);
    const { outputs, counted, hits } = bench.dryRun.send(1, packet({ from: NONE, to: FULL }));
    assert.deepEqual([outputs, counted, hits.size], [[], { access: 1 }, 0]);
    assert.deepEqual(bench.ports(packet({ from: LOCAL, to: FULL })), [2, PORT.normal]);
    bench.setRules(["udp", "drop"]);
    assert.deepEqual(bench.ports(packet(up(NONE), { to: ROUTER.ip })), []);
  },

  "no rule gets a frame past an access by changing it"(bench) {
    const lan = (from, to) => packet({ from, to });
    const toRouter = (from) => packet(up(from), { to: ROUTER.ip });
    const cases = [
      [`mod_dl_dst:${NONE}`, lan(FULL, STRANGER), false],
      [`mod_dl_dst:${NONE}`, packet({ from: FULL, to: EVERYONE }), false],
      [`mod_dl_dst:${LOCAL}`, lan(FULL, STRANGER), true],
      [`mod_dl_dst:${FULL}`, toRouter(NONE), false],
      [`mod_dl_dst:${EVERYONE}`, toRouter(NONE), false],
      [`mod_dl_dst:${FULL}`, toRouter(LOCAL), true],
      [`mod_dl_dst:${ROUTER.mac}`, lan(LOCAL, FULL), false],
      [`mod_dl_src:${FULL},mod_nw_dst:${FAR}`, toRouter(LOCAL), false],
      [`mod_dl_src:${FULL}`, toRouter(LOCAL), false],
      [`mod_dl_src:${NONE}`, lan(FULL, STRANGER), true],
      [`mod_nw_dst:${FAR}`, toRouter(LOCAL), false],
      [`mod_nw_dst:${FAR}`, toRouter(FULL), true],
      ["mod_tp_dst:53", toRouter(NONE), false],
      ["mod_nw_tos:8", toRouter(NONE), true],
    ];
    for (const [edits, frame, passes] of cases) {
      for (const [output, port] of [["normal", PORT.normal], ["LOCAL", PORT.local]]) {
        bench.setRules(["", `${edits},goto_table:1`], ["", output, 1]);
        bench.assertPorts(frame, passes ? [port] : []);
      }
    }
    bench.setRules(["", `mod_dl_dst:${NONE},normal`]);
    assert.deepEqual(bench.dryRun.send(1, lan(FULL, STRANGER)).counted, { access: 1 });
    bench.setRules(["", `output:2,mod_dl_dst:${NONE},output:2,flood,mod_dl_dst:${FULL},output:3`]);
    bench.assertPorts(lan(FULL, STRANGER), [2, 3]);
    bench.setRules(["", `mod_dl_dst:${LOCAL},mod_nw_src:${ROUTER.ip},output:2`]);
    bench.assertPorts(packet(down(FULL), { from: FAR }), [], PORT.local, { isForwarded: true });
    bench.assertPorts(packet(down(FULL), { from: ROUTER.ip }), [2], PORT.local);
  },

  "no rule gets a frame past an access by its choice of port"(bench) {
    bench.setRules(["", `output:2,output:${TAP},LOCAL`]);
    bench.assertPorts(packet({ from: FULL, to: STRANGER }), [2, TAP, PORT.local]);
    bench.assertPorts(packet({ from: LOCAL, to: STRANGER }), [2, PORT.local]);
    bench.assertPorts(packet(up(NONE), { to: ROUTER.ip }), [TAP, PORT.local]);
    bench.assertPorts(packet({ from: NONE, to: EVERYONE }, {}, udp(67, 68)), [PORT.local]);

    bench.ports(packet({ from: NONE, to: FULL }), 2);
    bench.ports(packet({ from: LOCAL, to: FULL }), 3);
    const others = packet({ from: FULL, to: STRANGER });
    bench.setRules(["", "flood"]);
    assert.deepEqual(bench.ports(others), [3, PORT.local]);
    bench.setRules(["", "output:2,output:3"]);
    bench.assertPorts(others, [3]);
    bench.assertPorts(packet(down(FULL), { from: FAR }), [], PORT.local, { isForwarded: true });
    bench.assertPorts(packet(down(NONE), { from: ROUTER.ip }), [2, 3], PORT.local);
    // A device that shares the port answers ARP, and then gets its frames.
    bench.assertPorts(arp({ from: FULL, to: STRANGER }), [2, 3]);
    bench.ports(arp({ from: STRANGER, to: FULL }), 2);
    bench.ports(packet({ from: NONE, to: FULL }), 2);
    bench.assertPorts(others, [2, 3]);
  },

  "the others' access catches strangers, but never the router"(bench) {
    bench.gate.setPolicy(policyOf({ [FULL]: "full", [ROUTER.mac]: "none" }, "none"));
    bench.assertOutcome(packet(up(STRANGER), { to: FAR }), "drop");
    bench.assertOutcome(packet({ from: FULL, to: STRANGER }), "drop");
    bench.assertOutcome(packet(up(STRANGER), { to: ROUTER.ip }), "pass");
    bench.assertOutcome(packet(up(FULL), { to: FAR }), "pass");
    bench.assertOutcome(packet(down(FULL), { from: FAR }), "pass", PORT.local);
    bench.assertOutcome(packet({ from: ROUTER.mac, to: FULL }), "drop");
    assert.equal(countsOf(bench, ROUTER.mac)?.down ?? 0, 0);
  },

  "addresses that the router announces are learnt, and those that it forwards are not"(bench) {
    bench.reset("none");
    const newMac = "02:00:00:00:00:fd";
    const probes = [packet({ from: NONE, to: newMac }, { to: "10.9.0.1" })];
    probes.push(packet({ from: NONE, to: newMac }, { to: "fd09::1" }));
    const announce = (inPort, options) => {
      bench.outcome(arp({ from: newMac, to: EVERYONE }, "10.9.0.1"), inPort, options);
      bench.outcome(icmp6({ from: newMac, to: ALL_NODES }, 136, {}, "fd09::1"), inPort, options);
      return probes.map((frame) => bench.outcome(frame));
    };
    assert.deepEqual(announce(1), ["drop", "drop"]);
    assert.deepEqual(announce(PORT.local, { isForwarded: true }), ["drop", "drop"]);
    assert.deepEqual(announce(PORT.local), ["pass", "pass"]);
    assert.equal(bench.outcome(packet({ from: FULL, to: newMac }, { to: FAR })), "pass");
    assert.equal(bench.outcome(packet({ from: LOCAL, to: newMac }, { to: FAR })), "drop");
    bench.follow();
    assert.deepEqual(probes.map((frame) => bench.outcome(frame)), ["pass", "pass"]);
    // What the agent has seen come and go is forgotten.
    bench.follow(newMac, ["10.9.0.1"]);
    bench.follow();
    assert.equal(bench.outcome(packet({ from: FULL, to: newMac }, { to: FAR })), "drop");
    assert.equal(bench.outcome(packet(up(NONE), { to: "10.9.0.1" })), "drop");
  },

  "what the bridge passes up to the router is checked again, and cannot be forwarded"(bench) {
    const atRouter = (frame) => bench.dryRun.copiesOf(9, frame, { atRouter: true })[0]?.bytes;
    for (const [own, far] of [[ROUTER.ip, FAR], [ROUTER.ip6, FAR6]]) {
      const free = packet(up(FULL), { to: far });
      assert.deepEqual(atRouter(free), free);
      for (const from of [LOCAL, NONE]) {
        assert.equal(atRouter(packet({ from, to: STRANGER }, { to: far })), undefined);
        assert.deepEqual(
          atRouter(packet(up(from), { to: own })),
          packet(up(from), { to: own, ttl: 1 }),
        );
      }
      assert.equal(atRouter(packet(up(NONE), { to: own }, udp(1024, 53))), undefined);
    }
    const solicit = icmp6(up(NONE), 135, { to: ROUTER.ip6 });
    assert.deepEqual(atRouter(solicit), solicit);
    assert.equal(atRouter(icmp6({ from: LOCAL, to: ALL_NODES }, 143)), undefined);
    assert.equal(countsOf(bench, FULL).up, 0);
  },

  "a timeline is followed, its week repeats, and an unset clock means the strictest"(bench) {
    const now = Math.floor(Date.now() / 1000);
    const passes = (timeline, trustClockFrom) => {
      bench.gate.setPolicy(policyOf({ [FULL]: timeline }, "full", trustClockFrom));
      const outcome = bench.outcome(packet(up(FULL), { to: FAR }));
      bench.assertOutcome(packet(up(FULL), { to: FAR }), outcome);
      // A policy that was written at another time makes the program search.
      for (const writtenAt of [now - 400 * DAY, now + 400 * DAY]) {
        bench.publishAt(policyOf({ [FULL]: timeline }, "full", trustClockFrom), writtenAt);
        assert.equal(bench.outcome(packet(up(FULL), { to: FAR })), outcome);
      }
      return outcome === "pass";
    };
    /** No access for an hour in every two, for a week. */
    const hours = (start, more) => ({
      first: "full",
      unsetClock: "none",
      changes: Array.from({ length: 168 }, (_, hour) => (
        { at: start + 3600 * hour, access: hour % 2 === 0 ? "none" : "full" }
      )),
      ...more,
    });
    for (const hour of [0, 1, 2, 83, 84, 166, 167]) {
      const start = now - 1800 - 3600 * hour;
      const isFree = hour % 2 === 1;
      assert.equal(passes(hours(start)), isFree);
      const earlier = start - 30 * WEEK_SECONDS, later = start + 30 * WEEK_SECONDS;
      assert.equal(passes(hours(earlier, { repeatsFrom: earlier })), isFree);
      assert.equal(passes(hours(earlier)), true);
      assert.equal(passes(hours(later, { repeatsFrom: later, repeatsBefore: true })), isFree);
      assert.equal(passes(hours(later, { repeatsFrom: later })), true);
    }
    const uptime = thisBoot.uptimeMs() / 1000;
    assert.equal(passes(hours(now + DAY), uptime + 3600), false);
    assert.equal(passes(hours(now + DAY), uptime - 2), true);
    const farOff = {
      first: "none",
      unsetClock: "none",
      changes: [{ at: 2 ** 40, access: "full" }],
    };
    assert.equal(passes(farOff), false);
  },

  "bytes are counted as they go on the wire, whatever the rules do"(bench) {
    bench.setRules(["udp,tp_dst=9", "drop"], ["udp,tp_dst=7", `mod_dl_src:${LOCAL},normal`]);
    for (const port of [7, 8, 9]) {
      bench.ports(packet({ from: FULL, to: STRANGER }, {}, udp(1, port)));
    }
    bench.ports(packet({ from: FULL, to: EVERYONE }));
    bench.ports(packet({ from: FULL, to: NONE }));
    bench.ports(packet(down(FULL, { tags: [[0x8100, 5]] })), PORT.local);
    assert.deepEqual(Object.fromEntries(bench.gate.readCounts()), {
      [FULL]: { up: 240, down: 64 },
      [STRANGER]: { up: 0, down: 180 },
      [LOCAL]: { up: 0, down: 0 },
      [NONE]: { up: 0, down: 0 },
    });
    bench.gate.forgetCounts([FULL, STRANGER]);
    assert.deepEqual([countsOf(bench, FULL), countsOf(bench, STRANGER)], [
      { up: 0, down: 0 },
      undefined,
    ]);

    const send = (...parts) =>
      bench.dryRun.copiesOf(1, packet(up(FULL), ...parts), { segmentBytes: 500 });
    send({ protocol: 6 }, [...tcp(1, 2, 0x10), ...zeros(1501)]);
    assert.equal(countsOf(bench, FULL).up, 1501 + 4 * 54);
    bench.gate.forgetCounts([FULL]);
    send({ to: FAR6 }, udp(1, 2, zeros(1500)));
    assert.equal(countsOf(bench, FULL).up, 1500 + 3 * 62);
  },
};

/** These send too many frames for an emulated CPU. */
export const LARGE_GATE_CASES = {
  "proxy ARP cannot crowd out the router's own addresses"(bench) {
    for (let index = 0; index < 2000; index++) {
      bench.outcome(arp(down(FULL), `10.8.${u16(index).join(".")}`), PORT.local);
    }
    bench.follow(ROUTER.mac, [ROUTER.ip, ROUTER.ip6, "10.9.0.1"]);
    bench.assertOutcome(packet(up(NONE), { to: "10.9.0.1" }), "pass");
  },

  "each of the most devices that a policy can have keeps its own access"(bench) {
    const accessOf = (index) => index % 3 === 0 ? "none" : "full";
    const macs = Array.from({ length: 4096 }, (_, index) => madeUp(2 * index));
    const devices = Object.fromEntries(macs.map((it, index) => [it, accessOf(index)]));
    bench.gate.setPolicy(policyOf(devices, "local"));
    macs.forEach((from, index) => {
      const expected = accessOf(index) === "full" ? "pass" : "drop";
      assert.equal(bench.outcome(packet(up(from), { to: FAR })), expected);
      assert.equal(bench.outcome(packet(up(madeUp(2 * index + 1)), { to: FAR })), "drop");
    });
    assert.throws(() => bench.gate.setPolicy(policyOf({ ...devices, [FULL]: "none" })), /4096/);
    assert.equal(bench.outcome(packet(up(madeUp(2)), { to: FAR })), "pass");
  },

  "devices keep their access while others come and go one by one"(bench) {
    const devices = {};
    for (let step = 0; step < 300; step++) {
      devices[madeUp(step)] = "none";
      if (step % 7 === 6) delete devices[madeUp(step - 5)];
      bench.gate.setPolicy(policyOf(devices));
      for (let index = step % 10; index <= step; index += 10) {
        const expected = madeUp(index) in devices ? "drop" : "pass";
        assert.equal(bench.outcome(packet({ from: madeUp(index), to: FULL })), expected);
      }
    }
  },

  "50,000 made-up addresses free nobody, and evict no device that matters"(bench) {
    const known = Array.from({ length: 1024 }, (_, index) => madeUp(100_000 + index));
    const devices = Object.fromEntries(known.map((it) => [it, "full"]));
    bench.gate.setPolicy(policyOf({ ...devices, [NONE]: "none" }));
    const frame = packet(up(FULL), {}, udp(1, 2, zeros(100)));
    const sendFrom = (address) => {
      frame.set(mac(address), 6);
      bench.dryRun.copiesOf(1, frame);
    };
    for (const address of known) bench.outcome(packet(up(address)));
    for (let count = 0; count < 3; count++) sendFrom(STRANGER);
    for (let index = 0; index < 50_000; index++) sendFrom(madeUp(index));
    assert.equal(bench.outcome(packet(up(NONE), { to: FAR })), "drop");
    const counts = bench.gate.readCounts();
    assert(counts.size > 8000 && counts.size < 8300);
    for (const address of known) assert.deepEqual(counts.get(address), { up: 60, down: 0 });
    assert.equal(counts.get(STRANGER).up, 3 * frame.length);
    for (let index = 0; index < 100; index++) {
      const newcomer = madeUp(200_000 + index);
      for (let count = 0; count < 2; count++) bench.outcome(packet(up(newcomer)));
      assert.deepEqual(countsOf(bench, newcomer), { up: 120, down: 0 });
    }
  },
};
