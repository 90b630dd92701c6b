/**
 * Follows a flow key through the rules and writes down its plan. This has no other effect, and is
 * bounded even if the rules change under it, so a plan that proves inconsistent is just made again.
 * @module
 */
import * as K from "./key.ts";
import { MAX_ACTION_WORDS, MAX_DEPTH, MAX_PLAN_WORDS, MAX_RESUBMITS } from "../limits.ts";
import { argumentOf, instruction, Op, opOf, SAME_TABLE, wordsOf } from "./opcodes.ts";
import { PLAN_END, PLAN_START, PLAN_VERSION } from "../tables/cache.ts";
import type { Classifier } from "../tables/classifier.ts";
import { programAt, tableId } from "../tables/layout.ts";

/** Follows a translation, for `flow trace`. */
export interface Witness {
  /** `slot` is 0 for a miss. */
  enter(table: number, slot: number, probes: number): void;
  leave(): void;
  /** An instruction of a program is about to run. */
  act(word: number, nextWord: number, key: Int32Array): void;
  note(text: string): void;
}

const MISS_IN_FIRST_TABLE = instruction(Op.output, K.PORT.normal);
/** The most that one action adds to a plan. */
const ACTION_PLAN_WORDS = 8;

export class Translator {
  readonly plan = new Int32Array(MAX_PLAN_WORDS);
  witness: Witness | undefined;
  /** The packet as the actions so far would leave it. */
  readonly #key = new Int32Array(K.KEY_WORDS);
  /** The packet as the plan so far leaves it. A change enters the plan when an output needs it. */
  readonly #planned = new Int32Array(K.IP_WORD + 1);
  #end = 0;
  #resubmits = 0;
  #aborted = false;

  constructor(private readonly classifier: Classifier) {}

  translate(key: Int32Array): void {
    K.copyWords(key, 0, this.#key, 0, K.KEY_WORDS);
    K.copyWords(key, 0, this.#planned, 0, K.IP_WORD + 1);
    this.#end = PLAN_START;
    this.#resubmits = 0;
    this.#aborted = false;
    this.#runTable(0, key[K.PORT_WORD] & 0xffff, 0);
    if (this.#aborted) {
      // The packet is dropped whole. It still counts for its first rule, which leads to the loop.
      this.#end = PLAN_START + 1;
      this.#emit(Op.abort, 0);
    }
    this.plan[PLAN_VERSION] = this.classifier.version;
    this.plan[PLAN_END] = this.#end;
  }

  #runTable(table: number, port: number, depth: number): void {
    const { classifier, witness } = this, { memory } = classifier, key = this.#key;
    const arrival = key[K.PORT_WORD];
    key[K.PORT_WORD] = arrival & ~0xffff | port;
    const slot = classifier.lookUp(tableId(arrival >>> 16, table), key);
    key[K.PORT_WORD] = arrival;
    witness?.enter(table, slot, classifier.probes);
    if (slot !== 0) {
      this.#emit(Op.count, slot);
      let at = programAt(slot) + 1;
      const end = at + Math.min(memory[at - 1], MAX_ACTION_WORDS);
      while (at < end && this.#act(memory[at], memory[at + 1], table, depth)) {
        at += wordsOf(opOf(memory[at]));
      }
    } else if (table === 0) this.#act(MISS_IN_FIRST_TABLE, 0, table, depth);
    witness?.leave();
  }

  /** False if the rule's other actions are not to run. */
  #act(word: number, nextWord: number, table: number, depth: number): boolean {
    const key = this.#key, argument = argumentOf(word), tci = key[K.TYPE_WORD] >>> 16;
    if (this.#end + ACTION_PLAN_WORDS > MAX_PLAN_WORDS) return this.#abort("too many actions");
    this.witness?.act(word, nextWord, key);
    switch (opOf(word)) {
      case Op.output:
        this.#output(argument);
        break;
      case Op.resubmit:
        return this.#resubmit(argument >> 16, argument & 0xffff, table, depth);
      case Op.setSource:
        key[K.MAC_WORD + 1] = key[K.MAC_WORD + 1] & ~0xffff | argument;
        key[K.MAC_WORD + 2] = nextWord;
        break;
      case Op.setDestination:
        key[K.MAC_WORD] = argument << 16 | nextWord >>> 16;
        key[K.MAC_WORD + 1] = nextWord << 16 | key[K.MAC_WORD + 1] & 0xffff;
        break;
      case Op.setVlanId:
        this.#setTci(tci & ~K.VLAN_ID_MASK | K.VLAN_PRESENT | argument);
        break;
      case Op.setVlanPriority:
        this.#setTci(argument << 13 | K.VLAN_PRESENT | tci & K.VLAN_ID_MASK);
        break;
      case Op.stripVlan:
        this.#setTci(0);
        break;
      case Op.decrementTtl:
        return this.#decrementTtl();
    }
    return true;
  }

  #resubmit(target: number, port: number, table: number, depth: number): boolean {
    if (depth >= MAX_DEPTH) return this.#abort("resubmits are nested too deeply");
    if (this.#resubmits++ >= MAX_RESUBMITS) return this.#abort("too many resubmits");
    if (target === SAME_TABLE) target = table;
    if (port === K.PORT.inPort) port = this.#key[K.PORT_WORD] & 0xffff;
    this.#runTable(target, port, target <= table ? depth + 1 : depth);
    return !this.#aborted;
  }

  #abort(why: string): boolean {
    this.witness?.note(why);
    this.#aborted = true;
    return false;
  }

  #setTci(tci: number): void {
    this.#key[K.TYPE_WORD] = tci << 16 | this.#key[K.TYPE_WORD] & 0xffff;
  }

  #decrementTtl(): boolean {
    const key = this.#key, type = key[K.TYPE_WORD] & 0xffff;
    if (type !== K.ETH_IPV4 && type !== K.ETH_IPV6) return true;
    if ((key[K.IP_WORD] >> 8 & 0xff) <= 1) {
      this.witness?.note("the TTL has run out, so this rule's other actions are skipped");
      return false;
    }
    key[K.IP_WORD] -= 1 << 8;
    return true;
  }

  #output(port: number): void {
    const inPort = this.#key[K.PORT_WORD] & 0xffff;
    if (port === K.PORT.normal) this.#normal();
    else if (port === K.PORT.flood) this.#emitOutput(Op.flood, 0);
    else if (port === inPort) this.witness?.note("skipped: only in_port sends a packet back");
    else if (port !== K.PORT.inPort) this.#emitOutput(Op.output, port);
    else if (inPort !== K.PORT.none) this.#emitOutput(Op.output, inPort);
  }

  #normal(): void {
    const key = this.#key, tci = key[K.TYPE_WORD] >>> 16, vlan = tci & K.VLAN_ID_MASK;
    if (tci === 0 && K.isVlanType(key[K.TYPE_WORD] & 0xffff)) {
      this.witness?.note("dropped: the frame has a partial VLAN tag");
    } else if (isLinkLocal(key[K.MAC_WORD], key[K.MAC_WORD + 1] >>> 16)) {
      this.witness?.note("dropped: a bridge does not forward to this reserved address");
    } else {
      // A tag with neither a VLAN nor a priority is not passed on.
      if (tci === K.VLAN_PRESENT) this.#setTci(0);
      this.#emitOutput(Op.normal, vlan);
      this.#setTci(tci);
    }
  }

  #emitOutput(op: number, argument: number): void {
    const key = this.#key, planned = this.#planned;
    const high = key[K.MAC_WORD], middle = key[K.MAC_WORD + 1], low = key[K.MAC_WORD + 2];
    const middleChange = middle ^ planned[K.MAC_WORD + 1];
    if (high !== planned[K.MAC_WORD] || middleChange >>> 16 !== 0) {
      this.#emit(Op.setDestination, high >>> 16);
      this.plan[this.#end++] = high << 16 | middle >>> 16;
    }
    if (low !== planned[K.MAC_WORD + 2] || (middleChange & 0xffff) !== 0) {
      this.#emit(Op.setSource, middle & 0xffff);
      this.plan[this.#end++] = low;
    }
    if (key[K.TYPE_WORD] !== planned[K.TYPE_WORD]) this.#emit(Op.setTag, key[K.TYPE_WORD] >>> 16);
    if (key[K.IP_WORD] !== planned[K.IP_WORD]) this.#emit(Op.setTtl, key[K.IP_WORD] >> 8 & 0xff);
    K.copyWords(key, 0, planned, 0, K.IP_WORD + 1);
    this.#emit(op, argument);
  }

  #emit(op: number, argument: number): void {
    this.plan[this.#end++] = instruction(op, argument);
  }
}

/** Destinations that belong to one link: IEEE's (STP, LLDP, pause), Extreme's and Cisco's. */
function isLinkLocal(high: number, low: number): boolean {
  if (high === 0x0180c200) return low <= 0xf;
  if (high === 0x00e02b00) return low === 0 || low === 4 || low === 6;
  if (high === 0x01000ccc) return low === 0xcccc || low === 0xcccd || (low & ~7) === 0xccc0;
  return (high === 0x01000c00 && low === 0) || (high === 0x01000ccd && low === 0xcdcd);
}
