/** BPF maps. A failed call throws a SystemError. @module */
import { reasonOf, UserError } from "../../base/errors.ts";
import { errno, libc } from "../../base/libc.ts";
import { ENOENT, SystemError } from "../../base/linux.ts";
import { bpf, close, hasCode, mapIdsOf, nameAt, withProgram } from "./bpf.ts";

const MAP_TYPE_HASH = 1;
const MAP_TYPE_ARRAY = 2;
const MAP_TYPE_PERCPU_ARRAY = 6;
const F_MMAPABLE = 0x400;
const PROT_READ_WRITE = 3;
const MAP_SHARED = 1;
const POSSIBLE_CPUS_FILE = "/sys/devices/system/cpu/possible";
/** The start of `struct bpf_map_info`, and where its name is. */
const MAP_INFO = { bytes: 40, name: 24 };

/** Returns a descriptor for the program's map of that name, if both exist. */
export function openMapOf(programId: number, name: string): number | undefined {
  return withProgram(programId, (programFd) => {
    for (const id of mapIdsOf(programFd)) {
      const [fd] = bpf("MAP_GET_FD_BY_ID", { map_id: id });
      const info = new DataView(new ArrayBuffer(MAP_INFO.bytes));
      bpf("OBJ_GET_INFO_BY_FD", { bpf_fd: fd, info_len: info.byteLength, info });
      if (nameAt(info, MAP_INFO.name) === name) return fd;
      close(fd);
    }
    return undefined;
  });
}

/** Creates an array with one value, which `mapArray` can map. Returns its descriptor. */
export function createArray(name: string, bytes: number): number {
  return bpf("MAP_CREATE", {
    map_type: MAP_TYPE_ARRAY,
    key_size: 4,
    value_size: bytes,
    max_entries: 1,
    map_flags: F_MMAPABLE,
    map_name: name,
  })[0];
}

export function mapArray(fd: number, bytes: number): Int32Array<ArrayBuffer> {
  const pointer = libc.mmap(null, BigInt(bytes), PROT_READ_WRITE, MAP_SHARED, fd, 0n);
  if (BigInt.asIntN(64, BigInt(Deno.UnsafePointer.value(pointer))) === -1n) {
    throw new SystemError("mmap", errno());
  }
  return new Int32Array(Deno.UnsafePointerView.getArrayBuffer(pointer!, bytes));
}

/** `words` must not be accessed afterwards. */
export function unmapArray(words: Int32Array<ArrayBuffer>): void {
  libc.munmap(words, BigInt(words.byteLength));
}

/** A BPF array with one value, which is also mapped into this process's memory. */
export class SharedArray {
  /** The mapped value. It must not be accessed after `close`. */
  readonly words: Int32Array<ArrayBuffer>;

  /** With `fd`, it takes that array over and creates none. */
  constructor(name: string, bytes: number, readonly fd: number = createArray(name, bytes)) {
    try {
      this.words = mapArray(fd, bytes);
    } catch (error) {
      close(fd);
      throw error;
    }
  }

  close(): void {
    unmapArray(this.words);
    close(this.fd);
  }
}

/** A BPF hash map of which only the keys matter. */
export class HashSet {
  readonly fd: number;

  /** With `fd`, it takes that map over and creates none. */
  constructor(name: string, private readonly keyWords: number, capacity: number, fd?: number) {
    this.fd = fd ?? bpf("MAP_CREATE", {
      map_type: MAP_TYPE_HASH,
      key_size: 4 * keyWords,
      value_size: 4,
      max_entries: capacity,
      map_name: name,
    })[0];
  }

  /** Makes it contain exactly `keys`. A key that stays is never absent meanwhile. */
  replace(keys: readonly Int32Array<ArrayBuffer>[]): void {
    const missing = new Map(keys.map((key) => [key.join(), key]));
    const surplus = this.keys().filter((key) => !missing.delete(key.join()));
    for (const key of surplus) bpf("MAP_DELETE_ELEM", { map_fd: this.fd, key });
    const value = new Int32Array(1);
    for (const key of missing.values()) bpf("MAP_UPDATE_ELEM", { map_fd: this.fd, key, value });
  }

  close(): void {
    close(this.fd);
  }

  keys(): Int32Array<ArrayBuffer>[] {
    const keys: Int32Array<ArrayBuffer>[] = [];
    while (true) {
      const next = new Int32Array(this.keyWords);
      try {
        bpf("MAP_GET_NEXT_KEY", { map_fd: this.fd, key: keys.at(-1) ?? 0, next_key: next });
      } catch (error) {
        if (hasCode(error, ENOENT)) return keys;
        throw error;
      }
      keys.push(next);
    }
  }
}

/** A BPF array of which each CPU has its own copy. Its values start with 64-bit counters. */
export class PerCpuArray {
  readonly fd: number;
  readonly #cpus = possibleCpus();
  readonly #key = new Uint32Array(1);
  #copies: BigUint64Array<ArrayBuffer> | undefined;

  /** `valueBytes` is a multiple of 8. */
  constructor(name: string, private readonly valueBytes: number, readonly length: number) {
    [this.fd] = bpf("MAP_CREATE", {
      map_type: MAP_TYPE_PERCPU_ARRAY,
      key_size: 4,
      value_size: valueBytes,
      max_entries: length,
      map_name: name,
    });
  }

  /** Returns the first `count` counters of a value, each summed over the CPUs. */
  sums(index: number, count: number): number[] {
    const stride = this.valueBytes / 8;
    this.#copies ??= new BigUint64Array(this.#cpus * stride);
    this.#key[0] = index;
    bpf("MAP_LOOKUP_ELEM", { map_fd: this.fd, key: this.#key, value: this.#copies });
    const sums = new Array<number>(count).fill(0);
    for (let start = 0; start < this.#copies.length; start += stride) {
      for (let at = 0; at < count; at++) sums[at] += Number(this.#copies[start + at]);
    }
    return sums;
  }

  close(): void {
    close(this.fd);
  }
}

/**
 * A lookup returns a copy for each CPU that could ever be plugged in, not only for those online.
 */
function possibleCpus(): number {
  let ranges: string;
  try {
    ranges = Deno.readTextFileSync(POSSIBLE_CPUS_FILE);
  } catch (cause) {
    throw new UserError(`cannot read ${POSSIBLE_CPUS_FILE}: ${reasonOf(cause)}`, 1, { cause });
  }
  return Number(/(\d+)\s*$/.exec(ranges)![1]) + 1;
}
