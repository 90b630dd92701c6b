/**
 * Runs a flow key through the rules and records its plan. This has no side effects, and it ends
 * even if the rules change meanwhile, so a plan that proves inconsistent is simply made again. For
 * a kernel bridge it follows the BPF program's limits and behaviour.
 * @module
 */
import * as Limits from "../limits.ts";
import { PLAN_END, PLAN_START, PLAN_VERSION } from "../tables/cache.ts";
import type { Classifier } from "../tables/classifier.ts";
import { programAt, tableId } from "../tables/layout.ts";
import * as K from "./key.ts";
import {
  argumentOf,
  FIELD_LAYOUT,
  Header,
  instruction,
  Op,
  opOf,
  partOf,
  SAME_TABLE,
  wordsOf,
} from "./opcodes.ts";
import { keyHasHeader, REWRITABLE, setFieldWords } from "./rewritable.ts";

/** Observes a translation, for `flow trace`. */
export interface TraceListener {
  /** `key` was looked up in `table`. `slot` is 0 for a miss. */
  enter(table: number, slot: number, key: Int32Array): void;
  leave(): void;
  /** The instruction at `program[at]` is about to run on `key`. */
  act(program: Int32Array, at: number, key: Int32Array): void;
  /** `field` names a field of the packet that has decided this. */
  note(text: string, field?: string): void;
}

const MISS_IN_FIRST_TABLE = Int32Array.of(instruction(Op.output, K.PORT.normal));
/** The most words that one action adds to a plan. */
const ACTION_PLAN_WORDS = 4;
const TTL_MASK = 0xff00;
export const SET_IPV4_TTL = setTtlInstruction(Header.ipv4);
export const SET_IPV6_TTL = setTtlInstruction(Header.ipv6);

export class Translator {
  readonly plan = new Int32Array(Limits.MAX_PLAN_WORDS);
  listener: TraceListener | undefined;
  /** For a kernel bridge with the gate: why a copy with this key is not sent, if it is not. */
  refusalOf: ((key: Int32Array, port: number) => string | undefined) | undefined;
  /** The flow key, as changed by the actions so far. */
  readonly #key = new Int32Array(K.KEY_WORDS);
  /** The vlan_tci of the tag behind the one that `push_vlan` added, or 0. */
  #innerTci = 0;
  #end = 0;
  #resubmits = 0;
  #aborted = false;
  #hasTouchedTags = false;
  #isKernel = false;
  /**
   * The remaining fields are for kernel bridges only. A step is a rule hit or an instruction run.
   */
  #steps = 0;
  #probes = 0;
  #hasRunNormal = false;

  constructor(private readonly classifier: Classifier) {}

  translate(key: Int32Array, isKernel: boolean): void {
    K.copyWords(key, 0, this.#key, 0, K.KEY_WORDS);
    this.#innerTci = 0;
    this.#end = PLAN_START;
    this.#resubmits = 0;
    this.#aborted = false;
    this.#isKernel = isKernel;
    this.#steps = 0;
    this.#probes = 0;
    this.#hasTouchedTags = false;
    this.#hasRunNormal = false;
    this.#runTable(0, key[K.PORT_WORD] & 0xffff, 0);
    if (this.#aborted) {
      // The packet is dropped whole. It still counts for its first rule, which leads to the loop.
      this.#end = Math.min(this.#end, PLAN_START + 1);
      this.#emit(Op.abort, 0);
    }
    this.plan[PLAN_VERSION] = this.classifier.version;
    this.plan[PLAN_END] = this.#end;
  }

  #runTable(table: number, port: number, depth: number): void {
    const { classifier, listener } = this;
    const key = this.#key;
    const arrival = key[K.PORT_WORD];
    key[K.PORT_WORD] = arrival & ~0xffff | port;
    const slot = classifier.lookUp(tableId(arrival >>> 16, table), key);
    this.#probes += classifier.probes;
    const hasTriedTooMany = this.#isKernel && this.#probes > Limits.KERNEL_MAX_PROBES;
    if (!hasTriedTooMany) listener?.enter(table, slot, key);
    key[K.PORT_WORD] = arrival;
    if (hasTriedTooMany) {
      this.#abort("too many masks were tried");
      return;
    }
    if (slot !== 0) this.#runRule(slot, table, depth);
    else if (table === 0) this.#act(MISS_IN_FIRST_TABLE, 0, table, depth);
    listener?.leave();
  }

  #runRule(slot: number, table: number, depth: number): void {
    if (!this.#takeStep()) return;
    this.#emit(Op.count, slot);
    const { memory } = this.classifier;
    let at = programAt(slot) + 1;
    const end = at + Math.min(memory[at - 1], Limits.MAX_ACTION_WORDS);
    while (at < end && this.#act(memory, at, table, depth)) at += wordsOf(opOf(memory[at]));
  }

  #takeStep(): boolean {
    this.#steps++;
    const isOver = this.#isKernel
      ? this.#steps > Limits.KERNEL_MAX_STEPS
      : this.#end + ACTION_PLAN_WORDS >= Limits.MAX_PLAN_WORDS;
    return isOver ? this.#abort("too many actions") : true;
  }

  /** Runs one instruction. Returns false if the rule's remaining actions must be skipped. */
  #act(program: Int32Array, at: number, table: number, depth: number): boolean {
    if (!this.#takeStep()) return false;
    const key = this.#key;
    const op = opOf(program[at]);
    const argument = argumentOf(program[at]);
    const tci = key[K.TYPE_WORD] >>> 16;
    this.listener?.act(program, at, key);
    switch (op) {
      case Op.output:
        this.#output(argument);
        return true;
      case Op.resubmit:
        return this.#resubmit(argument >> 16, argument & 0xffff, table, depth);
      case Op.setVlanId:
        this.#setTag(tci & ~K.VLAN_ID_MASK | argument);
        return true;
      case Op.setVlanPriority:
        this.#setTag(argument << 13 | tci & K.VLAN_ID_MASK);
        return true;
      case Op.pushVlan:
        return this.#pushTag(argument);
      case Op.stripVlan:
        this.#stripTag();
        return true;
      case Op.decrementTtl:
        return this.#decrementTtl();
      case Op.setField:
        this.#setField(program[at], program[at + 1], program[at + 2]);
        return true;
      case Op.setSource:
        key[K.MAC_WORD + 1] = key[K.MAC_WORD + 1] & ~0xffff | argument;
        key[K.MAC_WORD + 2] = program[at + 1];
        break;
      case Op.setDestination:
        key[K.MAC_WORD] = argument << 16 | program[at + 1] >>> 16;
        key[K.MAC_WORD + 1] = program[at + 1] << 16 | key[K.MAC_WORD + 1] & 0xffff;
    }
    K.copyWords(program, at, this.plan, this.#end, wordsOf(op));
    this.#end += wordsOf(op);
    return true;
  }

  #resubmit(target: number, port: number, table: number, depth: number): boolean {
    if (depth >= Limits.MAX_DEPTH && !this.#isKernel) {
      return this.#abort("resubmits are nested too deeply");
    }
    if (this.#resubmits++ >= Limits.MAX_RESUBMITS) return this.#abort("too many resubmits");
    if (target === SAME_TABLE) target = table;
    if (port === K.PORT.inPort) port = this.#key[K.PORT_WORD] & 0xffff;
    this.#runTable(target, port, target <= table ? depth + 1 : depth);
    return !this.#aborted;
  }

  #abort(why: string): false {
    this.listener?.note(why);
    this.#aborted = true;
    return false;
  }

  #setField(word: number, value: number, mask: number): void {
    const key = this.#key;
    if (!keyHasHeader(key, partOf(word, FIELD_LAYOUT.header))) return;
    const keyWord = partOf(word, FIELD_LAYOUT.keyWord);
    key[keyWord] = key[keyWord] & ~mask | value;
    this.plan[this.#end++] = word;
    this.plan[this.#end++] = value;
    this.plan[this.#end++] = mask;
  }

  #decrementTtl(): boolean {
    const key = this.#key;
    const type = key[K.TYPE_WORD] & 0xffff;
    if (type !== K.ETH_IPV4 && type !== K.ETH_IPV6) return true;
    const ttl = (key[K.IP_WORD] & TTL_MASK) >> 8;
    if (ttl <= 1) {
      this.listener?.note(
        "the TTL has run out, so this rule's other actions are skipped",
        "nw_ttl",
      );
      return false;
    }
    this.#setField(type === K.ETH_IPV4 ? SET_IPV4_TTL : SET_IPV6_TTL, (ttl - 1) << 8, TTL_MASK);
    return true;
  }

  /** Sets the key's vlan_tci, and returns the old one. */
  #replaceTci(tci: number): number {
    if (!this.#hasTouchedTags) this.#emit(Op.stripPriorityTags, 0);
    this.#hasTouchedTags = true;
    const before = this.#key[K.TYPE_WORD];
    this.#key[K.TYPE_WORD] = tci << 16 | before & 0xffff;
    return before >>> 16;
  }

  #setTag(tci: number): void {
    if (this.#replaceTci(tci | K.VLAN_PRESENT) === 0) this.#emit(Op.pushVlan, K.ETH_VLAN);
    this.#emit(Op.setTag, tci);
  }

  #pushTag(type: number): boolean {
    if (this.#innerTci !== 0) return this.#abort("too many VLAN tags");
    this.#innerTci = this.#replaceTci(K.VLAN_PRESENT);
    this.#emit(Op.pushVlan, type);
    return true;
  }

  #stripTag(): void {
    if (this.#replaceTci(this.#innerTci) !== 0) this.#emit(Op.stripVlan, 0);
    this.#innerTci = 0;
  }

  #output(port: number): void {
    const inPort = this.#key[K.PORT_WORD] & 0xffff;
    const refusal = this.refusalOf?.(this.#key, port === K.PORT.inPort ? inPort : port);
    if (refusal !== undefined) this.listener?.note(`not sent: ${refusal}`);
    else if (port === K.PORT.normal) this.#normal();
    else if (port === K.PORT.flood) this.#emit(Op.flood, 0);
    else if (port === inPort) this.listener?.note("skipped: only in_port sends a packet back");
    else if (port !== K.PORT.inPort) this.#emit(Op.output, port);
    else if (inPort !== K.PORT.none) this.#emit(Op.output, inPort);
  }

  #normal(): void {
    const key = this.#key;
    const tci = key[K.TYPE_WORD] >>> 16;
    if (this.#isKernel) {
      if (this.#hasRunNormal) this.listener?.note("skipped: the bridge takes a packet only once");
      else this.#emit(Op.normal, tci);
      this.#hasRunNormal = true;
    } else if (tci === 0 && K.isVlanType(key[K.TYPE_WORD] & 0xffff)) {
      this.listener?.note("dropped: the frame has a partial VLAN tag");
    } else if (isLinkLocal(key[K.MAC_WORD], key[K.MAC_WORD + 1] >>> 16)) {
      this.listener?.note("dropped: a bridge does not forward to this reserved address");
    } else this.#emit(Op.normal, tci);
  }

  #emit(op: number, argument: number): void {
    this.plan[this.#end++] = instruction(op, argument);
  }
}

function setTtlInstruction(header: number): number {
  const field = REWRITABLE.find((it) => it.name === "nw_ttl" && it.header === header)!;
  return setFieldWords(field, 0n, 0xffn)[0];
}

/**
 * Whether a bridge must not forward to this MAC address: those reserved by IEEE (STP, LLDP, pause),
 * Extreme and Cisco.
 */
function isLinkLocal(high: number, low: number): boolean {
  if (high === 0x0180c200) return low <= 0xf;
  if (high === 0x00e02b00) return low === 0 || low === 4 || low === 6;
  if (high === 0x01000ccc) return low === 0xcccc || low === 0xcccd || (low & ~7) === 0xccc0;
  return (high === 0x01000c00 && low === 0) || (high === 0x01000ccd && low === 0xcdcd);
}
