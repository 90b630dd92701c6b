/** A table's sizes, and the header that records them. format.ts describes the rest. @module */
import { FIRST_BUCKET, HEAD, KEY, MAX_FIELD_BYTES } from "./format.ts";
import { expandSeed } from "./seed.ts";

/** The fixed sizes of a table. */
export interface Geometry {
  readonly keyWords: number;
  readonly valueWords: number;
  /** A power of two. */
  readonly buckets: number;
  readonly poolNodes: number;
}

/** Sizes and addresses, in bytes. */
export interface Layout extends Geometry {
  readonly nodeBytes: number;
  readonly bucketBytes: number;
  readonly poolStart: number;
  readonly secretsStart: number;
  readonly totalBytes: number;
}

/** The header's fields, by word index. */
export const HEADER = {
  ready: 0,
  keyWords: 1,
  valueWords: 2,
  buckets: 3,
  poolNodes: 4,
  seed: 5,
  /** The hash of a fixed key, which lets `attach` detect a different hash function. */
  hashCheck: 6,
  customEquals: 7,
  /** How many handles have been made, which picks the shard of the next. */
  handles: 8,
} as const;

/** The ready flag's value: "EHS" and the version of this layout. */
export const READY = 0x45485304;

/** WebAssembly's unit of memory. */
export const PAGE_BYTES = 65536;
const MAX_FIELD_WORDS = MAX_FIELD_BYTES / 4;
/** 2 GiB, so that no byte address is negative as a 32-bit integer. */
const MAX_TOTAL_WORDS = 2 ** 29;

export function checkInteger(name: string, value: number, least: number, most: number): void {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  throw new RangeError(`EHASH ${name} must be an integer from ${least} to ${most}, not ${value}`);
}

/** Checks the sizes and rounds `buckets` up to a power of two. */
export function planLayout({ keyWords, valueWords, buckets: wanted, poolNodes }: Geometry): Layout {
  checkInteger("keyWords", keyWords, 1, MAX_FIELD_WORDS);
  checkInteger("valueWords", valueWords, 0, MAX_FIELD_WORDS);
  checkInteger("buckets", wanted, 1, MAX_TOTAL_WORDS);
  checkInteger("poolNodes", poolNodes, 0, MAX_TOTAL_WORDS);
  const bucketBits = 32 - Math.clz32(wanted - 1);
  const buckets = 1 << bucketBits;
  const entryBytes = 4 * (keyWords + valueWords);
  const nodeBytes = padded(KEY + entryBytes);
  const bucketBytes = padded(HEAD + KEY + entryBytes);
  const poolStart = FIRST_BUCKET + buckets * bucketBytes;
  const secretsStart = poolStart + poolNodes * nodeBytes;
  // The kernel reads the secrets of at least four words, and in pairs.
  const totalBytes = secretsStart + 4 * (keyWords + 3);
  if (totalBytes > 4 * MAX_TOTAL_WORDS) {
    throw new RangeError(
      `EHASH of ${buckets} buckets and ${poolNodes} pool nodes needs ${totalBytes} bytes; ` +
        `the limit is ${4 * MAX_TOTAL_WORDS}`,
    );
  }
  const geometry = { keyWords, valueWords, buckets, poolNodes };
  return { ...geometry, nodeBytes, bucketBytes, poolStart, secretsStart, totalBytes };
}

/**
 * Rounds a size up to a whole, half or quarter cache line, unless that adds over a quarter. A node
 * that crosses into the next line costs a second cache miss.
 */
function padded(bytes: number): number {
  return [16, 32, 64].find((size) => size >= bytes && size <= 1.25 * bytes) ?? bytes;
}

/** Allocates an empty table that is not yet ready. Pages that are never touched cost nothing. */
export function allocate(layout: Layout, seed: number): WebAssembly.Memory {
  const pages = Math.ceil(layout.totalBytes / PAGE_BYTES);
  const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const words = new Int32Array(memory.buffer);
  words[HEADER.keyWords] = layout.keyWords;
  words[HEADER.valueWords] = layout.valueWords;
  words[HEADER.buckets] = layout.buckets;
  words[HEADER.poolNodes] = layout.poolNodes;
  words[HEADER.seed] = seed;
  const secretWords = (layout.totalBytes - layout.secretsStart) / 4;
  words.set(expandSeed(words[HEADER.seed], secretWords), layout.secretsStart / 4);
  return memory;
}

/** Reads a table's layout from its header. Throws unless its creator has marked it as ready. */
export function readLayout(memory: WebAssembly.Memory): Layout {
  if (!(memory instanceof WebAssembly.Memory && memory.buffer instanceof SharedArrayBuffer)) {
    throw new TypeError("EHASH attaches to a shared WebAssembly.Memory: pass the table's `memory`");
  }
  const words = new Int32Array(memory.buffer);
  if (words.length === 0 || Atomics.load(words, HEADER.ready) !== READY) {
    throw new TypeError("the memory contains no ready EHASH table of this version");
  }
  const layout = planLayout({
    keyWords: words[HEADER.keyWords],
    valueWords: words[HEADER.valueWords],
    buckets: words[HEADER.buckets],
    poolNodes: words[HEADER.poolNodes],
  });
  if (layout.totalBytes > words.byteLength) {
    throw new TypeError(
      `the EHASH header describes ${layout.totalBytes} bytes, ` +
        `but the memory has ${words.byteLength}`,
    );
  }
  return layout;
}
