/**
 * A Worker's side of `flow trace`. It uses the parser, the translator and the actions that real
 * frames do, but counts, caches and learns nothing.
 * @module
 */
import * as K from "./key.ts";
import { argumentOf, Op, opOf, SAME_TABLE } from "./opcodes.ts";
import { DESTINATION_AT, ETHERNET_BYTES, Frame, SOURCE_AT, TYPE_AT } from "./frame.ts";
import { hideFragmentPorts, parsePacket } from "./packet.ts";
import type { Pipeline, Sink } from "./pipeline.ts";
import type { Witness } from "./translator.ts";

/** A key, or a frame with the port on which it arrives. */
export type TracedPacket = { key: Int32Array } | { inPort: number; bytes: Uint8Array };

export interface TraceJob {
  readonly bridge: number;
  readonly packets: readonly TracedPacket[];
}

/** A lookup, whose slot is 0 for a miss, or an action or a remark. */
export type Step =
  & { readonly depth: number }
  & ({ readonly table: number; readonly slot: number; readonly probes: number } | {
    readonly text: string;
  });

export interface Output {
  readonly port: number;
  /** The fields that differ from the packet as it came, in rule syntax. */
  readonly rewritten: string;
}

export interface Trace {
  readonly steps: readonly Step[];
  readonly outputs: readonly Output[];
}

const ETH_AND_IP_BYTES = 64;
const PORT_NAMES = new Map<number, string>([
  [K.PORT.inPort, "in_port"],
  [K.PORT.normal, "normal"],
  [K.PORT.flood, "flood"],
]);

let scratchFrame: Frame | undefined;

/** Undefined if it must be asked again once new tables have been attached. */
export function trace(pipeline: Pipeline, { bridge, packets }: TraceJob): Trace[] | undefined {
  const { classifier, translator, key } = pipeline, frame = scratchFrame ??= new Frame(1);
  const traces: Trace[] = [];
  for (const packet of packets) {
    load(packet, frame, key);
    key[K.PORT_WORD] |= bridge << 16;
    let recorder: Recorder;
    do {
      if (!classifier.refresh()) return undefined;
      translator.witness = recorder = new Recorder(pipeline, frame);
      translator.translate(key);
      translator.witness = undefined;
    } while (!classifier.wasConsistent());
    pipeline.execute(frame, recorder);
    traces.push({ steps: recorder.steps, outputs: recorder.outputs });
  }
  return traces;
}

function load(packet: TracedPacket, frame: Frame, key: Int32Array): void {
  if ("bytes" in packet) {
    frame.load(packet.bytes, packet.bytes.length);
    key[K.PORT_WORD] = packet.inPort;
    return parsePacket(frame, key);
  }
  key.set(packet.key);
  hideFragmentPorts(key);
  // Of a described packet, the frame needs only what actions read and change.
  frame.load(addressesOf(key), ETH_AND_IP_BYTES);
  frame.network = frame.start + ETHERNET_BYTES;
  frame.setTtl(key[K.TYPE_WORD] & 0xffff, key[K.IP_WORD] >> 8 & 0xff);
  if (key[K.TYPE_WORD] >>> 16 !== 0) frame.changeTag(0, key[K.TYPE_WORD] >>> 16);
}

function addressesOf(key: Int32Array): Uint8Array<ArrayBuffer> {
  const view = new DataView(new ArrayBuffer(TYPE_AT));
  for (let word = 0; word < 3; word++) view.setInt32(4 * word, key[K.MAC_WORD + word]);
  return new Uint8Array(view.buffer);
}

class Recorder implements Witness, Sink {
  readonly isLive = false;
  readonly steps: Step[] = [];
  readonly outputs: Output[] = [];
  readonly #type: number;
  readonly #original: string[];
  #depth = 0;

  constructor(private readonly pipeline: Pipeline, frame: Frame) {
    this.#type = pipeline.key[K.TYPE_WORD] & 0xffff;
    this.#original = this.#rewritableFields(frame);
  }

  enter(table: number, slot: number, probes: number): void {
    this.steps.push({ depth: this.#depth++, table, slot, probes });
  }

  leave(): void {
    this.#depth--;
  }

  act(word: number, nextWord: number, key: Int32Array): void {
    const text = describeAction(opOf(word), argumentOf(word), nextWord);
    this.note(text === "normal" ? `normal: ${this.#describeDestination(key)}` : text);
  }

  note(text: string): void {
    this.steps.push({ depth: this.#depth, text });
  }

  send(_bridge: number, port: number, frame: Frame): void {
    const fields = this.#rewritableFields(frame);
    this.outputs.push({
      port,
      rewritten: fields.filter((it, i) => it !== this.#original[i]).join(),
    });
  }

  flush(): void {}

  #describeDestination(key: Int32Array): string {
    const vlan = key[K.TYPE_WORD] >>> 16 & K.VLAN_ID_MASK;
    const addresses = new DataView(addressesOf(key).buffer);
    const port = this.pipeline.macs.lookUp(
      key[K.PORT_WORD] >>> 16,
      vlan,
      addresses,
      DESTINATION_AT,
    );
    if (port === 0) return "the destination is not learnt, so it floods";
    const isBack = port === (key[K.PORT_WORD] & 0xffff);
    return `the destination is learnt on port ${port}${
      isBack ? ", where the packet came from" : ""
    }`;
  }

  #rewritableFields(frame: Frame): string[] {
    const { view, start, network } = frame;
    const macAt = (at: number) =>
      formatMac(view.getUint16(start + at), view.getInt32(start + at + 2));
    const tci = frame.hasTag ? view.getUint16(start + TYPE_AT + 2) | K.VLAN_PRESENT : 0;
    const ttlAt = this.#type === K.ETH_IPV4 ? 8 : this.#type === K.ETH_IPV6 ? 7 : undefined;
    return [
      `dl_src=${macAt(SOURCE_AT)}`,
      `dl_dst=${macAt(DESTINATION_AT)}`,
      tci === 0 ? "dl_vlan=0xffff" : `dl_vlan=${tci & K.VLAN_ID_MASK},dl_vlan_pcp=${tci >> 13}`,
      ttlAt === undefined ? "" : `nw_ttl=${view.getUint8(network + ttlAt)}`,
    ];
  }
}

function formatMac(high: number, low: number): string {
  return (high * 2 ** 32 + (low >>> 0)).toString(16).padStart(12, "0").match(/../g)!.join(":");
}

function describeAction(op: number, argument: number, nextWord: number): string {
  const port = argument & 0xffff, table = argument >> 16;
  switch (op) {
    case Op.output:
      return PORT_NAMES.get(port) ?? `output:${port}`;
    case Op.resubmit:
      return `resubmit(${port === K.PORT.inPort ? "" : port},${table === SAME_TABLE ? "" : table})`;
    case Op.setSource:
      return `mod_dl_src:${formatMac(argument, nextWord)}`;
    case Op.setDestination:
      return `mod_dl_dst:${formatMac(argument, nextWord)}`;
    case Op.setVlanId:
      return `mod_vlan_vid:${argument}`;
    case Op.setVlanPriority:
      return `mod_vlan_pcp:${argument}`;
    default:
      return op === Op.stripVlan ? "strip_vlan" : "dec_ttl";
  }
}
