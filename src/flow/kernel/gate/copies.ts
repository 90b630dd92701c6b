/** The copies that the gate keeps a rule from sending, as program/copies.h decides it. @module */
import * as K from "../../packet/key.ts";
import { type GateView, judge, Packet } from "./verdict.ts";

/**
 * Returns why a copy is not sent, if it is not. `arrival` is the key that the gate has passed, and
 * `key` is what the rules have made of it. `port` may be `normal` or `flood`. `members` are the
 * bridge's own ports.
 */
export function refusalOf(
  view: GateView,
  members: readonly number[],
  arrival: Int32Array,
  key: Int32Array,
  port: number,
): string | undefined {
  const first = new Packet(arrival, view);
  const copy = new Packet(key, view);
  const { source, senderAccess: access } = first;
  const restriction = `${source} has the access ${access}`;
  if (access !== "full" && copy.source !== source) return `${restriction}, and keeps its address`;
  const { outcome, device } = judge(withSourceOf(first, arrival, key), view);
  if (outcome === "drop") return `${device!.mac} has the access ${device!.access}`;
  if (port === K.PORT.normal || port === K.PORT.local || port === K.PORT.flood) return undefined;

  const isForRouter = view.isOwnMac(copy.destination);
  if (!members.includes(port)) {
    return access === "full" || isForRouter ? undefined : `${restriction}, and stays on the bridge`;
  }
  if (outcome === "routerOnly" || (access === "none" && isForRouter)) return restriction;
  const occupant = view.occupantOf(key[K.PORT_WORD] & ~0xffff | port);
  if (copy.isForGroup || copy.isArp || occupant === undefined) return undefined;
  const theirs = view.accessOf(occupant);
  const isBarred = theirs === "none" || (theirs === "local" && first.isForwarded);
  if (occupant === copy.destination || !isBarred) return undefined;
  return `${occupant} is alone on that port, and has the access ${theirs}`;
}

/** No rule changes who has sent a frame, or whether the router has forwarded it. */
function withSourceOf(first: Packet, arrival: Int32Array, key: Int32Array): Int32Array {
  const result = key.slice();
  result[K.MAC_WORD + 1] = key[K.MAC_WORD + 1] & ~0xffff | arrival[K.MAC_WORD + 1] & 0xffff;
  result[K.MAC_WORD + 2] = arrival[K.MAC_WORD + 2];
  if (first.isForwarded) {
    result.set(arrival.subarray(K.SOURCE_WORD, K.DESTINATION_WORD), K.SOURCE_WORD);
  }
  return result;
}
