/** Routing netlink: requests and dumps. The kernel answers within the call. @module */
import { libc } from "../libc.ts";
import { AF_NETLINK, checked, CLOEXEC, EAGAIN, NONBLOCK, SOCK_RAW, SystemError } from "../linux.ts";
import { encodeUtf8 } from "../text.ts";

export const NLM_F_REPLACE = 0x100;
export const NLM_F_EXCL = 0x200;
export const NLM_F_CREATE = 0x400;
const NETLINK_ROUTE = 0;
const NLM_F_REQUEST = 1;
const NLM_F_ACK = 4;
const NLM_F_DUMP_INTR = 0x10;
const NLM_F_DUMP = 0x300;
const NLMSG_ERROR = 2;
const NLMSG_DONE = 3;
const MESSAGE_HEADER_BYTES = 16;
const ATTRIBUTE_HEADER_BYTES = 4;
const ATTRIBUTE_TYPE_MASK = 0x3fff;
/** The largest datagram that the kernel sends. */
const DATAGRAM_BYTES = 32 * 1024;
const MAX_DUMP_ATTEMPTS = 16;

const datagram = new Uint8Array(DATAGRAM_BYTES);

export function openNetlinkSocket(protocol = NETLINK_ROUTE): number {
  return checked("socket", libc.socket(AF_NETLINK, SOCK_RAW | CLOEXEC | NONBLOCK, protocol));
}

export class Netlink {
  readonly #fd: number;
  #sequence = 0;

  constructor(protocol = NETLINK_ROUTE) {
    this.#fd = openNetlinkSocket(protocol);
  }

  /**
   * `parts` are the message's fixed header, then its attributes. Returns the body of each reply, or
   * throws a SystemError.
   */
  request(type: number, flags: number, ...parts: Uint8Array[]): DataView[] {
    return this.#exchange(type, flags | NLM_F_ACK, parts).bodies;
  }

  /** Returns the body of each reply. A dump that a change interrupted is repeated. */
  dump(type: number, ...parts: Uint8Array[]): DataView[] {
    for (let attempt = 0; attempt < MAX_DUMP_ATTEMPTS; attempt++) {
      const { bodies, wasInterrupted } = this.#exchange(type, NLM_F_DUMP, parts);
      if (!wasInterrupted) return bodies;
    }
    throw new SystemError("netlink", EAGAIN);
  }

  /**
   * Like `dump`, for a table that strangers can fill. It keeps nothing: a body is valid only while
   * `visit` has it. Returns false if it stopped after `limit` bodies, and the socket is then fit only
   * to be closed.
   */
  visit(
    type: number,
    parts: Uint8Array[],
    limit: number,
    visit: (body: DataView) => void,
  ): boolean {
    let count = 0;
    return this.#converse(type, NLM_F_DUMP, parts, (body) => (visit(body), ++count < limit)) !==
      "stopped";
  }

  close(): void {
    libc.close(this.#fd);
  }

  #exchange(type: number, flags: number, parts: Uint8Array[]) {
    const bodies: DataView[] = [];
    const keep = ({ byteOffset: at, byteLength }: DataView) =>
      bodies.push(new DataView(datagram.buffer.slice(at, at + byteLength))) > 0;
    return { bodies, wasInterrupted: this.#converse(type, flags, parts, keep) === "interrupted" };
  }

  /** Sends a request, and passes each reply to `take` for as long as that returns true. */
  #converse(
    type: number,
    flags: number,
    parts: Uint8Array[],
    take: (body: DataView) => boolean,
  ): "done" | "interrupted" | "stopped" {
    const body = concatenate(parts);
    const length = MESSAGE_HEADER_BYTES + body.length;
    const sequence = ++this.#sequence;
    const header = words(length, (flags | NLM_F_REQUEST) << 16 | type, sequence, 0);
    checked("netlink", libc.send(this.#fd, concatenate([header, body]), length, 0));
    const view = new DataView(datagram.buffer);
    let wasInterrupted = false;
    while (true) {
      const received = checked("netlink", libc.recv(this.#fd, datagram, DATAGRAM_BYTES, 0));
      for (let at = 0; at < received; at += aligned(view.getUint32(at, true))) {
        if (view.getUint32(at + 8, true) !== sequence) continue;
        wasInterrupted ||= (view.getUint16(at + 6, true) & NLM_F_DUMP_INTR) !== 0;
        const bodyBytes = view.getUint32(at, true) - MESSAGE_HEADER_BYTES;
        const body = new DataView(datagram.buffer, at + MESSAGE_HEADER_BYTES, bodyBytes);
        const replyType = view.getUint16(at + 4, true);
        if (replyType === NLMSG_ERROR || replyType === NLMSG_DONE) {
          const status = body.getInt32(0, true);
          if (status < 0) throw new SystemError("netlink", -status);
          return wasInterrupted ? "interrupted" : "done";
        }
        if (!take(body)) return "stopped";
      }
    }
  }
}

/** Calls `action` with a new socket, and closes the socket afterwards. */
export function withNetlink<T>(action: (netlink: Netlink) => T, protocol = NETLINK_ROUTE): T {
  const netlink = new Netlink(protocol);
  try {
    return action(netlink);
  } finally {
    netlink.close();
  }
}

/** The attributes that follow a message's fixed header, or that are nested in another attribute. */
export class Attributes {
  constructor(private readonly whole: DataView | undefined, private readonly headerBytes = 0) {}

  /** A message has few attributes, and a reader wants fewer, so a search is cheaper than an index. */
  view(type: number): DataView | undefined {
    const { whole } = this;
    const end = (whole?.byteLength ?? 0) - ATTRIBUTE_HEADER_BYTES;
    for (let at = this.headerBytes; whole && at <= end; at += aligned(whole.getUint16(at, true))) {
      if ((whole.getUint16(at + 2, true) & ATTRIBUTE_TYPE_MASK) !== type) continue;
      const length = whole.getUint16(at, true) - ATTRIBUTE_HEADER_BYTES;
      return new DataView(whole.buffer, whole.byteOffset + at + ATTRIBUTE_HEADER_BYTES, length);
    }
    return undefined;
  }

  bytes(type: number): Uint8Array | undefined {
    const view = this.view(type);
    return view && new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  }

  u32(type: number): number | undefined {
    return this.view(type)?.getUint32(0, true);
  }

  text(type: number): string | undefined {
    const view = this.view(type);
    return view && new TextDecoder().decode(view).split("\0")[0];
  }

  nested(type: number): Attributes {
    return new Attributes(this.view(type));
  }
}

/** Encodes an attribute that contains text, a 32-bit number, bytes or other attributes. */
export function attribute(
  type: number,
  value: string | number | Uint8Array | Uint8Array[],
): Uint8Array {
  let bytes: Uint8Array;
  if (typeof value === "string") bytes = encodeUtf8(`${value}\0`);
  else if (typeof value === "number") bytes = words(value);
  else bytes = Array.isArray(value) ? concatenate(value) : value;
  return concatenate([words(type << 16 | ATTRIBUTE_HEADER_BYTES + bytes.length), bytes]);
}

export function words(...values: number[]): Uint8Array {
  return new Uint8Array(Int32Array.from(values).buffer);
}

function concatenate(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + aligned(part.length), 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += aligned(part.length);
  }
  return whole;
}

function aligned(bytes: number): number {
  return bytes + 3 & ~3;
}
