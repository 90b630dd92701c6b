/**
 * The datapath's side of `flow trace`. It uses the same parser, translator and actions as real
 * frames, but counts, caches and learns nothing.
 * @module
 */
import { type BridgeView, isForStackedVlan } from "./bridge_view.ts";
import { describeAction, describeFrame, describeSetField } from "./describe.ts";
import type { Executor, Sink } from "./executor.ts";
import { DESTINATION_AT, Frame, TYPE_AT } from "./frame.ts";
import * as K from "./key.ts";
import { Header, HEADER_COUNT, Op, opOf } from "./opcodes.ts";
import { parsePacket } from "./packet.ts";
import type { Pipeline } from "./pipeline.ts";
import { keyHasHeader, REWRITABLE, setFieldWords } from "./rewritable.ts";
import { setField } from "./rewrite.ts";
import type { TraceListener } from "./translator.ts";

/** A key, or a frame with the port on which it arrives. */
export type TracedPacket = { key: Int32Array } | { inPort: number; bytes: Uint8Array };

export interface TraceJob {
  readonly bridge: BridgeView;
  readonly packets: readonly TracedPacket[];
}

/** `slot` is 0 for a miss. `key` is the packet's key as the earlier actions have left it. */
export interface Lookup {
  readonly table: number;
  readonly slot: number;
  readonly key: Int32Array;
}

/** The text of an action or a remark, with any fields of the packet that have decided it. */
export interface Remark {
  readonly text: string;
  readonly fields?: readonly string[];
}

export type Step = { readonly depth: number } & (Lookup | Remark);

export interface Output {
  readonly port: number;
  /** False if the bridge does not have the port, or cannot use it. */
  readonly isDelivered: boolean;
  /** The fields that differ from the packet as it came, in rule syntax. */
  readonly rewritten: string;
}

export interface Trace {
  readonly steps: readonly Step[];
  readonly outputs: readonly Output[];
  /** The frame is for a VLAN device that is stacked on the port, and so not for this bridge. */
  readonly isLeftAlone?: boolean;
}

const UNREADABLE = onlyRemark(
  "dropped: it has too many headers, or they are not all in this fragment",
);
const LEFT_ALONE: Trace = {
  ...onlyRemark("no rule sees it here: a VLAN device on this port takes it into its own bridge"),
  isLeftAlone: true,
};
/**
 * The bytes for each header in the stand-in frame, which is built for a packet that is given as
 * fields.
 */
const STAND_IN_HEADER_BYTES = 48;

let scratchFrame: Frame | undefined;

/** Returns undefined if it needs new tables. Attach them, and call it again. */
export function trace(
  pipeline: Pick<Pipeline, "classifier" | "translator" | "executor" | "key">,
  { bridge, packets }: TraceJob,
): Trace[] | undefined {
  scratchFrame ??= new Frame(1);
  const frame = scratchFrame;
  const { classifier, translator, executor, key } = pipeline;
  const isKernel = bridge.kernel !== undefined;
  const traces: Trace[] = [];
  for (const packet of packets) {
    const isReadable = load(packet, frame, key);
    const inPort = key[K.PORT_WORD];
    const isLeftAlone = isForStackedVlan(bridge, inPort, frame);
    if (isLeftAlone || !isReadable) {
      traces.push(isLeftAlone ? LEFT_ALONE : UNREADABLE);
      continue;
    }
    key[K.PORT_WORD] |= bridge.index << 16;
    let recorder: Recorder;
    do {
      if (!classifier.refresh()) return undefined;
      recorder = new Recorder(executor, bridge, frame);
      translator.listener = recorder;
      translator.translate(key, isKernel);
      translator.listener = undefined;
    } while (!classifier.wasConsistent());
    executor.run(translator.plan, frame, bridge, inPort, recorder);
    traces.push({ steps: recorder.steps, outputs: recorder.outputs });
  }
  return traces;
}

function onlyRemark(text: string): Trace {
  return { steps: [{ depth: 0, text }], outputs: [] };
}

/** Fills `frame` and `key`. Returns false if the bridge would drop the packet as unreadable. */
function load(packet: TracedPacket, frame: Frame, key: Int32Array): boolean {
  if ("bytes" in packet) {
    frame.load(packet.bytes, packet.bytes.length);
    key[K.PORT_WORD] = packet.inPort;
    return parsePacket(frame, key);
  }
  key.set(packet.key);
  buildStandIn(frame, key);
  if (key[K.IP_WORD] >> 24 & K.LATER_FRAGMENT) key[K.TRANSPORT_WORD] = 0;
  if ((key[K.TYPE_WORD] >>> 16 & K.VLAN_ID_MASK) === 0) key[K.TYPE_WORD] &= 0xffff;
  return true;
}

/**
 * Builds a frame for a packet that is given as fields. It needs only the fields that actions read
 * and change.
 */
function buildStandIn(frame: Frame, key: Int32Array): void {
  frame.load(new Uint8Array(), HEADER_COUNT * STAND_IN_HEADER_BYTES);
  frame.protocol = 0;
  const isIcmp = [K.IP_ICMP, K.IP_ICMPV6].includes(key[K.IP_WORD] & 0xff);
  for (let header = 1; header < HEADER_COUNT; header++) {
    const isPresent = keyHasHeader(key, header) && (header < Header.icmp || isIcmp);
    frame.headers[header] = isPresent ? frame.start + header * STAND_IN_HEADER_BYTES : 0;
  }
  const whole = K.fromWords(key);
  for (const field of REWRITABLE) {
    if (frame.headerAt(field.header) === 0) continue;
    const value = K.extract(field.bits, whole);
    const words = setFieldWords(field, value, value);
    for (let at = 0; at < words.length; at += 3) {
      setField(frame, words[at], words[at + 1], words[at + 2]);
    }
  }
  const tci = key[K.TYPE_WORD] >>> 16;
  if (tci !== 0) frame.pushTag(K.ETH_VLAN, tci & ~K.VLAN_PRESENT);
}

class Recorder implements TraceListener, Sink {
  readonly isLive = false;
  readonly steps: Step[] = [];
  readonly outputs: Output[] = [];
  readonly #original: string[];
  #depth = 0;
  /** The field of the last step, if that was a `setField`. */
  #lastField: string | undefined;

  constructor(
    private readonly executor: Executor,
    private readonly bridge: BridgeView,
    frame: Frame,
  ) {
    this.#original = describeFrame(frame);
  }

  enter(table: number, slot: number, key: Int32Array): void {
    this.steps.push({ depth: this.#depth++, table, slot, key: key.slice() });
  }

  leave(): void {
    this.#depth--;
    this.#lastField = undefined;
  }

  act(program: Int32Array, at: number, key: Int32Array): void {
    if (opOf(program[at]) === Op.setField) return this.#noteSetField(program, at, key);
    const text = describeAction(program, at);
    this.note(text === "normal" ? `normal: ${this.#describeDestination(key)}` : text);
  }

  note(text: string, field?: string): void {
    this.steps.push({ depth: this.#depth, text, fields: field === undefined ? [] : [field] });
    this.#lastField = undefined;
  }

  send(_bridge: number, port: number, frame: Frame): void {
    this.#addOutput(port, frame, true);
  }

  undelivered(port: number, frame: Frame): void {
    this.#addOutput(port, frame, false);
  }

  flush(): void {}

  #addOutput(port: number, frame: Frame, isDelivered: boolean): void {
    const changed = describeFrame(frame).filter((field) => !this.#original.includes(field));
    this.outputs.push({ port, isDelivered, rewritten: changed.join() });
  }

  /**
   * One action may compile to an instruction for each word of its field, or for each IP version.
   * They are shown as one step.
   */
  #noteSetField(program: Int32Array, at: number, key: Int32Array): void {
    const { name, value } = describeSetField(program, at, key);
    if (name === this.#lastField) {
      if (value === undefined) return;
      this.steps.pop();
    }
    this.note(
      value === undefined ? `skipped: the packet has no ${name}` : `set_field:${value}->${name}`,
    );
    this.#lastField = name;
  }

  #describeDestination(key: Int32Array): string {
    const addresses = new DataView(new ArrayBuffer(TYPE_AT));
    for (let word = 0; word < 3; word++) addresses.setInt32(4 * word, key[K.MAC_WORD + word]);
    const vlan = key[K.TYPE_WORD] >>> 16 & K.VLAN_ID_MASK;
    const port = this.executor.portOf(this.bridge, vlan, addresses, DESTINATION_AT);
    if (port === 0) return "the destination is not learnt, so it floods";
    if (port === K.PORT.local) return "the destination is the router";
    const isBack = port === (key[K.PORT_WORD] & 0xffff);
    const remark = isBack ? ", where the packet came from" : "";
    return `the destination is learnt on port ${port}${remark}`;
  }
}
