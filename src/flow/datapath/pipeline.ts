/** What one Worker does with a frame: parse, find the plan, carry it out. It allocates nothing. @module */
import { KEY_WORDS, PORT_WORD, TYPE_WORD } from "./key.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";
import { argumentOf, Op, opOf, wordsOf } from "./opcodes.ts";
import { FlowCache, PLAN_END, PLAN_START } from "../tables/cache.ts";
import { Classifier } from "../tables/classifier.ts";
import { Counter, ruleCountersAt } from "../tables/counters.ts";
import type { SharedTables } from "../tables/layout.ts";
import { MacTable } from "../tables/mac_table.ts";
import { DESTINATION_AT, ETHERNET_BYTES, type Frame, SOURCE_AT } from "./frame.ts";
import { parsePacket } from "./packet.ts";
import { Translator } from "./translator.ts";

/** Where frames go. */
export interface Sink {
  /** Only frames that really arrived on a port may teach the bridge an address. */
  readonly isLive: boolean;
  /** May keep pointing at the frame's bytes until `flush`. */
  send(bridge: number, port: number, frame: Frame): void;
  flush(): void;
}

export interface PipelineSetup {
  readonly ruleMemory: Int32Array;
  readonly counters: Float64Array;
  /** For each bridge. */
  readonly portCounts: readonly number[];
  readonly tables: SharedTables;
}

/** A packet is given up after this many commits have each interrupted its lookup. */
const MAX_ATTEMPTS = 16;

export class Pipeline {
  readonly key = new Int32Array(KEY_WORDS);
  readonly classifier: Classifier;
  readonly translator: Translator;
  readonly counters: Float64Array;
  macs!: MacTable;
  #cache!: FlowCache;
  readonly #portCounts: readonly number[];

  constructor({ ruleMemory, counters, portCounts, tables }: PipelineSetup) {
    this.classifier = new Classifier(ruleMemory);
    this.translator = new Translator(this.classifier);
    this.counters = counters;
    this.#portCounts = portCounts;
    this.attach(tables);
  }

  attach(tables: SharedTables): void {
    this.classifier.attach(tables);
    this.#cache = FlowCache.attach(tables.cache);
    this.macs = MacTable.attach(tables.macs);
  }

  /**
   * Call `classifier.refresh()` before each batch. False if nothing was done because new tables are
   * on their way: the caller attaches them and offers the frame again.
   */
  process(frame: Frame, bridge: number, inPort: number, sink: Sink): boolean {
    const { key, counters, translator: { plan } } = this, { length } = frame;
    if (length < ETHERNET_BYTES || length > MAX_FRAME_BYTES) return this.#drop(Counter.badLength);
    key[PORT_WORD] = bridge << 16 | inPort;
    parsePacket(frame, key);
    if (this.#cache.load(key, this.classifier.version, plan)) counters[Counter.cacheHits]++;
    else {
      for (let attempt = 1;; attempt++) {
        this.translator.translate(key);
        if (this.classifier.wasConsistent()) break;
        if (!this.classifier.refresh()) return false;
        if (attempt === MAX_ATTEMPTS) return this.#drop(Counter.busy);
      }
      counters[Counter.cacheMisses]++;
      if (this.#cache.store(key, plan)) counters[Counter.cacheEvictions]++;
    }
    const end = plan[PLAN_END];
    let aborted = false;
    for (let at = PLAN_START; at < end; at += wordsOf(opOf(plan[at]))) {
      aborted = opOf(plan[at]) === Op.abort;
      if (opOf(plan[at]) !== Op.count) continue;
      counters[ruleCountersAt(argumentOf(plan[at]))]++;
      counters[ruleCountersAt(argumentOf(plan[at])) + 1] += length;
    }
    if (this.execute(frame, sink) === 0) {
      return this.#drop(aborted ? Counter.looped : Counter.noOutput);
    }
    counters[Counter.packets]++;
    return true;
  }

  /** Carries out the translator's plan on the frame whose key is `key`. Gives the copies sent. */
  execute(frame: Frame, sink: Sink): number {
    const { key, translator: { plan } } = this, end = plan[PLAN_END];
    const bridge = key[PORT_WORD] >>> 16, inPort = key[PORT_WORD] & 0xffff;
    let tci = key[TYPE_WORD] >>> 16, sent = 0, flushed = 0;
    for (let at = PLAN_START; at < end; at += wordsOf(opOf(plan[at]))) {
      const op = opOf(plan[at]), argument = argumentOf(plan[at]);
      if (op === Op.count || op === Op.abort) continue;
      if (op === Op.normal) sent += this.#normal(frame, bridge, inPort, argument, sink);
      else if (op === Op.flood) sent += this.#flood(frame, bridge, inPort, sink);
      else if (op === Op.output) {
        sink.send(bridge, argument, frame);
        sent++;
      } else {
        // Copies that wait to be sent are these same bytes.
        if (sent > flushed) sink.flush();
        flushed = sent;
        if (op === Op.setSource) frame.setMac(SOURCE_AT, argument, plan[at + 1]);
        else if (op === Op.setDestination) frame.setMac(DESTINATION_AT, argument, plan[at + 1]);
        else if (op === Op.setTtl) frame.setTtl(key[TYPE_WORD] & 0xffff, argument);
        else {
          frame.changeTag(tci, argument);
          tci = argument;
        }
      }
    }
    return sent;
  }

  #drop(reason: number): true {
    this.counters[Counter.packets]++;
    this.counters[reason]++;
    return true;
  }

  #normal(frame: Frame, bridge: number, inPort: number, vlan: number, sink: Sink): number {
    const { view, start } = frame, { macs } = this;
    if (sink.isLive && !isMulticast(view, start + SOURCE_AT)) {
      macs.learn(bridge, vlan, view, start + SOURCE_AT, inPort);
    }
    const port = macs.lookUp(bridge, vlan, view, start + DESTINATION_AT);
    if (port === 0) return this.#flood(frame, bridge, inPort, sink);
    if (port === inPort) return 0;
    sink.send(bridge, port, frame);
    return 1;
  }

  #flood(frame: Frame, bridge: number, inPort: number, sink: Sink): number {
    let sent = 0;
    for (let port = 1; port <= this.#portCounts[bridge]; port++) {
      if (port === inPort) continue;
      sink.send(bridge, port, frame);
      sent++;
    }
    return sent;
  }
}

function isMulticast(view: DataView, at: number): boolean {
  return (view.getUint8(at) & 1) === 1;
}
