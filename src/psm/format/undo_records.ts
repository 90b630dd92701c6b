/**
 * The records that a checkpoint adds to the store of rows. Their keys start with `~`, and are too
 * short for other programs to mistake them for rows.
 *
 * Release 0.2.0 reads each of them but the header as a key, a NUL and that key's old value. So the
 * kinds that it does not know are a text and a NUL, which it takes for a key that never existed.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import { encodeUtf8 } from "../../base/text.ts";
import type { Layer } from "./baseline.ts";
import type { Records } from "./row_store.ts";

export interface Header {
  readonly checkpointId: string | undefined;
  /** Of the rows as we left them. */
  readonly checksum: bigint;
  /** A row has been deleted, and its password may still be in an undo record. */
  readonly hasDeleted: boolean;
}

/** What a plain store contained when an erase request emptied it. */
export interface ErasedStore {
  readonly name: string;
  readonly checkpointId: string;
  /** The seal that came before the erase. */
  readonly seal: string | undefined;
  /** The values are in base64. */
  readonly records: readonly [key: string, value: string][];
}

export const ABSENT: Uint8Array = new Uint8Array(0);
const PREFIX = "~";
const HEADER_KEY = "~checkpoint";
/** The checkpoint's id, a colon, the checksum, and `!` for `hasDeleted`. */
const HEADER_VALUE = /^(\w+):([\da-f]+)(!?)$/;
const SEAL_KEY = "~proved";
const ERASED_KEY = "~erased";
const KEY_DIGITS = 32;
const OWNER_KEY = /^~[\da-f]{32}$/;
const ALL_KEY = /^~[\da-f]{32}\.all$/;
const CHUNK_BYTES = 4096;
const utf8 = new TextDecoder();

/** Returns a list, so that the records may change while it is read. */
export function undoKeysIn(records: Pick<Records, "forEach">, pattern = /^/): string[] {
  const keys: string[] = [];
  records.forEach((key) => pattern.test(key) && keys.push(key), PREFIX);
  return keys;
}

export class UndoRecords {
  /** A record's value is the key, a NUL, and the old value. */
  readonly owner: Layer;
  /** A record's value is `[KEY, BASE64]` and a NUL. */
  readonly all: Layer;

  constructor(private readonly records: Records) {
    this.owner = this.#layer("", OWNER_KEY, joinAtNul, splitAtNul);
    this.all = this.#layer(
      ".all",
      ALL_KEY,
      (key, old) => textRecord([key, toBase64(old)]),
      (it) => {
        const [key, old] = parseTextRecord<[string, string]>(it);
        return [key, fromBase64(old)];
      },
    );
  }

  get header(): Header | undefined {
    const value = this.records.get(HEADER_KEY);
    if (value === undefined) return undefined;
    const [, checkpointId, digits = "0", mark] = HEADER_VALUE.exec(utf8.decode(value)) ?? [];
    return { checkpointId, checksum: BigInt(`0x${digits}`), hasDeleted: mark === "!" };
  }

  setHeader({ checkpointId, checksum, hasDeleted }: Header): void {
    const text = `${checkpointId}:${checksum.toString(16)}${hasDeleted ? "!" : ""}`;
    this.records.set(HEADER_KEY, encodeUtf8(text));
  }

  /** The last seal whose changes were confirmed. The undo records lead back to it. */
  get provedSeal(): string | undefined {
    const value = this.records.get(SEAL_KEY);
    return value && parseTextRecord(value);
  }

  setProvedSeal(seal: string): void {
    this.records.set(SEAL_KEY, textRecord(seal));
  }

  /** The oldest comes first. */
  get erasedStores(): ErasedStore[] {
    const value = this.records.get(ERASED_KEY);
    return value === undefined ? [] : parseTextRecord(value);
  }

  setErasedStores(stores: readonly ErasedStore[]): void {
    this.records.set(ERASED_KEY, stores.length === 0 ? ABSENT : textRecord(stores));
  }

  /** Leaves the erased stores, since those can go only once they are confirmed or put back. */
  clear(): void {
    for (const key of undoKeysIn(this.records)) if (key !== ERASED_KEY) this.records.delete(key);
  }

  checksumOfRows(): bigint {
    let checksum = 0n;
    this.records.forEach((key, value) => {
      if (!key.startsWith(PREFIX)) checksum ^= checksumOf(key, value);
    });
    return checksum;
  }

  #layer(
    suffix: string,
    pattern: RegExp,
    encode: (key: string, old: Uint8Array) => Uint8Array,
    decode: (record: Uint8Array) => [string, Uint8Array],
  ): Layer {
    const { records } = this;
    const undoKey = (key: string) => undoKeyOf(key) + suffix;
    return {
      get(key) {
        const record = records.get(undoKey(key));
        return record && decode(record)[1];
      },
      set: (key, old) => records.set(undoKey(key), encode(key, old)),
      delete: (key) => records.delete(undoKey(key)),
      *entries() {
        for (const key of undoKeysIn(records, pattern)) yield decode(records.get(key)!);
      },
    };
  }
}

/** A write asks about each key four times in a row. */
let lastKey: { key: string; undoKey: string } | undefined;

function undoKeyOf(key: string): string {
  if (key !== lastKey?.key) {
    lastKey = { key, undoKey: PREFIX + sha256Hex(key).slice(0, KEY_DIGITS) };
  }
  return lastKey.undoKey;
}

/**
 * Records' checksums are combined by XOR, so a write need only look at the keys that it changes.
 */
export function checksumOf(key: string, value: Uint8Array): bigint {
  if (value.length === 0) return 0n;
  return BigInt(`0x${sha256Hex(`${key} ${sha256Hex(value)}`).slice(0, 16)}`);
}

/** Node's Buffer would do this too, but loading it slows the agent's start. */
export function toBase64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    binary += String.fromCharCode(...bytes.subarray(at, at + CHUNK_BYTES));
  }
  return btoa(binary);
}

export function fromBase64(text: string): Uint8Array {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}

function joinAtNul(key: string, old: Uint8Array): Uint8Array {
  const opening = encodeUtf8(`${key}\0`);
  const record = new Uint8Array(opening.length + old.length);
  record.set(opening);
  record.set(old, opening.length);
  return record;
}

function splitAtNul(record: Uint8Array): [string, Uint8Array] {
  const keyEnd = record.indexOf(0);
  const old = keyEnd + 1 < record.length ? record.subarray(keyEnd + 1) : ABSENT;
  return [utf8.decode(record.subarray(0, keyEnd)), old];
}

function textRecord(value: unknown): Uint8Array {
  return encodeUtf8(`${JSON.stringify(value)}\0`);
}

function parseTextRecord<T>(record: Uint8Array): T {
  return JSON.parse(utf8.decode(record.subarray(0, -1)));
}
