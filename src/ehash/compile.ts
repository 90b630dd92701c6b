/**
 * Compiles the kernel with one handle's sizes and secrets in it as constants. That makes an
 * operation short enough for the processor to start on the next while it waits for a cache miss.
 * @module
 */
import { FIRST_SHARD, SHARD_BYTES, SHARDS } from "./format.ts";
import { KERNEL_BASE64 } from "./kernel_bytes.ts";
import type { Layout } from "./layout.ts";
import type { AttachOptions } from "./options.ts";

/** The built kernel has this number plus N wherever it uses its Nth constant. */
export const FIRST_PLACEHOLDER = 0x7e570000;

/**
 * The built kernel declares this as the table's least and greatest size. With the real size in both
 * places, V8 knows that the memory never grows, and makes cheaper checks of each address.
 */
export const MOST_PAGES = 32768;

const LARGE_BYTES = 4 << 20;

export function decodeBase64(text: string): Uint8Array<ArrayBuffer> {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

interface Template {
  readonly code: Uint8Array;
  /** Where each placeholder starts, and where the table's two sizes do. */
  readonly places: number[];
  readonly sizesAt: number;
}

let template: Template | undefined;

export function compileKernel(constants: number[], pages: number): WebAssembly.Module {
  template ??= readTemplate();
  const code = template.code.slice();
  for (const at of template.places) writeInteger(code, at, constants[code[at] & 0x7f], 5);
  for (const at of [template.sizesAt, template.sizesAt + 3]) writeInteger(code, at, pages, 3);
  return new WebAssembly.Module(code);
}

/** Returns the values of kernel/constants.ts, in its order, for the table's Nth `handle`. */
export function constantsOf(
  layout: Layout,
  words: Int32Array,
  handle: number,
  { hash, equals }: AttachOptions,
): number[] {
  const secrets = layout.secretsStart / 4;
  return [
    4 * layout.keyWords,
    4 * layout.valueWords,
    layout.nodeBytes,
    layout.bucketBytes,
    layout.buckets - 1,
    layout.poolStart,
    layout.poolNodes,
    layout.secretsStart,
    FIRST_SHARD + handle % SHARDS * SHARD_BYTES,
    ...words.subarray(secrets, secrets + 4),
    handle < SHARDS ? 1 : 0,
    layout.totalBytes > LARGE_BYTES ? 1 : 0,
    hash ? 1 : 0,
    equals ? 1 : 0,
    globalThis.Deno?.build.arch === "x86_64" ? 0 : 1,
  ];
}

function readTemplate(): Template {
  const code = decodeBase64(KERNEL_BASE64);
  // Placeholders differ only in their first byte.
  const places = findInteger(code, FIRST_PLACEHOLDER, 5);
  return { code, places, sizesAt: findInteger(code, MOST_PAGES, 3)[0] };
}

/** Returns each place where `code` has the integer, whatever its first byte is there. */
function findInteger(code: Uint8Array, value: number, length: number): number[] {
  const bytes = new Uint8Array(length);
  writeInteger(bytes, 0, value, length);
  const last = length - 1;
  const places: number[] = [];
  for (let end = code.indexOf(bytes[last]); end >= 0; end = code.indexOf(bytes[last], end + 1)) {
    let index = last;
    while (index > 0 && code[end - last + index] === bytes[index]) index--;
    if (index === 0) places.push(end - last);
  }
  return places;
}

/** Writes WebAssembly's form of an integer, seven bits to a byte, in exactly `length` bytes. */
function writeInteger(code: Uint8Array, at: number, value: number, length: number): void {
  for (let index = 0; index < length; index++) {
    code[at + index] = value >> 7 * index & 0x7f | (index < length - 1 ? 0x80 : 0);
  }
}
