// Builds frames and captures byte by byte, sharing no code with what reads them.
import { Buffer } from "node:buffer";

export const u16 = (value) => [value >> 8 & 0xff, value & 0xff];
export const u32 = (value) => [...u16(value >>> 16), ...u16(value)];
export const zeros = (count) => Array(count).fill(0);
export const hex = (bytes) => Buffer.from(bytes).toString("hex");
export const mac = (text) => text.split(":").map((byte) => parseInt(byte, 16));
export const ip4 = (text) => text.split(".").map(Number);

export function ip6(text) {
  const [head, tail = []] = text.split("::").map((part) => part ? mac(part).flatMap(u16) : []);
  return [...head, ...zeros(16 - head.length - tail.length), ...tail];
}

export const HOST_A = "02:00:00:00:00:0a", HOST_B = "02:00:00:00:00:0b";

/** `tags` are [type, tci] pairs, outermost first. */
export function ethernet({ to = HOST_B, from = HOST_A, tags = [], type = 0x0800 }, payload) {
  return Uint8Array.from([mac(to), mac(from), tags.flat().map(u16), u16(type), payload].flat(2));
}

export function checksum(bytes) {
  let sum = 0;
  for (let at = 0; at < bytes.length; at += 2) sum += bytes[at] << 8 | bytes[at + 1];
  return 0xffff - (sum % 0xffff || 0xffff);
}

export function ipv4(fields, payload) {
  const { from = "10.0.0.1", to = "10.0.0.2", protocol = 17, ttl = 64, tos = 0 } = fields;
  const { fragment = 0, options = [], id = 0 } = fields;
  const header = [
    [0x45 + options.length / 4, tos, u16(20 + options.length + payload.length), u16(id)],
    [u16(fragment), ttl, protocol, 0, 0, ip4(from), ip4(to), options],
  ].flat(2);
  header.splice(10, 2, ...u16(checksum(header)));
  return [...header, ...payload];
}

export function ipv6(fields, payload) {
  const { from = "fd00::1", to = "fd00::2", protocol = 17, ttl = 64, tos = 0, label = 0 } = fields;
  const first = u32(6 << 28 | tos << 20 | label);
  return [first, u16(payload.length), protocol, ttl, ip6(from), ip6(to), payload].flat();
}

export function udp(from, to, payload = zeros(18)) {
  return [u16(from), u16(to), u16(8 + payload.length), 0, 0, payload].flat();
}

export function tcp(from, to, flags) {
  return [u16(from), u16(to), zeros(8), u16(0x5000 | flags), zeros(6)].flat();
}

export function udpFrame({ port = 53, sourcePort = 1024, ttl, id, ...link } = {}) {
  return ethernet(link, ipv4({ ttl, id }, udp(sourcePort, port)));
}

/** The frame as `tcpdump -i any` records it. `link` is 113 or 276. */
export function cooked(link, packetType, frame) {
  const source = [...frame.subarray(6, 12), 0, 0];
  const type = [...frame.subarray(12, 14)];
  const header = link === 113
    ? [u16(packetType), u16(1), u16(6), source, type]
    : [type, 0, 0, u32(2), u16(1), packetType, 6, source];
  return Uint8Array.of(...header.flat(), ...frame.subarray(14));
}

export function pcap(frames, { little = true, magic = 0xa1b2c3d4, link = 1, snap = 65535 } = {}) {
  const word = (value) => little ? u32(value).reverse() : u32(value);
  const header = [magic, little ? 0x40002 : 0x20004, 0, 0, snap, link].flatMap(word);
  return Buffer.concat([
    Buffer.from(header),
    ...frames.flatMap((frame) => {
      const kept = frame.subarray(0, snap);
      return [Buffer.from([0, 0, kept.length, frame.length].flatMap(word)), kept];
    }),
  ]);
}

/** As Wireshark saves it: a section, an interface, the frames, and a block of statistics. */
export function pcapng(frames, { little = true, link = 1 } = {}) {
  const order = (bytes) => little ? bytes.reverse() : bytes, word = (value) => order(u32(value));
  const block = (type, body) => {
    const padded = [...body, ...zeros(-body.length & 3)], length = word(padded.length + 12);
    return [word(type), length, padded, length].flat();
  };
  return Buffer.from([
    block(0x0a0d0d0a, [word(0x1a2b3c4d), order(u16(1)), 0, 0, word(-1), word(-1)].flat()),
    block(1, [order(u16(link)), 0, 0, word(0)].flat()),
    ...frames.map((it) => block(6, [...[0, 0, 0, it.length, it.length].flatMap(word), ...it])),
    block(5, zeros(12)),
  ].flat());
}
