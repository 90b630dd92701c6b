/** The calling side of JSON-RPC 1.0 on a Unix socket. @module */
import { messageOf, reasonOf, UserError } from "../base/errors.ts";
import { encodeUtf8 } from "../base/text.ts";
import { Framer } from "../json/framer.ts";
import { isObject, type Json, type JsonObject, stringifyJson } from "../json/json.ts";

/** The server cannot be reached, or went away before it answered. */
export class ConnectionError extends UserError {}

/** The server refused a request. */
export class RpcError extends UserError {
  /** What to branch on, such as `unknown database`. */
  readonly tag: string;
  readonly details?: string;

  constructor(error: Json) {
    const { error: tag, details } = isObject(error) ? error : { error, details: undefined };
    const text = typeof tag === "string" ? tag : stringifyJson(error);
    super(typeof details === "string" ? `${text}: ${details}` : text);
    this.tag = text;
    this.details = typeof details === "string" ? details : undefined;
  }
}

interface PendingCall {
  resolve(result: Json): void;
  reject(error: Error): void;
}

const READ_BYTES = 64 * 1024;
const REPLY_LIMITS = { messageBytes: 256 * 1024 * 1024, nesting: 1000 };
const CONNECT_RETRY_MS = 20;
const CONNECT_RETRIES = 1500;

export async function openSocket(path: string, retries = CONNECT_RETRIES): Promise<Deno.Conn> {
  try {
    return await Deno.connect({ transport: "unix", path });
  } catch (cause) {
    // A busy server's backlog is full. A blocking connect, as C clients make, would wait too.
    if (retries > 0 && messageOf(cause).includes("(os error 11)")) {
      await new Promise((resolve) => setTimeout(resolve, CONNECT_RETRY_MS));
      return openSocket(path, retries - 1);
    }
    const absent = cause instanceof Deno.errors.NotFound ||
      cause instanceof Deno.errors.ConnectionRefused;
    const reason = `${reasonOf(cause)}${absent ? "; is the server running?" : ""}`;
    throw new ConnectionError(`cannot connect to ${path}: ${reason}`, 1, { cause });
  }
}

export class Connection {
  /** Resolves, and never rejects, when the connection ends: to the cause, unless `close` ended it. */
  readonly closed: Promise<Error | undefined>;
  readonly #pending = new Map<Json | undefined, PendingCall>();
  readonly #listeners = new Set<(method: string, params: Json[]) => void>();
  #nextId = 0;
  #writes: Promise<void> = Promise.resolve();
  #ended?: Error;

  constructor(private readonly socket: Deno.Conn, readonly path: string) {
    this.closed = this.#read().catch((error: Error) => {
      if (this.#ended !== undefined) return undefined;
      this.#end(error);
      return error;
    });
  }

  /** Resolves to the reply's result. Rejects with an RpcError or a ConnectionError. */
  call(method: string, params: Json[]): Promise<Json> {
    return new Promise((resolve, reject) => this.request(method, params, { resolve, reject }));
  }

  /** Sends a message that gets no reply, such as `cancel`. */
  notify(method: string, params: Json[]): void {
    this.#send({ method, params, id: null });
  }

  /** Returns a function that stops listening. A listener that throws ends the connection. */
  onNotification(listener: (method: string, params: Json[]) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Calls that are still unanswered reject. */
  close(): void {
    this.#end(new ConnectionError(`the connection to ${this.path} was closed`));
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Like `call`, but tells `call` before any later message is handled. */
  protected request(method: string, params: Json[], call: PendingCall): void {
    if (this.#ended !== undefined) return call.reject(this.#ended);
    const id = this.#nextId++;
    this.#pending.set(id, call);
    this.#send({ method, params, id });
  }

  #send(message: JsonObject): void {
    const bytes = encodeUtf8(stringifyJson(message));
    this.#writes = this.#writes.then(async () => {
      for (let done = 0; done < bytes.length;) {
        done += await this.socket.write(bytes.subarray(done));
      }
    }).catch(() => {}); // The reader reports the loss, after any last words of the server.
  }

  async #read(): Promise<never> {
    const framer = new Framer(REPLY_LIMITS), chunk = new Uint8Array(READ_BYTES);
    const lost = (cause: unknown) =>
      new ConnectionError(`lost the connection to ${this.path}: ${reasonOf(cause)}`, 1, { cause });
    const nextMessage = async () => {
      for (;;) {
        const message = framer.next();
        if (message !== undefined) return message;
        const count = await this.socket.read(chunk);
        if (count === null) throw new Error("the server closed it");
        framer.push(chunk.subarray(0, count));
      }
    };
    for (;;) {
      const message = await nextMessage().catch((cause) => Promise.reject(lost(cause)));
      if (this.#ended !== undefined) throw this.#ended;
      if (!isObject(message)) throw lost("the server does not speak JSON-RPC");
      this.#receive(message);
    }
  }

  #receive({ method, params, id, result, error }: JsonObject): void {
    if (method === "echo" && id !== null) return this.#send({ result: params, error: null, id });
    if (typeof method === "string") {
      for (const listener of this.#listeners) listener(method, Array.isArray(params) ? params : []);
      return;
    }
    const failed = error !== undefined && error !== null;
    const call = this.#pending.get(id);
    if (call === undefined) {
      // An error without an id is about the connection, such as a message past a limit.
      if (failed) throw new RpcError(error);
      return;
    }
    if (failed) call.reject(new RpcError(error));
    else call.resolve(result ?? null);
    this.#pending.delete(id);
  }

  #end(reason: Error): void {
    if (this.#ended !== undefined) return;
    this.#ended = reason;
    this.socket.close();
    for (const call of this.#pending.values()) call.reject(reason);
    this.#pending.clear();
  }
}
