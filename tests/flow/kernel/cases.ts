// What the BPF program must do with single frames. They run on this kernel, and in each VM.
import assert from "node:assert/strict";
import { numberBridges } from "../../../src/flow/bridge.ts";
import { PORT } from "../../../src/flow/packet/key.ts";
import { BEING_WRITTEN_WORD } from "../../../src/flow/kernel/layout.ts";
import { RuleSet } from "../../../src/flow/rule_set.ts";
import { checksum, ethernet, hex, ip4, ip6, ipv4, ipv6, tcp, u16, udp, zeros } from "../frames.ts";
import { dryPort, DryRun } from "./dry_run.ts";

const { normal: NORMAL, local: LOCAL } = PORT;
export const TAP = 3001;
const BLOCKED = 4;
const MORE_FRAGMENTS = 0x2000;
const tag = (tci) => [0x8100, tci];

/**
 * Ports 1 to 3 and LOCAL forward. STP blocks port 4, and the tap is outside the bridge. Ports 2 and 3
 * are isolated, and port 3 has VLAN devices for 802.1Q's VLAN 100 and 802.1ad's VLAN 4095.
 */
export class Bench {
  #bridge = numberBridges(new Map([["br0", { ports: [], kernel: true }]]))[0];
  ruleSet = new RuleSet(() => ({ packets: 0, bytes: 0 }));

  constructor(gateMaps) {
    this.dryRun = new DryRun(this.ruleSet, [
      dryPort(this.#bridge, 1),
      dryPort(this.#bridge, 2, { isIsolated: true }),
      dryPort(this.#bridge, 3, { isIsolated: true, stackedVlans: [0x8100_0064, 0x88a8_0fff] }),
      dryPort(this.#bridge, LOCAL),
      dryPort(this.#bridge, BLOCKED, { isForwarding: false }),
      dryPort(this.#bridge, TAP, { isMember: false }),
    ], gateMaps);
  }

  /** Each rule is [match, actions, table, priority]. By default an earlier one has a higher priority. */
  setRules(...rules) {
    for (const uuid of [...this.ruleSet.rules.keys()]) this.ruleSet.setRule(uuid, undefined);
    rules.forEach(([match, actions, table = 0, priority], index) => {
      const row = {
        table,
        priority: priority ?? 60_000 - index,
        match,
        actions,
        token: `${index}`,
      };
      this.ruleSet.setRule(row.token, { bridge: this.#bridge, ...row });
    });
    for (const rule of this.ruleSet.commit().outcomes) assert.equal(rule.error, undefined);
    this.dryRun.publish();
  }

  ports(frame, inPort = 1) {
    return this.dryRun.send(inPort, frame).outputs.map(({ port }) => port);
  }

  /** Each copy is [port, frame]. */
  assertCopies(frame, ...copies) {
    const sent = this.dryRun.send(1, frame).outputs.map(({ port, bytes }) => [port, hex(bytes)]);
    assert.deepEqual(sent, copies.map(([port, bytes]) => [port, hex(bytes)]));
  }

  assertDropped(frame, reason) {
    const { outputs, counted } = this.dryRun.send(1, frame);
    assert.deepEqual({ outputs, counted }, { outputs: [], counted: { [reason]: 1 } });
  }

  [Symbol.dispose]() {
    this.dryRun[Symbol.dispose]();
  }
}

/** A UDP datagram with a true checksum. It is IPv6 if `from` is. */
function datagram({ from = "10.0.0.1", to = "10.0.0.2", port = 53, link = {}, ...ip } = {}) {
  const isIpv6 = from.includes(":");
  const segment = udp(1024, port, [1, 2, 3, 4]);
  const addresses = [from, to].flatMap(isIpv6 ? ip6 : ip4);
  segment.splice(6, 2, ...u16(checksum([...addresses, 0, 17, ...u16(segment.length), ...segment])));
  const packet = (isIpv6 ? ipv6 : ipv4)({ from, to, ...ip }, segment);
  return ethernet({ type: isIpv6 ? 0x86dd : 0x0800, ...link }, packet);
}

/** Each of `headers` is [protocol, bytes after the first two]. */
function behindExtensions(headers, segment, protocol = 17) {
  const protocols = [...headers.map(([it]) => it), protocol];
  const chain = headers.flatMap(([, rest], index) => [protocols[index + 1], 0, ...rest]);
  const packet = ipv6({ protocol: protocols[0] }, [...chain, ...segment]);
  return ethernet({ type: 0x86dd }, packet);
}

const OPTIONS = [60, zeros(6)];
const FIRST_FRAGMENT = [44, [...u16(1), ...zeros(4)]];

export const CASES = {
  "a miss goes to the bridge, and the highest priority wins"(bench) {
    bench.setRules(["udp,tp_dst=53,in_port=2", "output:3"], ["ip,nw_src=10.0.0.0/24", "drop"]);
    assert.deepEqual(bench.ports(datagram({ from: "10.0.1.1" })), [NORMAL]);
    assert.deepEqual(bench.ports(datagram(), 2), [3]);
    bench.assertDropped(datagram(), "noOutput");
  },

  "of rules with one priority, the first token wins, whatever their masks"(bench) {
    const matches = ["udp,tp_dst=53", "ip,nw_src=10.0.0.1", "in_port=1"];
    for (const [first, second] of matches.flatMap((a) => matches.map((b) => [a, b]))) {
      const overlapping = [[first, "2", 0, 5], [second, "3", 0, 5]];
      for (const unrelated of ["udp,tp_dst=54", "ip,nw_src=10.0.0.9", "in_port=2"]) {
        bench.setRules(...overlapping, [unrelated, "drop", 0, 9]);
        assert.deepEqual(bench.ports(datagram()), [2]);
      }
    }
  },

  "flood keeps to port isolation"(bench) {
    bench.setRules(["", "flood"]);
    assert.deepEqual(bench.ports(datagram(), 2), [1, LOCAL]);
    assert.deepEqual(bench.ports(datagram(), 1), [2, 3, LOCAL]);
  },

  "frames for a VLAN device on the port are left alone"(bench) {
    bench.setRules(["", "drop"]);
    const isSeen = (port, ...tags) =>
      bench.dryRun.send(port, datagram({ link: { tags } })).hits.size;
    assert(!isSeen(3, tag(100)) && !isSeen(3, tag(0xe064)) && !isSeen(3, [0x88a8, 4095], tag(1)));
    assert(isSeen(3) && isSeen(3, tag(101)) && isSeen(2, tag(100)));
    // Linux gives these to the port's own bridge.
    assert(isSeen(3, [0x88a8, 100]) && isSeen(3, tag(4095)) && isSeen(3, tag(0), tag(100)));
  },

  "an interface that is no port is left alone"(bench) {
    bench.setRules(["", "drop"]);
    for (const link of [TAP, 77]) {
      const { counted, hits } = bench.dryRun.send(link, datagram());
      assert.deepEqual([counted, hits.size], [{}, 0]);
    }
  },

  "normal gets the frame as it was then, whatever is done to it afterwards"(bench) {
    const edits = "mod_dl_src:02:00:00:00:00:99,mod_nw_dst:10.9.9.9,mod_tp_dst:5353,dec_ttl";
    bench.setRules(["udp", `mod_vlan_vid:7,normal,${edits},strip_vlan,output:${TAP},output:2`]);
    const link = { from: "02:00:00:00:00:99" };
    const edited = datagram({ to: "10.9.9.9", port: 5353, ttl: 63, link });
    const tagged = datagram({ link: { tags: [tag(7)] } });
    bench.assertCopies(datagram(), [TAP, edited], [2, edited], [NORMAL, tagged]);
  },

  "IPv6 addresses and tags are rewritten"(bench) {
    const actions = "push_vlan:0x88a8,set_field:4116->vlan_vid,set_field:fd00::9->ipv6_dst,2";
    bench.setRules(["udp6", actions]);
    const sent = { from: "fd00::1", to: "fd00::2", link: { tags: [tag(5)] } };
    const link = { tags: [[0x88a8, 20], tag(5)] };
    bench.assertCopies(datagram(sent), [2, datagram({ ...sent, to: "fd00::9", link })]);
  },

  "a mark and a queue go with the copies that follow them"(bench) {
    bench.setRules([
      "",
      "set_field:0x10/0xf0->pkt_mark,normal,set_queue:2,set_field:1->pkt_mark,2",
    ]);
    const { outputs } = bench.dryRun.send(1, datagram(), { mark: 0xfff, priority: 6 });
    assert.deepEqual(
      outputs.map(({ port, mark, priority }) => [port, mark, priority]),
      [[2, 1, 0x10003], [NORMAL, 0xf1f, 6]],
    );
  },

  "outputs keep to the ports that forward"(bench) {
    bench.setRules(["tcp", `output:${BLOCKED}`], ["ip", `flood,output:${TAP},normal`]);
    assert.deepEqual(bench.ports(datagram()), [2, 3, LOCAL, TAP, NORMAL]);
    assert.deepEqual(bench.ports(datagram(), LOCAL), [1, 2, 3, TAP, NORMAL]);
    assert.deepEqual(bench.ports(datagram(), BLOCKED), [TAP, NORMAL]);
    bench.assertDropped(ethernet({}, ipv4({ protocol: 6 }, tcp(1, 2, 2))), "undelivered");
  },

  "resubmits return, and a loop is dropped whole"(bench) {
    bench.setRules(
      ["udp,tp_dst=1", "output:2,resubmit(,0)"],
      ["", "resubmit(3,5),output:3"],
      ["in_port=3", "in_port,output:2", 5],
    );
    assert.deepEqual(bench.ports(datagram()), [1, 2, 3]);
    bench.assertDropped(datagram({ port: 1 }), "looped");
  },

  "a frame is not looked up in a half that is being overwritten"(bench) {
    bench.setRules(["", "output:2"]);
    const { words } = bench.dryRun.program.array;
    words[BEING_WRITTEN_WORD]++;
    assert.deepEqual(bench.ports(datagram()), [2]);
    words[BEING_WRITTEN_WORD]++;
    bench.assertDropped(datagram(), "busy");
  },

  "VLAN 0 tags hide nothing"(bench) {
    bench.setRules(["dl_vlan=0xffff,udp,tp_dst=53", "drop"], ["dl_vlan=5,udp", "drop"]);
    for (const ids of [[0], [0xe000, 0], [0, 5], [5, 0], [0, 0, 0, 0]]) {
      bench.assertDropped(datagram({ link: { tags: ids.map(tag) } }), "noOutput");
    }
    assert.deepEqual(bench.ports(datagram({ port: 80, link: { tags: [tag(0)] } })), [NORMAL]);
    bench.assertDropped(datagram({ link: { tags: zeros(5).map(tag) } }), "unreadable");
  },

  "fragments hide nothing"(bench) {
    bench.setRules(["udp,tp_dst=53", "drop"], ["udp6,tp_dst=53", "drop"]);
    const first = (protocol, segment) =>
      ethernet({}, ipv4({ protocol, fragment: MORE_FRAGMENTS }, segment));
    bench.assertDropped(first(17, udp(1, 53, [])), "noOutput");
    bench.assertDropped(behindExtensions([FIRST_FRAGMENT], udp(1, 53, [])), "noOutput");
    bench.assertDropped(first(6, tcp(1, 80, 2).slice(0, 8)), "unreadable");
    bench.assertDropped(behindExtensions([FIRST_FRAGMENT, OPTIONS], []), "unreadable");
    bench.assertDropped(behindExtensions([FIRST_FRAGMENT], [], 60), "unreadable");
    assert.deepEqual(bench.ports(first(17, udp(1, 80, []))), [NORMAL]);
    assert.deepEqual(bench.ports(ethernet({}, ipv4({ fragment: 1 }, udp(1, 53)))), [NORMAL]);
  },

  "IPv6 extension headers hide nothing"(bench) {
    bench.setRules(["udp6,tp_dst=53", "drop"]);
    const behind = (count, port) => behindExtensions(Array(count).fill(OPTIONS), udp(1, port));
    bench.assertDropped(behind(8, 53), "noOutput");
    assert.deepEqual(bench.ports(behind(8, 80)), [NORMAL]);
    bench.assertDropped(behind(9, 80), "unreadable");
    // Linux reads a packet that has hop-by-hop options and no length to the frame's end.
    bench.assertDropped(behindExtensions([[0, zeros(6)]], udp(1, 53)).fill(0, 18, 20), "noOutput");
  },
};
