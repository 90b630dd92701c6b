/** The BPF program in the kernel, with the image that it reads and the counters that it keeps. @module */
import { COUNTER_COUNT } from "../tables/counters.ts";
import { close, loadProgram, programInfo } from "./bpf.ts";
import { PerCpuArray, SharedArray } from "./bpf_maps.ts";
import { FUNCTION_TYPE_ID, loadBtf } from "./btf.ts";
import type { GateMaps } from "./gate/maps.ts";
import { publishHalf } from "./halves.ts";
import type { Image } from "./image.ts";
import * as L from "./layout.ts";
import { CODE_BASE64, FUNCTIONS, SYMBOLS } from "./program_bytes.ts";

const MIN_HALF_BYTES = 64 * 1024;
const MIN_RULE_SLOTS = 2048;
/** Each rule has a packet counter and a byte counter. */
const RULE_COUNTERS = 2;
/** The size of `struct bpf_insn`, and where its `src_reg` and `imm` are. */
const INSN = { bytes: 8, registers: 1, srcRegShift: 4, imm: 4 };
/** The size of `struct bpf_func_info`: a function's first instruction, then its BTF type. */
const FUNC_INFO_BYTES = 8;

/**
 * The `src_reg` of a 64-bit load, which says what it loads: a number, a map, or the address of a
 * map's value.
 */
const Source = { number: 0, map: 1, mapValue: 2 } as const;
type Symbols = Record<keyof typeof SYMBOLS, readonly [source: number, value: number]>;
const ZERO = [Source.number, 0] as const;

/** One load of the code. */
export interface Loaded {
  readonly fd: number;
  readonly id: number;
}

export interface ProgramOptions {
  /** Without these, the verifier removes all of the gate's code. */
  readonly gate?: GateMaps;
  /** The program writes frames to this array, and sends none. */
  readonly dryRun?: SharedArray;
}

/**
 * A loaded program. Its maps have fixed sizes, so an image that does not fit needs a new Program.
 */
export class Program {
  readonly fd: number;
  readonly id: number;
  /** With the gate: the code again, for the ingress of a bridge's own device. It runs no rule. */
  readonly routerGuard: Loaded | undefined;
  readonly halfBytes: number;
  readonly ruleSlots: number;
  /** The highest rule slot in any image that was published to this program. */
  highestSlot = 0;
  readonly array: SharedArray;
  readonly #states: PerCpuArray;
  readonly #ruleCounters: PerCpuArray;
  readonly #resources: { close(): void }[] = [];

  /** Loads the program with `image` in force. */
  constructor(name: string, image: Image, { gate, dryRun }: ProgramOptions = {}) {
    this.halfBytes = capacityFor(image.words.byteLength, MIN_HALF_BYTES);
    this.ruleSlots = capacityFor(image.highestSlot + 1, MIN_RULE_SLOTS);
    const imageBytes = L.CONTROL_BYTES + 2 * this.halfBytes + L.IMAGE_SLACK_BYTES;
    try {
      this.array = this.#own(new SharedArray("ovsagent_image", imageBytes));
      this.#states = this.#own(new PerCpuArray("ovsagent_states", L.STATE_BYTES, L.MAX_NESTING));
      this.#ruleCounters = this.#own(
        new PerCpuArray("ovsagent_counts", 8 * RULE_COUNTERS, this.ruleSlots),
      );
      const symbols: Symbols = {
        image: [Source.mapValue, this.array.fd],
        half_mask: [Source.number, this.halfBytes - 1],
        states: [Source.map, this.#states.fd],
        rule_counters: [Source.map, this.#ruleCounters.fd],
        reorders_loads: [Source.number, Number(Deno.build.arch !== "x86_64")],
        is_dry_run: [Source.number, Number(dryRun !== undefined)],
        dry_run: [Source.mapValue, (dryRun ?? this.array).fd],
        has_gate: [Source.number, Number(gate !== undefined)],
        guards_router: ZERO,
        policy: gate ? [Source.mapValue, gate.policyFd] : ZERO,
        usage: gate ? [Source.mapValue, gate.usageFd] : ZERO,
        occupants: gate ? [Source.mapValue, gate.occupants.fd] : ZERO,
        own_addresses: gate ? [Source.map, gate.ownAddresses.fd] : ZERO,
      };
      ({ fd: this.fd, id: this.id } = this.#load(name, symbols));
      this.routerGuard = gate &&
        this.#load(name, { ...symbols, guards_router: [Source.number, 1] });
    } catch (error) {
      this.close();
      throw error;
    }
    this.publish(image);
  }

  fits({ words, highestSlot }: Image): boolean {
    return words.byteLength <= this.halfBytes && highestSlot < this.ruleSlots;
  }

  /** Whether a program made for this image would take far less of the kernel's memory. */
  isOversizedFor({ words }: Image): boolean {
    return 8 * capacityFor(words.byteLength, MIN_HALF_BYTES) <= this.halfBytes;
  }

  /**
   * Puts `image` in force. Every later frame is matched against it, and no frame against a mixture
   * of two images.
   */
  publish(image: Image): void {
    this.highestSlot = Math.max(this.highestSlot, image.highestSlot);
    publishHalf(this.array.words, this.halfBytes, image.words);
  }

  /** Returns a rule's packet and byte counts. */
  ruleCounters(slot: number): number[] {
    return slot < this.ruleSlots ? this.#ruleCounters.sums(slot, RULE_COUNTERS) : [0, 0];
  }

  /** Returns the program's totals, indexed by `Counter`. */
  counters(): number[] {
    const totals = new Array<number>(COUNTER_COUNT).fill(0);
    for (let depth = 0; depth < L.MAX_NESTING; depth++) {
      this.#states.sums(depth, COUNTER_COUNT).forEach((count, at) => totals[at] += count);
    }
    return totals;
  }

  /**
   * Closes our descriptors. Where the program is attached, it keeps running with its last image.
   */
  close(): void {
    for (const resource of this.#resources.splice(0)) resource.close();
  }

  #load(name: string, symbols: Symbols): Loaded {
    const fd = load(name, symbols);
    this.#own({ close: () => close(fd) });
    return { fd, id: programInfo(fd).id };
  }

  #own<T extends { close(): void }>(resource: T): T {
    this.#resources.push(resource);
    return resource;
  }
}

/** Returns a power of two with a quarter to spare, so that the next few rules fit too. */
function capacityFor(size: number, min: number): number {
  return Math.max(min, 2 ** Math.ceil(Math.log2(1.25 * size)));
}

/** Fills in the symbols, as a linker would, and loads the code. Returns the program's descriptor. */
function load(name: string, symbols: Symbols): number {
  const code = Uint8Array.from(atob(CODE_BASE64), (byte) => byte.charCodeAt(0));
  const view = new DataView(code.buffer);
  for (const [symbol, [source, value]] of Object.entries(symbols)) {
    for (const index of SYMBOLS[symbol as keyof Symbols]) {
      const at = index * INSN.bytes;
      code[at + INSN.registers] |= source << INSN.srcRegShift;
      view.setInt32(at + INSN.imm, value, true);
    }
  }
  const btfFd = loadBtf();
  try {
    return loadProgram(name, code, {
      prog_btf_fd: btfFd,
      func_info: Uint32Array.from(FUNCTIONS.flatMap((start) => [start, FUNCTION_TYPE_ID])),
      func_info_rec_size: FUNC_INFO_BYTES,
      func_info_cnt: FUNCTIONS.length,
    });
  } finally {
    close(btfFd);
  }
}
