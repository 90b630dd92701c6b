// Generated rules and packets, from pools of values so small that they often match each other.
import * as F from "./frames.ts";

// No address is in both lists, so nothing that is learnt from one packet bears on the next.
const SOURCES = ["02:00:00:00:00:01", "02:00:00:00:01:02", "a6:00:00:00:00:03"];
const DESTINATIONS = [
  "02:00:00:00:00:11",
  "82:00:00:00:f1:12",
  "ff:ff:ff:ff:ff:ff",
  "01:80:c2:00:00:0e",
  "01:00:0c:cc:cc:cc",
];
const IPV4 = ["10.0.0.1", "10.0.1.2", "192.168.1.200"];
const IPV6 = ["fd00::1", "fd00::8000:2", "2001:db8::3"];
const PORTS = [0, 53, 80, 443, 50_000];
const ICMP_TYPES = [0, 8, 135, 136];
export const PORT_COUNT = 4;
const TABLES = 4;

/** For each field: its names, its values, and the masks that a rule may add. */
const field = (names, values, masks = []) => ({ names: names.split(" "), values, masks });
const MAC_MASKS = ["ff:ff:ff:00:00:00", "01:00:00:00:00:00", "00:00:00:00:ff:00"];
const IPV4_MASKS = ["8", "24", "31", "0", "255.0.255.0"];
const IPV6_MASKS = ["16", "97", "127", "ffff::ffff"];
const LINK = [
  field("dl_src eth_src", SOURCES, MAC_MASKS),
  field("dl_dst eth_dst", DESTINATIONS, MAC_MASKS),
];
const VLAN_MATCHES = [
  "dl_vlan=5",
  "dl_vlan=0",
  "dl_vlan=0xffff",
  "dl_vlan_pcp=3",
  "dl_vlan=7,vlan_pcp=0",
  "vlan_vid=0x1007",
  "vlan_vid=0x1000/0x1000",
  "vlan_tci=0",
  "vlan_tci=0x1004/0x1ffc",
];
const TCIS = [0x0005, 0x6005, 0x0007, 0x6000];
const IP = [field("nw_ttl", [1, 2, 64]), field("nw_ecn ip_ecn", [0, 1])];
const DSCP = [field("nw_tos", [0, 184]), field("ip_dscp", [0, 46])];
const FRAGMENTS = ["no", "first", "later"];
const V4 = [field("nw_src ip_src", IPV4, IPV4_MASKS), field("nw_dst ip_dst", IPV4, IPV4_MASKS)];
const V6 = [
  field("ipv6_src", IPV6, IPV6_MASKS),
  field("ipv6_dst", IPV6, IPV6_MASKS),
  field("ipv6_label", [0, "0xf2345"], ["0xf0000"]),
];
const ports = (name) =>
  ["src", "dst"].map((end) => field(`${name}_${end} tp_${end}`, PORTS, ["0xff00", "0x1"]));
const TCP = [...ports("tcp"), field("tcp_flags", ["syn", "syn|ack", "0x10"])];
const ARP = [
  field("arp_op nw_proto", [1, 2]),
  field("arp_spa nw_src", IPV4, IPV4_MASKS),
  field("arp_tpa nw_dst", IPV4, IPV4_MASKS),
  field("arp_sha", SOURCES, MAC_MASKS),
  field("arp_tha", DESTINATIONS, MAC_MASKS),
];
const discovery = (name) => [...V6, field("nd_target", IPV6, IPV6_MASKS), field(name, SOURCES)];
const PROTOCOLS = [
  ["dl_type=0x88cc", []],
  ["dl_type=0x05ff", []],
  ["arp", ARP],
  ["rarp", ARP],
  ["ip", V4],
  ["dl_type=0x0800,nw_proto=47", V4],
  ["icmp", [...V4, field("icmp_type tp_src", ICMP_TYPES), field("icmp_code", [0, 1])]],
  ["tcp", [...V4, ...TCP]],
  ["udp", [...V4, ...ports("udp")]],
  ["sctp", [...V4, ...ports("sctp")]],
  ["ipv6", V6],
  ["icmp6", [...V6, field("icmpv6_type icmp_type", ICMP_TYPES), field("icmpv6_code", [0, 1])]],
  ["icmp6,icmpv6_type=135", discovery("nd_sll")],
  ["icmp6,icmpv6_type=136", discovery("nd_tll")],
  ["tcp6", [...V6, ...TCP]],
  ["udp6", [...V6, ...ports("udp")]],
];

function pickProtocol(random) {
  const [name, fields] = random.pick(PROTOCOLS);
  const isIp = fields.includes(V4[0]) || fields.includes(V6[0]);
  return { name, isIp, fields: isIp ? [...fields, ...IP, random.pick(DSCP)] : fields };
}

export function generateMatch(random) {
  const { name, fields, isIp } = random.chance(0.8) ? pickProtocol(random) : { fields: [] };
  const terms = [...LINK, ...fields].filter(() => random.chance(0.15)).map((it) => {
    const mask = it.masks.length > 0 && random.chance(0.5) ? `/${random.pick(it.masks)}` : "";
    const isFlags = it.names[0] === "tcp_flags" && random.chance(0.7);
    const value = random.pick(isFlags ? ["+syn", "+syn-ack", "0x10/0x12"] : it.values);
    return `${random.pick(it.names)}=${value}${mask}`;
  });
  if (name) terms.unshift(name);
  if (isIp && random.chance(0.1)) {
    const later = /_type|_code|(tp|tcp|udp)_/.test(terms.join()) ? [] : ["later"];
    terms.push(`ip_frag=${random.pick(["no", "yes", "first", "not_later", ...later])}`);
  }
  if (random.chance(0.25)) terms.push(random.pick(VLAN_MATCHES));
  if (random.chance(0.25)) terms.push(`in_port=${1 + random.below(PORT_COUNT)}`);
  return terms.join(random.pick([",", ", ", " "]));
}

const setField = (name, values, masks = []) => (random) => {
  const mask = masks.length > 0 && random.chance(0.3) ? `/${random.pick(masks)}` : "";
  return `set_field:${random.pick(values)}${mask}->${name}`;
};
const modify = (name, values) => (random) => `mod_${name}:${random.pick(values)}`;

/** Actions that rewrite fields, each with the matches that they may follow. */
const REWRITES = [
  [/^/, modify("nw_src", IPV4), modify("nw_dst", IPV4), modify("nw_tos", [0, 184])],
  [/^/, setField("eth_src", SOURCES, ["00:00:00:00:ff:00"]), () => "note:01.ab"],
  [/^/, setField("eth_dst", DESTINATIONS.slice(0, 2)), () => "set_vlan_vid:7"],
  // Open vSwitch would take an ICMP message's type and code for its ports.
  [/^(tcp|udp|sctp)/, modify("tp_src", PORTS), modify("tp_dst", PORTS)],
  [/^(ip|icmp|tcp|udp|sctp)/, setField("ip_dscp", [0, 46]), setField("nw_ttl", [1, 2, 64])],
  [/^(ip|icmp|tcp|udp|sctp)/, setField("nw_ecn", [0, 1, 3])],
  [
    /^(ip|icmp|tcp|udp|sctp)\b/,
    ...["ip_src", "ip_dst"].map((it) => setField(it, IPV4, IPV4_MASKS)),
  ],
  [/^\w+6\b/, ...["ipv6_src", "ipv6_dst"].map((it) => setField(it, IPV6, IPV6_MASKS))],
  [/^\w+6\b/, setField("ipv6_label", [0, "0xf2345"])],
  [/^tcp/, setField("tcp_src", PORTS, ["0xff00"]), setField("tcp_dst", PORTS)],
  [/^udp/, setField("udp_src", PORTS), setField("udp_dst", PORTS, ["0x00ff"])],
  [/^sctp/, setField("sctp_src", PORTS), setField("sctp_dst", PORTS)],
  [/^icmp\b/, setField("icmp_type", [0, 8]), setField("icmp_code", [0, 1])],
  [/^icmp6(?!.*type)/, setField("icmpv6_type", [0, 8])],
  [/^icmp6,icmpv6_type=135/, setField("nd_target", IPV6), setField("nd_sll", SOURCES)],
  [/^icmp6,icmpv6_type=136/, setField("nd_target", IPV6), setField("nd_tll", SOURCES)],
  [/^r?arp/, setField("arp_op", [1, 2]), setField("arp_spa", IPV4), setField("arp_tpa", IPV4)],
  [/^r?arp/, setField("arp_sha", SOURCES), setField("arp_tha", DESTINATIONS, MAC_MASKS)],
];

/**
 * Rules as from `generateRules`, most of which start by rewriting fields. Each is either of
 * OpenFlow 1.0, where an action may lack its prerequisite, or of 1.3, which has masks and pushes.
 */
export function generateRewritingRules(random, count, moreMakers = []) {
  return generateRules(random, count).map((it) => {
    if (it.action === "drop" || it.rule.includes("=later")) return it;
    const fitting = REWRITES.filter(([pattern]) => pattern.test(it.rule));
    const makers = [...fitting.flatMap(([, ...makers]) => makers), ...moreMakers];
    const rewrites = Array.from({ length: random.below(4) }, () => random.pick(makers)(random));
    const actions = [...rewrites, ...it.action.split(/,(?!\d+\))/)];
    if (random.chance(0.7)) return { ...it, action: actions.join().replace(/\/[^-]*/g, "") };
    const consistent = actions.filter((action) => !/vlan|mod_nw|dec_ttl/.test(action));
    const push = `push_vlan:${random.pick(["0x8100", "0x88a8"])},set_field:4101->vlan_vid`;
    const tagged = random.chance(0.2) ? [`${push},${1 + random.below(PORT_COUNT)},pop_vlan`] : [];
    return { ...it, action: [...tagged, ...consistent].join(), isOpenFlow13: true };
  });
}

export function generateActions(random, table) {
  if (random.chance(0.05)) return "drop";
  const port = () => 1 + random.below(PORT_COUNT);
  const later = () => table + 1 + random.below(Math.max(1, TABLES - table - 1));
  const makers = [
    () => `output:${port()}`,
    () => `output:${port()}`,
    () => `${port()}`,
    () => random.pick(["normal", "NORMAL", "flood", "in_port"]),
    () => `resubmit(,${later()})`,
    () => `resubmit(,${later()})`,
    () =>
      random.chance(0.7)
        ? `resubmit(${port()},${later()})`
        : random.pick([`resubmit:${port()}`, "resubmit(,0)"]),
    () => `mod_dl_src:${random.pick(SOURCES)}`,
    () => `mod_dl_dst:${random.pick(DESTINATIONS)}`,
    () => random.pick(["mod_vlan_vid:5", "mod_vlan_vid:7", "mod_vlan_vid:0", "mod_vlan_pcp:3"]),
    () => "strip_vlan",
    () => "dec_ttl",
  ];
  const actions = Array.from({ length: 1 + random.below(4) }, () => random.pick(makers)());
  // A kernel bridge refuses a rule that has `normal` twice.
  const first = actions.findIndex((action) => /normal/i.test(action));
  const once = actions.map((it, index) => index > first ? it.replace(/normal/i, "flood") : it);
  return [...once, ...random.chance(0.2) ? [`goto_table:${later()}`] : []].join();
}

/** No two have the same priority, since OpenFlow leaves open which of those wins. */
export function generateRules(random, count) {
  return Array.from({ length: count }, (_, index) => {
    const table = random.below(TABLES), rule = generateMatch(random);
    // A rule with few fields would hide all below it.
    const priority = 1 + (rule.split("=").length * 8 + random.below(16)) * count + index;
    return { table, priority, rule, action: generateActions(random, table) };
  });
}

export function generatePacketText(random) {
  const { name, fields, isIp } = pickProtocol(random);
  const terms = [...LINK, ...fields].map(({ names, values }) =>
    `${names[0]}=${random.pick(values)}`
  );
  if (random.chance(0.4)) terms.push(`vlan_tci=${0x1000 | random.pick(TCIS)}`);
  if (isIp && random.chance(0.15)) terms.push(`ip_frag=${random.pick(FRAGMENTS)}`);
  return [`in_port=${1 + random.below(PORT_COUNT)}`, name, ...terms].join();
}

function generateTransport(random, icmp) {
  const protocol = random.pick([6, 17, 132, 47, icmp, icmp]);
  const [from, to] = [random.pick(PORTS), random.pick(PORTS)];
  // Any checksum will do, since a switch only adjusts it. In UDP, 0 stands for none.
  const sum = F.u16(1 + random.below(0xfffe));
  if (protocol === 6) {
    return [protocol, F.tcp(from, to, random.pick([0x02, 0x12, 0x10])).toSpliced(16, 2, ...sum)];
  }
  if (protocol !== icmp) {
    return [protocol, F.udp(from, to).toSpliced(6, 2, ...random.pick([sum, sum, [0, 0]]))];
  }
  const option = () => [random.pick([1, 2, 3]), 1, ...F.mac(random.pick(SOURCES))];
  const options = Array.from({ length: random.below(3) }, option).flat();
  const header = [random.pick(ICMP_TYPES), random.pick([0, 0, 1]), ...sum, ...F.zeros(4)];
  return [protocol, [...header, ...F.ip6(random.pick(IPV6)), ...options]];
}

function generatePayload(random, isEvasive) {
  const common = { ttl: random.pick([1, 2, 64]), tos: random.pick([0, 1, 184]) };
  const shorten = (
    [protocol, body],
  ) => [protocol, isEvasive && random.chance(0.3) ? body.slice(0, random.below(24)) : body];
  const type = random.pick([0x0800, 0x0800, 0x86dd, 0x86dd, 0x0806, 0x88cc]);
  if (type === 0x0800) {
    const [protocol, body] = shorten(generateTransport(random, 1));
    const fragment = random.pick([0, 0, 0, 0x4000, 0x2000, 0x0010]);
    const options = F.zeros(random.pick([0, 0, 8]));
    const ends = { from: random.pick(IPV4), to: random.pick(IPV4) };
    return [type, F.ipv4({ ...common, ...ends, protocol, fragment, options }, body)];
  }
  if (type === 0x86dd) {
    let [protocol, body] = shorten(generateTransport(random, 58));
    while (random.chance(isEvasive ? 0.8 : 0.3)) {
      const extension = random.pick([0, 43, 44, 51, 60]);
      const offset = extension === 44
        ? random.pick([0, 1, 0x0101])
        : extension === 43
        ? random.below(2)
        : 0;
      body = [protocol, 0, ...F.u16(offset), ...F.zeros(4), ...body];
      protocol = extension;
    }
    const ends = { from: random.pick(IPV6), to: random.pick(IPV6) };
    return [type, F.ipv6({ ...common, ...ends, protocol, label: random.pick([0, 0xf2345]) }, body)];
  }
  const sender = [F.mac(random.pick(SOURCES)), F.ip4(random.pick(IPV4))];
  const target = [F.mac(random.pick(DESTINATIONS)), F.ip4(random.pick(IPV4))];
  return [type, [0, 1, 8, 0, 6, 4, 0, random.pick([1, 2]), sender, target].flat(2)];
}

/**
 * Half of them are cut short, or have bytes after the addresses changed. An evasive one tends to
 * have many tags and extension headers, and a transport header that is not whole.
 */
export function generateFrame(random, { isEvasive = false } = {}) {
  let [type, payload] = generatePayload(random, isEvasive);
  if (random.chance(0.08)) {
    payload = [0xaa, 0xaa, 3, 0, 0, random.pick([0, 0, 0x0c]), ...F.u16(type), ...payload];
    type = payload.length;
  }
  const tag =
    () => [random.pick([0x8100, 0x88a8]), random.pick(isEvasive ? [0, 0, 0x6000, 5] : TCIS)];
  const tagCount = isEvasive ? random.below(6) : random.pick([0, 0, 0, 1, 1, 2]);
  const tags = Array.from({ length: tagCount }, tag);
  const ends = { from: random.pick(SOURCES), to: random.pick(DESTINATIONS) };
  const frame = F.ethernet({ ...ends, tags, type }, payload);
  while (random.chance(0.3)) frame[12 + random.below(frame.length - 12)] = random.below(256);
  return random.chance(0.2) ? frame.slice(0, 14 + random.below(frame.length - 14)) : frame;
}

/** Text after a few slips: characters lost, doubled, or taken from the syntax. */
export function garble(random, text) {
  const pieces = [
    "(",
    ")",
    ",",
    "=",
    ":",
    "/",
    " ",
    "$",
    "${t}",
    "$[g]",
    "$<1-9>",
    "-",
    "0x",
    "9",
    "*",
    "é",
    "\n",
  ];
  do {
    const at = random.below(text.length + 1), rest = text.slice(at + random.below(3));
    text = text.slice(0, at) + random.pick(["", text.slice(at, at + 8), random.pick(pieces)]) +
      rest;
  } while (random.chance(0.5));
  return text;
}
