import assert from "node:assert/strict";
import { toWords } from "../../src/flow/packet/key.ts";
import { MAX_FLOWS_PER_RULE } from "../../src/flow/limits.ts";
import { parseActions } from "../../src/flow/rules/actions.ts";
import { RuleError } from "../../src/flow/rules/error.ts";
import { parsePacketText } from "../../src/flow/rules/match.ts";
import { Tags } from "../../src/flow/rules/tags.ts";
import { countPrefixes, coverRange } from "../../src/flow/rules/values.ts";
import { Random, rounds } from "../support/random.ts";
import { expand } from "./flows_of.ts";
import { garble, generateActions, generateMatch } from "./generate.ts";

const PORTS = ["eth1", "eth2"];
const match = (text, tags = {}) => expand(text, tags, PORTS).flows;
const actions = (text) => parseActions(text, { table: 3, portNames: PORTS });
const numbers = (count) => Array.from({ length: count }, (_, index) => `${index}`);

Deno.test("other spellings of a match mean the same", () => {
  for (
    const [one, other] of [
      ["udp,tp_dst=53", "udp_dst=0x35 , nw_proto=17\tdl_type:0x800\r\n"],
      ["tcp,tp_src=8", "tcp,tp_src=010"],
      ["ip,nw_src=10.0.0.0/8", "ipv4,ip_src=010.1.2.3/255.0.0.0"],
      ["ip", "ip,ip,nw_dst=*,nw_src=1.2.3.4/0"],
      ["dl_src=0a:00:00:00:00:0b", "eth_src=A:0:0:0:0:B"],
      ["in_port=2", 'in_port="eth2"'],
      ["in_port=65534", "in_port=LOCAL"],
      ["ipv6,ipv6_src=::102:304", "ipv6,ipv6_src=::1.2.3.4"],
      ["ipv6,ipv6_src=::ffff:102:304", "ipv6,ipv6_src=[::ffff:1.2.3.4]"],
      ["tcp,tcp_flags=+syn-ack", "tcp,tcp_flags=2/0x12"],
    ]
  ) assert.deepEqual(match(other), match(one), other);
});

Deno.test("a match that cannot be taken as written is refused with its cause", () => {
  for (
    const [text, cause] of [
      ["tp_dst=53", /tp_dst lacks its prerequisite: add tcp, udp/],
      ["ip,tp_dst=53", /prerequisite/],
      ["nw_proto=6,tp_dst=53", /nw_proto lacks its prerequisite/],
      ["ipv6,nw_src=10.0.0.1", /add ip or arp/],
      ["ip,ipv6_src=::1", /add ipv6/],
      ["udp,tcp_flags=+syn", /add tcp/],
      ["tcp,icmp_type=8", /add icmp/],
      ["icmp6,nd_target=::1", /icmp_type 135 or 136/],
      ["tp_dst=${empty}", /prerequisite/],
      ["tcp,ip_frag=later,tp_dst=80", /no TCP, UDP or ICMP header/],
      ["tcp,ip_frag=later,tp_dst=${empty}", /no TCP, UDP or ICMP header/],
      ["nw_proto=${empty},tp_dst=53", /nw_proto lacks its prerequisite/],
      ["tcp,tp_dst=$<1-9>,tp_dst=3", /tp_dst contradicts/],
      ["tcp,udp", /udp contradicts/],
      ["in_port=1,in_port=2", /in_port contradicts/],
      ["ct_state=+trk", /ct_state is not supported/],
      ["dl_src=${empty},reg0=1", /reg0 is not supported/],
      ["priority=5", /has a column/],
      ["dl_scr=1", /unknown field: "dl_scr"; did you mean "dl_src"/],
      ["${empty}", /must be a field's value/],
      ["tcp=1", /takes no value/],
      ["dl_src=", /dl_src takes a MAC address/],
      ["dl_src=00:11:22:33:44", /got "00:11:22:33:44"/],
      ["dl_src=${unclosed", /takes a MAC address/],
      ["ip,nw_src=10.0.0.256", /IPv4 address/],
      ["ip,nw_src=10.1", /IPv4 address/],
      ["ip,nw_src=10.0.0.0/33", /IPv4 address/],
      ["ipv6,ipv6_src=fe80::1%eth0", /IPv6 address/],
      ["tcp,tp_dst=65536", /0 to 65535/],
      ["tcp,tp_dst=-1", /0 to 65535/],
      ["ip,nw_ttl=1/1", /0 to 255/],
      ["ip,nw_tos=3", /multiple of 4/],
      ["dl_vlan=4096", /0 to 4095/],
      ["vlan_vid=5", /0x1000 plus the VLAN id/],
      ["in_port=eth9", /port's number or name/],
      ["tcp,tp_dst=$<9-1>", /ends before it starts/],
      ["tcp,tp_dst=$<1-65536>", /0 to 65535/],
      ["in_port(1", /not closed/],
    ]
  ) assert.throws(() => match(text), cause, text);
});

Deno.test("actions that cannot be taken as written are refused with their cause", () => {
  for (
    const [text, cause] of [
      ["ct(commit,exec(load:1->NXM_NX_CT_MARK[])),normal", /the action ct is not supported/],
      ["resubmit(,7,ct)", /ct is not supported/],
      ["controller", /not supported/],
      ["nromal", /did you mean "normal"/],
      ["drop,output:1", /cannot be combined/],
      ["goto_table:3", /later table/],
      ["goto_table:4,output:1", /must be the last/],
      ["resubmit(,254)", /table from 0 to 253/],
      ["resubmit(,)", /a port, a table or both/],
      ["output:", /takes a port/],
      ["output:65280", /takes a port/],
      ["normal:1", /takes no value/],
      ["mod_vlan_vid:4096", /0 to 4095/],
      ["mod_dl_src:zz", /MAC address/],
      ["1,".repeat(64), /limit of 63 actions/],
    ]
  ) assert.throws(() => actions(text), cause, text);
  assert.deepEqual(actions("eth2 OUTPUT=eth1,output(2)"), actions("2,1,2"));
});

Deno.test("a traced packet has single values", () => {
  assert.throws(() => parsePacketText("ip,nw_src=10.0.0.0/8", []), /no masks/);
  assert.throws(() => parsePacketText("dl_src=${tag}", []), /no tags/);
});

Deno.test("tags expand to one flow for each combination of their values", () => {
  const tags = { nets: ["10.0.0.0", "10.0.1.0"], ports: ["53", "67"] };
  assert.deepEqual(
    match("udp,nw_dst=${nets}/24,tp_dst=${ports}", tags),
    tags.ports.flatMap((port) =>
      tags.nets.flatMap((net) => match(`udp,nw_dst=${net}/24,tp_dst=${port}`))
    ),
  );
  assert.deepEqual(match("udp,tp_dst=${absent}"), []);
  assert.deepEqual(match("ip,nw_proto=${absent},tp_dst=1"), []);
});

Deno.test("a tag's value is only ever a value", () => {
  for (const value of ["1,dl_vlan=5", "*", "${other}", ""]) {
    const { flows, skipped } = expand("in_port=${tag}", { tag: [value], other: ["1"] });
    assert.deepEqual([flows, skipped.values], [[], [value]]);
  }
});

Deno.test("a tag's value that is invalid for the rule is skipped, and the others apply", () => {
  for (
    const [text, good, bad, reason] of [
      ["dl_src=${t}", "02:00:00:00:00:0a", "kitchen tablet", /dl_src takes a MAC address/],
      ["ip,nw_dst=${t}/24", "10.0.0.0", "10.0.1.0/24", /IPv4 address/],
      ["ipv6,ipv6_dst=${t}", "fd00::1", "10.0.0.256", /IPv6 address/],
      ["dl_src=${t}", "02:00:00:00:00:0a", "10.0.0.1", /MAC address/],
      ["tcp,tp_dst=${t}", "$<1-9>", "$<9-1>", /ends before it starts/],
      ["in_port=${t}", "1", "eth9", /port's number or name/],
      ["ip,dl_type=${t}", "0x800", "0x806", /dl_type contradicts/],
      ["ip,nw_proto=${t},tp_dst=${ports}", "6", "47", /tp_dst lacks its prerequisite/],
      ["tcp,ip_frag=${t},tp_dst=80", "no", "later", /no TCP, UDP or ICMP header/],
    ]
  ) {
    const withValues = (...t) => expand(text, { t, ports: ["53", "67"] });
    const { flows, skipped } = withValues(bad, good);
    assert(flows.length > 0, text);
    assert.deepEqual({ flows, skipped: undefined }, withValues(good), text);
    assert.equal(skipped.count, 1, text);
    assert(skipped.values[0].startsWith(bad), text);
    assert.match(skipped.reason, reason);
    assert.deepEqual(withValues(bad).flows, [], text);
  }
});

Deno.test("one list of addresses serves an IPv4 and an IPv6 rule, and is no fault", () => {
  const four = ["10.0.0.1", "10.1.0.0/16", "$<10.2.0.1-10.2.0.9>"];
  const six = ["fd00::1", "fd01::/64", "::ffff:10.0.0.7", "$<fd02::1-fd02::9>"];
  for (const [text, own] of [["ip,nw_dst=${t}", four], ["ipv6,ipv6_dst=${t}", six]]) {
    const flows = match(text, { t: own });
    assert.deepEqual(expand(text, { t: [...four, ...six] }), { flows, skipped: undefined });
  }
});

Deno.test("expansion stops at its limits", () => {
  const tags = { half: numbers(128), more: numbers(129), big: numbers(1000), one: ["1"] };
  assert.equal(match("tcp,tp_src=${half},tp_dst=${half}", tags).length, MAX_FLOWS_PER_RULE);
  const withJunk = { half: [...tags.half, "junk"] };
  assert.equal(match("tcp,tp_src=${half},tp_dst=${half}", withJunk).length, MAX_FLOWS_PER_RULE);
  assert.throws(() => match("tcp,tp_src=${half},tp_dst=${more}", tags), /limit of 16384 flows/);
  assert.throws(() => match("ip,nw_src=${big}.${big}.${big}.${big}", tags), /limit of 16384/);
  assert.throws(() => match("in_port=${one},".repeat(6), tags), /more than 5 tags/);
});

Deno.test("a tag's prefix picks device, cloud or local values, in groups too", () => {
  const tags = new Tags();
  for (const name of ["a", "b"]) {
    for (const kind of "@#*") tags.set(kind, name, `row ${name}`, [kind + name, "both"]);
  }
  tags.set("group", "g", "row", ["a", "#b", "absent"]);
  const resolve = (text) => tags.valuesOf(text).join(" ");
  assert.equal(resolve("${a}"), "#a *a @a both");
  assert.equal(resolve("${@a}"), "@a both");
  assert.equal(resolve("${#a}"), "#a both");
  assert.equal(resolve("${*a}"), "*a both");
  assert.equal(resolve("$[g]"), "#a #b *a @a both");
  assert.equal(resolve("$[@g]"), "@a both");
  assert.equal(resolve("${g}"), "");
  tags.set("@", "g", "row g", ["new"]);
  assert.equal(resolve("${g}"), "new");
  tags.clear();
  assert.equal(resolve("${g}"), "");
});

Deno.test("a range's prefixes cover each of its values once, and no other", () => {
  const random = new Random();
  for (let round = 0; round < rounds(300); round++) {
    const [first, last] = [random.below(256), random.below(256)].sort((a, b) => a - b);
    const prefixes = coverRange(BigInt(first), BigInt(last), 8);
    assert.equal(countPrefixes(BigInt(first), BigInt(last)), prefixes.length);
    for (let value = 0n; value < 256n; value++) {
      const count = prefixes.filter((prefix) => (value & prefix.mask) === prefix.value).length;
      assert.equal(count, Number(value >= first && value <= last), `${value} in ${first}-${last}`);
    }
  }
  assert.deepEqual(match("ip,nw_src=$<10.0.0.0-10.0.0.255>"), match("ip,nw_src=10.0.0.0/24"));
  assert.deepEqual(match("ipv6,ipv6_dst=$<fd00::-fd00::f>"), match("ipv6,ipv6_dst=fd00::/124"));
});

Deno.test("garbled rule text is parsed or refused, and a reason never quotes it", () => {
  const random = new Random(), outcomes = { parsed: 0, refused: 0 };
  const attempt = (text, parse) => {
    try {
      parse(text);
      outcomes.parsed++;
    } catch (error) {
      assert(error instanceof RuleError, `${JSON.stringify(text)}: ${error.stack}`);
      assert.doesNotMatch(error.reason, /["\né$]/);
      outcomes.refused++;
    }
  };
  for (let round = 0; round < rounds(5000); round++) {
    attempt(garble(random, generateMatch(random)), (text) => {
      for (const { value, mask } of match(text, { t: ["1", "2"] })) {
        assert.equal(value & ~mask, 0n);
        assert.equal(toWords(mask)[0] >>> 16, 0, "no field reaches the bridge's number");
      }
    });
    attempt(garble(random, generateActions(random, 3)), (text) => {
      for (const word of actions(text)) assert.equal(word, word | 0);
    });
  }
  assert(outcomes.parsed > rounds(500) && outcomes.refused > rounds(500));
});
