/**
 * Ends the connections of a forward that is gone. The firewall judges only a connection's first
 * packet, so the rest would pass for as long as the kernel tracks it.
 * @module
 */
import { messageOf } from "../../base/errors.ts";
import { ENOENT, isExpected, SystemError } from "../../base/linux.ts";
import type { Logger } from "../../base/logger.ts";
import {
  attribute,
  Attributes,
  type Netlink,
  withNetlink,
  words,
} from "../../base/netlink/socket.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import { bar, type Connection } from "./barrier.ts";
import type { Redirect } from "./plan.ts";

const NETLINK_NETFILTER = 12;
const CT_GET = 0x101;
const CT_DELETE = 0x102;
/** A `struct nfgenmsg` for IPv4. */
const HEADER = words(2);
const NLA_F_NESTED = 0x8000;
const CTA = { original: 1, reply: 2, status: 3, statusMask: 26 };
const TUPLE = { addresses: 1, ports: 2 };
const ADDRESSES = { source: 1, destination: 2 };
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
  /^ipv4 +2 (\w+) (?!.* (?:TIME_WAIT|CLOSE) ).*? dport=(\d+) .*?src=(\S+) dst=(\S+) sport=(\d+) dport=(\d+)/gm;

/** The connections that have come in through some forwards. */
interface Found {
  readonly connections: readonly Connection[];
  /** Makes the kernel forget them. */
  forget(): void;
}

/** A failure is only logged, since the port itself is closed. */
export async function cutConnections(
  closed: readonly Redirect[],
  bus: Bus,
  logger: Logger,
): Promise<void> {
  const keys = new Set(
    closed.map((it) => [it.proto, it.src_dport, it.dest_ip, it.dest_port].join()),
  );
  const warn = (error: unknown) => {
    const why = messageOf(error);
    logger.warn(`forwards: connections through a removed forward may stay open: ${why}`);
  };
  try {
    const { connections, forget } = findConnections(keys);
    await bar(bus, connections).catch(warn);
    forget();
  } catch (error) {
    if (!isExpected(error)) throw error;
    warn(error);
  }
}

function findConnections(keys: ReadonlySet<string>): Found {
  try {
    return findOverNetlink(keys);
  } catch (error) {
    if (!(error instanceof SystemError)) throw error;
    return findInFile(keys);
  }
}

function findOverNetlink(keys: ReadonlySet<string>): Found {
  const filter = [attribute(CTA.status, REDIRECTED), attribute(CTA.statusMask, REDIRECTED)];
  const dump = (netlink: Netlink) => netlink.dump(CT_GET, HEADER, ...filter);
  const connections: Connection[] = [];
  const tuples: Uint8Array[] = [];
  for (const body of withNetlink(dump, NETLINK_NETFILTER)) {
    const entry = new Attributes(body, HEADER.length);
    const connection = readTuple(entry.nested(CTA.reply));
    if (!keys.has(keyOf(connection, readTuple(entry.nested(CTA.original)).peerPort))) continue;
    connections.push(connection);
    tuples.push(attribute(CTA.original | NLA_F_NESTED, [entry.bytes(CTA.original)!]));
  }
  const remove = (netlink: Netlink) => {
    for (const tuple of tuples) {
      try {
        netlink.request(CT_DELETE, 0, HEADER, tuple);
      } catch (error) {
        if (!(error instanceof SystemError && error.code === ENOENT)) throw error;
      }
    }
  };
  return { connections, forget: () => withNetlink(remove, NETLINK_NETFILTER) };
}

function readTuple(tuple: Attributes): Connection {
  const addresses = tuple.nested(TUPLE.addresses);
  const ports = tuple.nested(TUPLE.ports);
  return {
    protocol: PROTOCOL_NAMES[ports.view(PORTS.protocol)?.getUint8(0) ?? 0],
    address: addresses.bytes(ADDRESSES.source)?.join(".") ?? "",
    port: ports.view(PORTS.source)?.getUint16(0) ?? 0,
    peer: addresses.bytes(ADDRESSES.destination)?.join(".") ?? "",
    peerPort: ports.view(PORTS.destination)?.getUint16(0) ?? 0,
  };
}

function keyOf({ protocol, address, port }: Connection, outsidePort: number): string {
  return [protocol, outsidePort, address, port].join();
}

/**
 * A stock OpenWrt lacks `kmod-nf-conntrack-netlink`. Its kernel instead forgets every connection of
 * an address that is written to the table. That is blunt, so it is done only where one is open.
 */
function findInFile(keys: ReadonlySet<string>): Found {
  const connections = connectionsIn(Deno.readTextFileSync(TABLE_FILE), keys);
  const forget = () => {
    for (const address of new Set(connections.map((it) => it.address))) {
      Deno.writeTextFileSync(TABLE_FILE, `${address}\n`, { create: false });
    }
  };
  return { connections, forget };
}

/** Each key is `PROTOCOL,PORT,ADDRESS,INSIDE_PORT`. */
export function connectionsIn(table: string, keys: ReadonlySet<string>): Connection[] {
  return [...table.matchAll(TABLE_LINE)].flatMap((fields) => {
    const [, protocol, outsidePort, address, peer, port, peerPort] = fields;
    const connection = { protocol, address, port: Number(port), peer, peerPort: Number(peerPort) };
    return keys.has(keyOf(connection, Number(outsidePort))) ? [connection] : [];
  });
}
