/**
 * The one connection to ubusd, OpenWrt's message bus, that all features share. Objects, listeners
 * and subscriptions are declared once, and are registered again on each new connection.
 *
 * Most machines that are not routers have no ubusd. So this file only watches for the socket, and
 * loads the code that speaks the protocol once the socket exists.
 * @module
 */
import { type Clock, Timer } from "../../base/clock.ts";
import { reasonOf } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import { watchFile } from "../../base/file_watcher.ts";
import type { Logger } from "../../base/logger.ts";
import type { Table } from "./blob.ts";
import { UbusError } from "./error.ts";
import type { UbusListener, UbusMethod } from "./handlers.ts";
import type { Registration, Session } from "./session.ts";

export type { Table, Value } from "./blob.ts";
export type { UbusListener, UbusMethod } from "./handlers.ts";

export const REDIAL_MS = 2000;

/** It first dials when it is first used. Each method that registers something returns its undo. */
export class Bus {
  readonly #registrations = new Set<Registration>();
  readonly #connectionListeners = new Set<(isUp: boolean) => void>();
  readonly #redial: Timer;
  /** Set while there is no socket to dial. */
  #stopWatching: (() => void) | undefined;
  /** Set from the start of a dial until it fails or the connection ends. */
  #connecting: Promise<Session> | undefined;
  #session: Session | undefined;
  #isUp = false;
  #isClosed = false;

  constructor(
    readonly path: string,
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {
    this.#redial = new Timer(clock);
  }

  /**
   * Dials at once if there is no connection. Whatever was registered before the call is in place
   * when it is sent, so no event is missed between reading a state and following it. Several data
   * replies are merged into one table. Rejects with a UbusError.
   */
  async call(path: string, method: string, data: Table = {}): Promise<Table> {
    const replies = await this.callForReplies(path, method, data);
    return Object.fromEntries(replies.flatMap(Object.entries));
  }

  /** Like `call`, for a method that sends several data replies with the same members. */
  async callForReplies(path: string, method: string, data: Table = {}): Promise<Table[]> {
    return await (await this.#connect()).call(path, method, data);
  }

  /** Receives the events with these names. A name may end in `*`. */
  listen(patterns: readonly string[], listener: UbusListener): () => void {
    return this.#register({ kind: "listen", patterns, listener });
  }

  /** Receives the notifications of the object at `path`, whenever its program is running. */
  subscribe(path: string, listener: UbusListener): () => void {
    return this.#register({ kind: "subscribe", path, listener });
  }

  /**
   * Offers an object. If its name is taken, that is logged once and tried again until it is free.
   */
  serve(name: string, methods: Record<string, UbusMethod>): () => void {
    return this.#register({ kind: "serve", name, methods });
  }

  /** Reports each change. Events may have been missed while the connection was down. */
  onConnection(listener: (isUp: boolean) => void): () => void {
    this.#connectionListeners.add(listener);
    this.#keepConnected();
    return () => void this.#connectionListeners.delete(listener);
  }

  /** Calls that are unanswered reject, and so do later ones. No listener is told. */
  close(): void {
    this.#isClosed = true;
    this.#stopWaiting();
    this.#session?.close();
  }

  #register(registration: Registration): () => void {
    this.#registrations.add(registration);
    this.#session?.sync();
    this.#keepConnected();
    return () => {
      if (this.#registrations.delete(registration)) this.#session?.sync();
    };
  }

  #keepConnected(): void {
    if (!this.#redial.isRunning) this.#connect().catch(() => {});
  }

  #connect(): Promise<Session> {
    this.#connecting ??= this.#dial().catch((error) => {
      if (!(error instanceof UbusError)) this.logger.bug("ubus", error);
      this.#disconnected();
      throw error;
    });
    return this.#connecting;
  }

  async #dial(): Promise<Session> {
    this.#redial.cancel();
    if (this.#isClosed) throw new UbusError("the connection to ubusd is closed");
    try {
      Deno.statSync(this.path);
    } catch (error) {
      throw new UbusError(`cannot connect to ubusd at ${this.path}: ${reasonOf(error)}`);
    }
    this.#stopWaiting();
    const { Session } = await import("./session.ts");
    const session = await Session.open(this.path, this.#registrations, this.clock, this.logger);
    this.#session = session;
    if (this.#isClosed) session.close();
    await session.sync();
    if (session.endedBy !== undefined) throw session.endedBy;
    session.ended.then((reason) => {
      if (!this.#isClosed) this.logger.warn(`ubus: ${reason.message}`);
      this.#disconnected();
    });
    this.#report(true);
    return session;
  }

  #disconnected(): void {
    this.#connecting = undefined;
    this.#session = undefined;
    if (this.#isClosed) return;
    this.#stopWatching ??= watchFile(this.path, () => this.#keepConnected());
    // No event says when a socket that refuses us will accept.
    if (exists(this.path)) this.#redial.start(REDIAL_MS, () => this.#keepConnected());
    this.#report(false);
  }

  #stopWaiting(): void {
    this.#redial.cancel();
    this.#stopWatching?.();
    this.#stopWatching = undefined;
  }

  #report(isUp: boolean): void {
    if (isUp === this.#isUp) return;
    this.#isUp = isUp;
    for (const listener of this.#connectionListeners) {
      try {
        listener(isUp);
      } catch (error) {
        this.logger.bug("a listener of the ubus connection", error);
      }
    }
  }
}
