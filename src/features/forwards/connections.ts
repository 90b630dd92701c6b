/**
 * Ends the connections of a forward that is gone. The firewall judges only a connection's first
 * packet, so the rest would pass for as long as the kernel tracks it.
 * @module
 */
import { messageOf } from "../../base/errors.ts";
import { ENOENT, SystemError } from "../../base/linux.ts";
import type { Logger } from "../../base/logger.ts";
import {
  attribute,
  Attributes,
  type Netlink,
  withNetlink,
  words,
} from "../../base/netlink/socket.ts";
import type { Redirect } from "./plan.ts";

const NETLINK_NETFILTER = 12;
const CT_GET = 0x101;
const CT_DELETE = 0x102;
/** A `struct nfgenmsg` for IPv4. */
const HEADER = words(2);
const NLA_F_NESTED = 0x8000;
const CTA = { original: 1, reply: 2, status: 3, statusMask: 26 };
const TUPLE = { addresses: 1, ports: 2 };
const SOURCE_ADDRESS = 1;
const PORTS = { protocol: 1, source: 2, destination: 3 };
/** IPS_DST_NAT, in network byte order. */
const REDIRECTED = 0x20 << 24;
const PROTOCOL_NAMES: Record<number, string> = { 6: "tcp", 17: "udp" };

const TABLE_FILE = "/proc/net/nf_conntrack";
/**
 * A line has the protocol, the first packet's addresses and ports, and then the reply's. A connection
 * that has ended stays listed for minutes, and is skipped.
 */
const TABLE_LINE =
  /^ipv4 +2 (\w+) (?!.* (?:TIME_WAIT|CLOSE) ).*? dport=(\d+) .*?src=(\S+) \S+ sport=(\d+)/gm;

/** A failure is only logged, since the port itself is closed. */
export function cutConnections(closed: readonly Redirect[], logger: Logger): void {
  const keys = new Set(
    closed.map((it) => [it.proto, it.src_dport, it.dest_ip, it.dest_port].join()),
  );
  try {
    withNetlink((netlink) => cutOverNetlink(netlink, keys), NETLINK_NETFILTER);
  } catch (error) {
    if (!(error instanceof SystemError)) throw error;
    try {
      cutByAddress(keys);
    } catch (second) {
      const why = `${error.message}; ${messageOf(second)}`;
      logger.warn(`forwards: connections through a removed forward may stay open: ${why}`);
    }
  }
}

function cutOverNetlink(netlink: Netlink, keys: ReadonlySet<string>): void {
  const filter = [attribute(CTA.status, REDIRECTED), attribute(CTA.statusMask, REDIRECTED)];
  for (const body of netlink.dump(CT_GET, HEADER, ...filter)) {
    const entry = new Attributes(body, HEADER.length);
    if (!keys.has(keyOf(entry))) continue;
    const tuple = attribute(CTA.original | NLA_F_NESTED, [entry.bytes(CTA.original)!]);
    try {
      netlink.request(CT_DELETE, 0, HEADER, tuple);
    } catch (error) {
      if (!(error instanceof SystemError && error.code === ENOENT)) throw error;
    }
  }
}

function keyOf(entry: Attributes): string {
  const first = entry.nested(CTA.original).nested(TUPLE.ports);
  const reply = entry.nested(CTA.reply);
  return [
    PROTOCOL_NAMES[first.view(PORTS.protocol)?.getUint8(0) ?? 0],
    first.view(PORTS.destination)?.getUint16(0),
    reply.nested(TUPLE.addresses).bytes(SOURCE_ADDRESS)?.join("."),
    reply.nested(TUPLE.ports).view(PORTS.source)?.getUint16(0),
  ].join();
}

/**
 * A stock OpenWrt lacks `kmod-nf-conntrack-netlink`. Its kernel instead forgets every connection of
 * an address that is written to the table. That is blunt, so it is done only where one is open.
 */
function cutByAddress(keys: ReadonlySet<string>): void {
  for (const address of addressesInUse(Deno.readTextFileSync(TABLE_FILE), keys)) {
    Deno.writeTextFileSync(TABLE_FILE, `${address}\n`, { create: false });
  }
}

/** Each key is `PROTOCOL,PORT,ADDRESS,INSIDE_PORT`. */
export function addressesInUse(table: string, keys: ReadonlySet<string>): Set<string> {
  const addresses = new Set<string>();
  for (const [, ...fields] of table.matchAll(TABLE_LINE)) {
    if (keys.has(fields.join())) addresses.add(fields[2]);
  }
  return addresses;
}
