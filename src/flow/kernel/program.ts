/** The BPF program in the kernel, with the image that it reads and the counters that it keeps. @module */
import { encodeUtf8 } from "../../base/text.ts";
import { COUNTER_COUNT } from "../tables/counters.ts";
import { bpf, close, loadProgram, PerCpuArray, programInfo, SharedArray } from "./bpf.ts";
import type { Image } from "./image.ts";
import * as L from "./layout.ts";
import { CODE_BASE64, FUNCTIONS, SYMBOLS } from "./program_bytes.ts";

const LEAST_HALF_BYTES = 64 * 1024;
const LEAST_RULE_SLOTS = 2048;
/** Packets, then bytes. */
const RULE_COUNTERS = 2;

/** What the 64-bit load of a symbol gives: a number, a map, or the address of a map's value. */
const Source = { number: 0, map: 1, mapValue: 2 } as const;
type Symbols = Record<keyof typeof SYMBOLS, [source: number, value: number]>;

/** Its maps have fixed sizes, so an image that does not fit needs a new one. */
export class Program {
  readonly fd: number;
  readonly id: number;
  readonly halfBytes: number;
  readonly ruleSlots: number;
  /** The highest slot of any image that it has had. */
  highestSlot = 0;
  readonly array: SharedArray;
  readonly #states: PerCpuArray;
  readonly #ruleCounters: PerCpuArray;
  readonly #resources: { close(): void }[] = [];
  #generation = 0;

  /** Loads it with `image` in force. With `dryRun`, it writes frames there and sends none. */
  constructor(name: string, image: Image, dryRun?: SharedArray) {
    this.halfBytes = roomFor(image.words.byteLength, LEAST_HALF_BYTES);
    this.ruleSlots = roomFor(image.highestSlot + 1, LEAST_RULE_SLOTS);
    const imageBytes = L.CONTROL_BYTES + 2 * this.halfBytes + L.IMAGE_SLACK_BYTES;
    try {
      this.array = this.#own(new SharedArray("ovsagent_image", imageBytes));
      this.#states = this.#own(new PerCpuArray("ovsagent_states", L.STATE_BYTES, L.MAX_NESTING));
      this.#ruleCounters = this.#own(
        new PerCpuArray("ovsagent_counts", 8 * RULE_COUNTERS, this.ruleSlots),
      );
      this.fd = load(name, {
        image: [Source.mapValue, this.array.fd],
        half_mask: [Source.number, this.halfBytes - 1],
        states: [Source.map, this.#states.fd],
        rule_counters: [Source.map, this.#ruleCounters.fd],
        reorders_loads: [Source.number, Number(Deno.build.arch !== "x86_64")],
        is_dry_run: [Source.number, Number(dryRun !== undefined)],
        dry_run: [Source.mapValue, (dryRun ?? this.array).fd],
      });
      this.#own({ close: () => close(this.fd) });
      this.id = programInfo(this.fd).id;
    } catch (error) {
      this.close();
      throw error;
    }
    this.publish(image);
  }

  holds({ words, highestSlot }: Image): boolean {
    return words.byteLength <= this.halfBytes && highestSlot < this.ruleSlots;
  }

  /** Whether a program made for this image would take far less of the kernel's memory. */
  isOversizedFor({ words }: Image): boolean {
    return 8 * roomFor(words.byteLength, LEAST_HALF_BYTES) <= this.halfBytes;
  }

  /** A frame that arrives after this is judged by `image`, and no frame by a mixture. */
  publish(image: Image): void {
    const { words } = this.array;
    const generation = this.#generation + 1 | 0;
    this.#generation = generation;
    this.highestSlot = Math.max(this.highestSlot, image.highestSlot);
    // On aarch64 later writes may overtake an atomic store, but not a load that follows it.
    Atomics.store(words, L.BEING_WRITTEN_WORD, generation);
    Atomics.load(words, L.BEING_WRITTEN_WORD);
    words.set(image.words, (L.CONTROL_BYTES + (generation & 1) * this.halfBytes) / 4);
    Atomics.store(words, L.PUBLISHED_WORD, generation);
  }

  /** Packets and bytes. */
  ruleCounters(slot: number): number[] {
    return slot < this.ruleSlots ? this.#ruleCounters.sums(slot, RULE_COUNTERS) : [0, 0];
  }

  /** By `Counter`. */
  counters(): number[] {
    const totals = new Array<number>(COUNTER_COUNT).fill(0);
    for (let depth = 0; depth < L.MAX_NESTING; depth++) {
      this.#states.sums(depth, COUNTER_COUNT).forEach((count, at) => totals[at] += count);
    }
    return totals;
  }

  /** Where it is attached, it goes on running with the image that it has. */
  close(): void {
    for (const resource of this.#resources.splice(0)) resource.close();
  }

  #own<T extends { close(): void }>(resource: T): T {
    this.#resources.push(resource);
    return resource;
  }
}

/** A power of two, with a quarter to spare so that the next few rules fit too. */
function roomFor(size: number, least: number): number {
  return Math.max(least, 2 ** Math.ceil(Math.log2(1.25 * size)));
}

function load(name: string, symbols: Symbols): number {
  const code = Uint8Array.from(atob(CODE_BASE64), (byte) => byte.charCodeAt(0));
  const view = new DataView(code.buffer);
  for (const [symbol, [source, value]] of Object.entries(symbols)) {
    for (const place of SYMBOLS[symbol as keyof Symbols]) {
      code[8 * place + 1] |= source << 4;
      view.setInt32(8 * place + 4, value, true);
    }
  }
  const types = loadTypes();
  try {
    const functions = Uint32Array.from(FUNCTIONS.flatMap((start) => [start, FUNCTION_TYPE]));
    return loadProgram(name, code, { 72: types, 76: 8, 80: functions, 88: FUNCTIONS.length });
  } finally {
    close(types);
  }
}

const FUNCTION_TYPE = 3;

/** `bpf_loop` wants a BTF type for each function. One will do for all: `static int rules(void)`. */
function loadTypes(): number {
  const names = encodeUtf8("\0int\0rules\0\0");
  const integer = [1, 1 << 24, 4, 1 << 24 | 32];
  const prototype = [0, 13 << 24, 1];
  const staticFunction = [5, 12 << 24, 2];
  const types = [...integer, ...prototype, ...staticFunction];
  const header = [0x0001eb9f, 24, 0, 4 * types.length, 4 * types.length, names.length];
  const words = new Uint8Array(Uint32Array.of(...header, ...types).buffer);
  const blob = Uint8Array.of(...words, ...names);
  return bpf("BTF_LOAD", { 0: blob, 16: blob.length })[0];
}
