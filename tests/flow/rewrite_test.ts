// The expected frames are built whole, with checksums worked out from nothing.
import assert from "node:assert/strict";
import CRC32C from "crc-32/crc32c.js";
import { parseActions } from "../../src/flow/rules/actions.ts";
import { Counter } from "../../src/flow/tables/counters.ts";
import * as F from "./frames.ts";
import { insertRule, startSwitch } from "./harness.ts";
import { LocalPipeline } from "./local_pipeline.ts";

const V4 = { from: "10.0.0.1", to: "10.0.0.2" };
const V6 = { from: "fd00::1", to: "fd00::2" };
const CHECKSUM_AT = { 1: 2, 6: 16, 17: 6, 58: 2 };

/** `finalTo` is the destination that the checksum covers, and `extension` a header before `body`. */
function packet({ finalTo, extension, ...fields }, protocol, body) {
  const isIpv6 = fields.from.includes(":");
  const addresses = [fields.from, finalTo ?? fields.to].flatMap(isIpv6 ? F.ip6 : F.ip4);
  const pseudo = protocol === 1 ? [] : [...addresses, 0, protocol, ...F.u16(body.length)];
  const summed = protocol === 132
    ? body.toSpliced(8, 4, ...F.u32(CRC32C.buf(body)).reverse())
    : body.toSpliced(CHECKSUM_AT[protocol], 2, ...F.u16(F.checksum([...pseudo, ...body])));
  if (!isIpv6) return F.ethernet({}, F.ipv4({ ...fields, protocol }, summed));
  const payload = extension ? [protocol, ...extension.rest, ...summed] : summed;
  const header = { ...fields, protocol: extension?.type ?? protocol };
  return F.ethernet({ type: 0x86dd }, F.ipv6(header, payload));
}

function rewrite(rule, action, frame) {
  const local = new LocalPipeline().set("rule", { rule, action: `${action},2` });
  local.commit();
  assert.equal(local.ruleSet.rules.get("rule").error, undefined);
  return F.hex(local.send(1, frame)[0][1]);
}

Deno.test("a rewritten packet is the one that would have been sent with the new values", () => {
  const sctp = (from, to) => [...F.u16(from), ...F.u16(to), 1, 2, 3, 4, ...F.zeros(4), 9, 9, 9, 9];
  const icmp = (type, code) => [type, code, 0, 0, 1, 2, 3, 4];
  const solicit = (target, mac) => [135, ...F.zeros(7), ...F.ip6(target), 1, 1, ...F.mac(mac)];
  const routed = {
    ...V6,
    finalTo: "fd00::9",
    extension: { type: 43, rest: [0, 0, 1, 0, 0, 0, 0] },
  };
  const atomic = { ...V6, extension: { type: 44, rest: F.zeros(7) } };
  for (
    const [rule, action, before, after] of [
      [
        "",
        "mod_nw_src:192.168.1.9,mod_nw_dst:8.8.8.8,mod_nw_tos:184,mod_tp_src:7,mod_tp_dst:5353",
        packet({ ...V4, tos: 1 }, 17, F.udp(1, 53)),
        packet({ from: "192.168.1.9", to: "8.8.8.8", tos: 185 }, 17, F.udp(7, 5353)),
      ],
      [
        "tcp",
        "set_field:172.16.0.0/16->ip_dst,set_field:0x1f00/0xff00->tcp_dst",
        packet(V4, 6, F.tcp(1, 80, 2)),
        packet({ ...V4, to: "172.16.0.2" }, 6, F.tcp(1, 0x1f50, 2)),
      ],
      [
        "",
        "mod_nw_src:1.1.1.1,mod_tp_dst:9",
        packet(V4, 132, sctp(1, 2)),
        packet({ ...V4, from: "1.1.1.1" }, 132, sctp(1, 9)),
      ],
      [
        "icmp",
        "set_field:1->icmp_code,mod_nw_dst:1.1.1.1,mod_tp_src:9",
        packet(V4, 1, icmp(8, 0)),
        packet({ ...V4, to: "1.1.1.1" }, 1, icmp(8, 1)),
      ],
      [
        "tcp6",
        "set_field:2001::7->ipv6_src,mod_nw_tos:184,set_field:5->ipv6_label,mod_nw_dst:1.1.1.1",
        packet(V6, 6, F.tcp(1, 80, 2)),
        packet({ ...V6, from: "2001::7", tos: 184, label: 5 }, 6, F.tcp(1, 80, 2)),
      ],
      [
        "icmp6,icmpv6_type=135",
        `set_field:fd00::7->nd_target,set_field:${F.HOST_B}->nd_sll,set_field:fd00::8->ipv6_dst`,
        packet(V6, 58, solicit("fd00::2", F.HOST_A)),
        packet({ ...V6, to: "fd00::8" }, 58, solicit("fd00::7", F.HOST_B)),
      ],
      ...[routed, atomic].map((fields) => [
        "udp6",
        "set_field:fd00::7->ipv6_src,set_field:fd00::8->ipv6_dst",
        packet(fields, 17, F.udp(1, 2)),
        packet({ ...fields, from: "fd00::7", to: "fd00::8" }, 17, F.udp(1, 2)),
      ]),
    ]
  ) assert.equal(rewrite(rule, action, before), F.hex(after), action);
});

Deno.test("a later fragment's payload, and a UDP checksum of 0, are left alone", () => {
  const action = "mod_nw_dst:8.8.8.8,mod_tp_dst:9";
  const later = (to) => F.ethernet({}, F.ipv4({ to, fragment: 2 }, F.udp(1, 2).fill(7, 6)));
  assert.equal(rewrite("", action, later("10.0.0.2")), F.hex(later("8.8.8.8")));
  const unsummed = F.ethernet({}, F.ipv4({ to: "8.8.8.8" }, F.udp(1024, 9)));
  assert.equal(rewrite("", action, F.udpFrame()), F.hex(unsummed));
});

Deno.test("push_vlan adds a tag in front of any that is there, and a third drops the packet", () => {
  const action = "push_vlan:0x8100,set_field:4116->vlan_vid";
  const tagged = (...tags) => F.udpFrame({ tags });
  assert.equal(rewrite("", action, tagged()), F.hex(tagged([0x8100, 20])));
  assert.equal(rewrite("", action, tagged([0x88a8, 5])), F.hex(tagged([0x8100, 20], [0x88a8, 5])));
  const local = new LocalPipeline().set("rule", { action: `${action},${action},2` });
  local.commit();
  assert.deepEqual(local.send(1, tagged([0x8100, 5])), []);
  assert.equal(local.counters[Counter.looped], 1);
});

Deno.test("an action that cannot be done is refused with its cause, or with what does the job", () => {
  for (
    const [text, cause] of [
      ["ct(commit)", /ct is not supported; .* firewall/],
      ["load:1->NXM_OF_IP_DST[]", /use set_field/],
      ["set_field:1->reg0", /reg0 is not supported; .* resubmit/],
      ["set_field:1->tcp_flags", /tcp_flags cannot be rewritten/],
      ["set_field:1->nw_dstt", /did you mean "nw_dst"/],
      ["set_field:1.2.3.4", /takes VALUE->FIELD/],
      ["set_field:20->vlan_vid", /from 4096 to 8191/],
      ["mod_nw_dst:10.0.0.0/8", /no mask/],
      ["mod_nw_tos:3", /multiple of 4/],
      ["mod_tp_dst:65536", /takes a number from 0 to 65535: got/],
      ["push_vlan:0x0800", /0x8100 or 0x88a8/],
      ["note:hello", /hexadecimal/],
      ["set_queue:1", /"kernel": true/],
      ["set_field:1->pkt_mark", /"kernel": true/],
    ]
  ) assert.throws(() => parseActions(text, { table: 0, portNames: [] }), cause, text);
});

Deno.test("a trace shows each rewrite, which a later lookup sees, and each port that is not there", async () => {
  await using flows = await startSwitch();
  flows.transact(
    insertRule("dns", 2, "udp6", "set_field:fd00::53->ipv6_dst,mod_nw_tos:8,resubmit(,1)"),
    insertRule("out", 1, "ipv6,ipv6_dst=fd00::53", "mod_nw_src:1.1.1.1,2,9", { table: 1 }),
    insertRule("bad", 1, "ip", "set_field:80->tcp_dst"),
  );
  const { outputs, undelivered, rewrites, steps } = await flows.trace("in_port=1,udp6,tp_dst=53");
  assert.deepEqual([outputs, undelivered], [[2, 9], [9]]);
  assert.equal(rewrites[0], "ipv6_dst=fd00::53,ip_dscp=2");
  assert.deepEqual(steps.map((step) => step.trim()).filter((step) => /^(set|skip)/.test(step)), [
    "set_field:fd00::53->ipv6_dst",
    "set_field:2->ip_dscp",
    "skipped: the packet has no nw_src",
  ]);
  assert.match((await flows.dumped("bad")).reason, /tcp_dst lacks its prerequisite: add tcp/);
});
