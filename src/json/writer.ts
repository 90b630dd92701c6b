/**
 * Writes JSON straight into a reusable byte buffer. Joining strings would make several times a
 * large reply's size in garbage, and then need encoding.
 * @module
 */
import { type Bytes, freeBytes } from "../base/bytes.ts";
import { type Json, stringifyJson } from "./json.ts";

/** The text would pass the limit given to `limitTo`. */
export class OutputLimitError extends Error {}

const QUOTE = 0x22, BACKSLASH = 0x5c;
const FIRST_CAPACITY = 2048, KEPT_CAPACITY = 64 * 1024;
const encoder = new TextEncoder(), decoder = new TextDecoder();

export class JsonWriter {
  /** Bytes written. Lower it to take back what came last. */
  length = 0;
  #bytes: Bytes = new Uint8Array(FIRST_CAPACITY);
  #limit = Infinity;
  /** The capacity or the limit, whichever comes first. */
  #room = FIRST_CAPACITY;

  limitTo(bytes: number): void {
    this.#limit = bytes;
    this.#room = Math.min(this.#bytes.length, bytes);
  }

  /** Empties the writer, lifts its limit, and gives back the memory of a large text. */
  reset(): void {
    this.length = 0;
    if (this.#bytes.length > KEPT_CAPACITY) this.#replace(new Uint8Array(FIRST_CAPACITY));
    this.limitTo(Infinity);
  }

  /** What was written, valid until the next write or reset. */
  view(start = 0): Bytes {
    return this.#bytes.subarray(start, this.length);
  }

  /** Hands over what was written, without a copy, and starts again. */
  take(): Bytes {
    const taken = this.view();
    this.#bytes = new Uint8Array(FIRST_CAPACITY);
    this.reset();
    return taken;
  }

  toString(): string {
    return decoder.decode(this.view());
  }

  /** Punctuation, keywords and numbers. */
  ascii(text: string): void {
    const count = text.length;
    if (this.length + count > this.#room) this.#grow(count);
    const bytes = this.#bytes, at = this.length;
    for (let i = 0; i < count; i++) bytes[at + i] = text.charCodeAt(i);
    this.length = at + count;
  }

  /** A comma, unless an array or object has just been opened. */
  separator(): void {
    const last = this.#bytes[this.length - 1];
    if (last !== 0x5b && last !== 0x7b) this.ascii(",");
  }

  /** Starts an object's member, whose name needs no escaping. */
  member(name: string): void {
    const count = name.length;
    if (this.length + count + 4 > this.#room) this.#grow(count + 4);
    const bytes = this.#bytes;
    let at = this.length;
    if (bytes[at - 1] !== 0x7b) bytes[at++] = 0x2c;
    bytes[at++] = QUOTE;
    for (let i = 0; i < count; i++) bytes[at++] = name.charCodeAt(i);
    bytes[at++] = QUOTE;
    bytes[at++] = 0x3a;
    this.length = at;
  }

  string(text: string): void {
    const count = text.length;
    if (this.length + count + 2 > this.#room) this.#grow(count + 2);
    const bytes = this.#bytes;
    let at = this.length;
    bytes[at++] = QUOTE;
    for (let i = 0; i < count; i++) {
      const unit = text.charCodeAt(i);
      if (unit < 0x20 || unit > 0x7f || unit === QUOTE || unit === BACKSLASH) {
        return this.#utf8(JSON.stringify(text));
      }
      bytes[at++] = unit;
    }
    bytes[at++] = QUOTE;
    this.length = at;
  }

  json(value: Json): void {
    if (typeof value === "string") this.string(value);
    else if (typeof value === "object" && value !== null) this.#utf8(stringifyJson(value));
    else this.ascii(String(value));
  }

  /** Text that is JSON already. */
  append(encoded: Uint8Array): void {
    if (this.length + encoded.length > this.#room) this.#grow(encoded.length);
    this.#bytes.set(encoded, this.length);
    this.length += encoded.length;
  }

  #utf8(text: string): void {
    for (let rest = text;;) {
      const room = this.#bytes.subarray(this.length, this.#room);
      const { read, written } = encoder.encodeInto(rest, room);
      this.length += written;
      if (read === rest.length) return;
      rest = rest.slice(read);
      this.#grow(Math.max(rest.length, room.length - written + 1));
    }
  }

  #grow(count: number): void {
    const needed = this.length + count;
    if (needed > this.#limit) throw new OutputLimitError(`larger than ${this.#limit} bytes`);
    // Pages that are never written cost nothing, so grow in large steps and copy seldom.
    const bytes = new Uint8Array(Math.max(2 * needed, 4 * this.#bytes.length));
    bytes.set(this.view());
    this.#replace(bytes);
  }

  #replace(bytes: Bytes): void {
    freeBytes(this.#bytes);
    this.#bytes = bytes;
    this.limitTo(this.#limit);
  }
}
