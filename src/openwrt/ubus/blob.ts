/**
 * libubox's attributes, of which ubus messages are made. Each has a big-endian word (a flag for
 * "named", a 7-bit id, a 24-bit length), its payload, and padding to a multiple of 4.
 * @module
 */
import { encodeUtf8 } from "../../base/text.ts";

/** A decoded integer is a number where that is exact, and otherwise a bigint. */
export type Value =
  | string
  | number
  | bigint
  | boolean
  | null
  | undefined
  | readonly Value[]
  | Table;
export type Table = { readonly [name: string]: Value };

export interface Attribute {
  readonly id: number;
  readonly payload: Uint8Array;
}

const WORD_BYTES = 4;
const NAMED = 0x80;
/** The id of a named attribute is its type. */
export const TYPE = {
  null: 0,
  array: 1,
  table: 2,
  string: 3,
  i64: 4,
  i32: 5,
  i16: 6,
  bool: 7,
  double: 8,
};
/** A name's length in bytes must fit 16 bits, and one UTF-16 unit can take 3 bytes. */
const MAX_NAME_LENGTH = 0xffff / 3;
const REPLACEMENT = "\ufffd";

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function padded(length: number): number {
  return Math.ceil(length / WORD_BYTES) * WORD_BYTES;
}

export function encodeWord(value: number): Uint8Array {
  const bytes = new Uint8Array(WORD_BYTES);
  viewOf(bytes).setUint32(0, value);
  return bytes;
}

export function encodeString(text: string): Uint8Array {
  return encodeUtf8(`${text.replaceAll("\0", REPLACEMENT)}\0`);
}

export function encodeAttribute(id: number, payload: Uint8Array): Uint8Array {
  const length = WORD_BYTES + payload.length;
  const bytes = new Uint8Array(padded(length));
  bytes.set(encodeWord(id << 24 | length));
  bytes.set(payload, WORD_BYTES);
  return bytes;
}

/**
 * Members that are undefined are left out. ubus prints tables as JSON without checking them, so
 * what would make that invalid or cut it short is replaced: NaN and the infinities by null, and an
 * empty key or a NUL by U+FFFD.
 */
export function encodeTable(table: Table): Uint8Array {
  const writer = new TableWriter();
  writer.writeMembers(table);
  return writer.bytes;
}

/** Returns the bytes that `table` takes in a message, to compare with `MAX_REPLY_BYTES`. */
export function encodedSize(table: Table): number {
  return encodeTable(table).length;
}

/**
 * Writes into one buffer. A list of devices has ten thousand values, and an array for each of them
 * would cost the agent many times what the command does. Unwritten bytes are zeros, and so serve as
 * NULs and padding.
 */
class TableWriter {
  #buffer = new Uint8Array(256);
  #view = viewOf(this.#buffer);
  #length = 0;

  get bytes(): Uint8Array {
    return this.#buffer.subarray(0, this.#length);
  }

  writeMembers(table: Table): void {
    for (const name of Object.keys(table)) {
      if (table[name] !== undefined) this.#writeNamed(name || REPLACEMENT, table[name]);
    }
  }

  #writeNamed(name: string, value: Value): void {
    const start = this.#length;
    const nameStart = this.#length += WORD_BYTES + 2;
    this.#writeString(name.slice(0, MAX_NAME_LENGTH));
    this.#view.setUint16(start + WORD_BYTES, this.#length - nameStart - 1);
    this.#length = padded(this.#length);
    const type = this.#writeValue(value);
    this.#view.setUint32(start, (NAMED | type) << 24 | this.#length - start);
    this.#length = padded(this.#length);
  }

  /** Returns the value's type. */
  #writeValue(value: Value): number {
    if (value === null || value === undefined) return TYPE.null;
    if (typeof value === "number" || typeof value === "bigint") return this.#writeNumber(value);
    if (typeof value === "boolean") {
      this.#buffer[this.#length++] = Number(value);
      return TYPE.bool;
    }
    if (typeof value === "string") {
      this.#writeString(value);
      return TYPE.string;
    }
    if (Array.isArray(value)) {
      for (let i = 0; i < value.length; i++) this.#writeNamed("", value[i]);
      return TYPE.array;
    }
    this.writeMembers(value as Table);
    return TYPE.table;
  }

  /** A number takes the first of i32, i64 and double that fits it. A bigint is never an i32. */
  #writeNumber(value: number | bigint): number {
    const number = Number(value);
    if (!Number.isFinite(number)) return TYPE.null;
    const at = this.#length;
    if (value === (number | 0)) {
      this.#view.setInt32(at, number);
      this.#length += 4;
      return TYPE.i32;
    }
    this.#length += 8;
    const isI64 = Number.isInteger(number) && BigInt.asIntN(64, BigInt(value)) === BigInt(value);
    if (isI64) this.#view.setBigInt64(at, BigInt(value));
    else this.#view.setFloat64(at, number);
    return isI64 ? TYPE.i64 : TYPE.double;
  }

  /** Also leaves space for the padding, and for a number or a boolean, after the text. */
  #writeString(text: string): void {
    const needed = this.#length + 3 * text.length + 16;
    if (needed > this.#buffer.length) {
      const larger = new Uint8Array(2 * needed);
      larger.set(this.#buffer);
      this.#buffer = larger;
      this.#view = viewOf(larger);
    }
    // Names and most values are short and ASCII, for which this loop beats a call to the encoder.
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code === 0 || code > 0x7f) {
        const rest = encodeString(text.slice(i));
        this.#buffer.set(rest, this.#length);
        this.#length += rest.length;
        return;
      }
      this.#buffer[this.#length++] = code;
    }
    this.#length++;
  }
}

/** Returns the length of the attribute at `offset`, without its padding. */
export function attributeLength(bytes: Uint8Array, offset: number): number {
  return viewOf(bytes).getUint32(offset) & 0xff_ffff;
}

/** Like every decoder here, it throws a RangeError for bytes that are cut short. */
export function decodeAttributes(bytes: Uint8Array): Attribute[] {
  const attributes: Attribute[] = [];
  let offset = 0;
  while (offset < bytes.length) {
    const length = attributeLength(bytes, offset);
    if (length < WORD_BYTES || offset + length > bytes.length) {
      throw new RangeError("an attribute has a wrong length");
    }
    const payload = bytes.subarray(offset + WORD_BYTES, offset + length);
    attributes.push({ id: bytes[offset] & ~NAMED, payload });
    offset += padded(length);
  }
  return attributes;
}

export function decodeString(payload: Uint8Array): string {
  return decoder.decode(payload.subarray(0, -1));
}

/** If a name appears twice, the last value wins. */
export function decodeTable(bytes: Uint8Array): Table {
  return Object.fromEntries(decodeAttributes(bytes).map(decodeNamed));
}

function decodeNamed({ id, payload }: Attribute): [string, Value] {
  const nameEnd = 2 + viewOf(payload).getUint16(0) + 1;
  const name = decodeString(payload.subarray(2, nameEnd));
  return [name, decodeValue(id, payload.subarray(padded(nameEnd)))];
}

function decodeValue(type: number, payload: Uint8Array): Value {
  switch (type) {
    case TYPE.array:
      return decodeAttributes(payload).map((item) => decodeNamed(item)[1]);
    case TYPE.table:
      return decodeTable(payload);
    case TYPE.string:
      return decodeString(payload);
    case TYPE.i64: {
      const integer = viewOf(payload).getBigInt64(0);
      return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
    }
    case TYPE.i32:
      return viewOf(payload).getInt32(0);
    case TYPE.i16:
      return viewOf(payload).getInt16(0);
    case TYPE.bool:
      return viewOf(payload).getUint8(0) !== 0;
    case TYPE.double:
      return viewOf(payload).getFloat64(0);
    default:
      return null;
  }
}
