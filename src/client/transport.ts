/**
 * What carries a client's bytes, and the cheapest such thing: a Unix socket of Deno's own.
 * @module
 */
import { systemClock } from "../base/clock.ts";
import { messageOf, reasonOf, UserError } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import { encodeUtf8 } from "../base/text.ts";
import type { Stream, StreamHandler } from "../net/stream.ts";
import { withShortPath } from "../net/unix_path.ts";

/** The server cannot be reached, or went away before it answered. */
export class ConnectionError extends UserError {}

/** A connection that is made, and reads nothing until it is started. `SocketStream` is one too. */
export interface Transport extends Pick<Stream, "name" | "close"> {
  /** Why it ended, unless we closed it. */
  readonly failure?: Error;
  /** Of the peer's certificate. */
  readonly commonName?: string;
  start(acceptor: () => StreamHandler): void;
  write(text: string): void;
}

const READ_BYTES = 64 * 1024;

/** A busy server's backlog is full. A blocking connect, as C clients make, would wait too. */
const FULL_BACKLOG = {
  clock: systemClock,
  intervalMs: 20,
  patienceMs: 30_000,
  isPassing: (error: unknown) => messageOf(error).includes("(os error 11)"),
};

/** Needs Deno. It spares a short-lived tool the loading of node:net. */
export async function openSocket(path: string): Promise<Transport> {
  try {
    const socket = await withShortPath(path, (shortPath) => {
      return retry(FULL_BACKLOG, () => Deno.connect({ transport: "unix", path: shortPath }));
    });
    return new UnixTransport(path, socket);
  } catch (cause) {
    const absent = cause instanceof Deno.errors.NotFound ||
      cause instanceof Deno.errors.ConnectionRefused;
    const reason = `${reasonOf(cause)}${absent ? "; is the server running?" : ""}`;
    throw new ConnectionError(`cannot connect to ${path}: ${reason}`, 1, { cause });
  }
}

class UnixTransport implements Transport {
  failure?: Error;
  #unsent = "";
  #isWriting = false;
  #isClosed = false;

  constructor(readonly name: string, private readonly socket: Deno.Conn) {}

  start(acceptor: () => StreamHandler): void {
    this.#read(acceptor());
  }

  write(text: string): void {
    this.#unsent += text;
    if (!this.#isWriting) this.#flush();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.socket.close();
  }

  async #read(handler: StreamHandler): Promise<void> {
    const chunk = new Uint8Array(READ_BYTES);
    try {
      while (!this.#isClosed) {
        const count = await this.socket.read(chunk);
        if (count === null) handler.onEnd();
        else handler.onData(chunk.subarray(0, count));
      }
    } catch (error) {
      if (!this.#isClosed) this.failure = error as Error;
    }
    this.close();
    handler.onClose();
  }

  async #flush(): Promise<void> {
    this.#isWriting = true;
    try {
      while (this.#unsent !== "") {
        let bytes = encodeUtf8(this.#unsent);
        this.#unsent = "";
        while (bytes.length > 0) bytes = bytes.subarray(await this.socket.write(bytes));
      }
    } catch {
      // The reader reports the loss, once it has read what the server sent before it.
    }
    this.#isWriting = false;
  }
}
