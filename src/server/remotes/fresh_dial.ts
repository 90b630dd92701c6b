/** Dials as the router would after a reboot, with no help from what it has cached since. @module */
import { indexOfZone } from "../../base/internet_address.ts";
import ipaddr from "ipaddr.js";
import { exists } from "../../base/files.ts";
import { SystemError } from "../../base/linux.ts";
import type { Logger } from "../../base/logger.ts";
import { forgetNextHop, type IpAddress } from "../../base/netlink/neighbours.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import type { ProbedStream } from "../../net/stream.ts";
import { isLoopback, type Target } from "../../net/target.ts";
import type { Dial } from "./controllers.ts";
import { dialRemote, type EndpointContext } from "./endpoint.ts";

const dns = await import("node:dns/promises");

/** Where OpenWrt lists the servers that its dnsmasq asks. */
const UPSTREAM_SERVERS = "/tmp/resolv.conf.d/resolv.conf.auto";

/** Resolves to a stream that is not yet started. */
export async function dialAfresh(
  target: Target,
  context: EndpointContext,
  signal: AbortSignal,
): Promise<ProbedStream> {
  if (target.transport !== "unix" && !isLoopback(target.host)) {
    const { host } = target;
    const addresses = isAddress(host) ? [host] : await lookUp(host, context);
    signal.throwIfAborted();
    for (const address of addresses) forgetNeighbour(address, context.logger);
  }
  const credentials = context.presentCredentials;
  return await dialRemote(target, { ...context, credentials }, signal);
}

export function describeDial(target: Target, stream: ProbedStream): Dial | undefined {
  if (target.transport === "unix") return undefined;
  const { host, port } = target;
  const peer = isAddress(host) ? host : stream.peerAddress;
  if (peer === undefined || isLoopback(peer)) return undefined;
  const servers = isAddress(host) ? [] : nameServers(peer);
  return { address: parseAddress(peer), port, nameServers: servers.map(parseAddress) };
}

/** If a local cache does not say whom it asks, its server is taken to lie the same way as `peer`. */
function nameServers(peer: string): string[] {
  const isOutside = (server: string) => isAddress(server) && !isLoopback(server);
  const direct = new dns.Resolver().getServers().filter(isOutside);
  if (direct.length > 0) return direct;
  const text = exists(UPSTREAM_SERVERS) ? Deno.readTextFileSync(UPSTREAM_SERVERS) : "";
  const upstream = text.match(/(?<=^nameserver\s+)\S+/gm)?.filter(isOutside) ?? [];
  return upstream.length > 0 ? upstream : [peer];
}

async function lookUp(name: string, { logger }: EndpointContext): Promise<string[]> {
  const servers = new dns.Resolver().getServers();
  for (const server of servers.filter((it) => ipaddr.isValid(it))) forgetNeighbour(server, logger);
  const found = await dns.lookup(name, { all: true });
  if (servers.some(isLoopback)) await checkBeyondLocalCache(name, found[0].family);
  return found.map(({ address }) => address);
}

/**
 * The router's own dnsmasq may have answered from its cache, which a reboot empties. So this looks
 * up a name that no cache has. "No such name" is a good answer: only a server upstream can say so.
 */
async function checkBeyondLocalCache(name: string, family: number): Promise<void> {
  const records = await new dns.Resolver()[family === 4 ? "resolve4" : "resolve6"](name, {
    ttl: true,
  }).catch(() => []);
  // A name from a hosts file needs no server upstream. It has no record, or one with a TTL of 0.
  if (records.every(({ ttl }) => ttl === 0)) return;
  try {
    await dns.lookup(`${crypto.randomUUID()}.${name.replace(/\.?$/, ".")}`, { family });
  } catch (error) {
    if ((error as { code?: string }).code !== "ENOTFOUND") throw error;
  }
}

function forgetNeighbour(address: string, logger: Logger): void {
  try {
    withNetlink((netlink) => forgetNextHop(netlink, parseAddress(address)));
  } catch (error) {
    if (!(error instanceof SystemError)) throw error;
    // With no route, the dial fails too and says why. Without root, no row can block ARP.
    logger.debug(`cannot remove the neighbour entry for ${address}: ${error.reason}`);
  }
}

function isAddress(host: string): boolean {
  return ipaddr.isValid(host.split("%")[0]);
}

function parseAddress(address: string): IpAddress {
  const [bare, zone] = address.split("%");
  const bytes = Uint8Array.from(ipaddr.process(bare).toByteArray());
  return { bytes, linkIndex: zone === undefined ? 0 : indexOfZone(zone) };
}
