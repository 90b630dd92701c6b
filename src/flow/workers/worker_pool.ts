/** Starts the Workers, carries requests to them, and replaces one that dies. @module */
import { UserError } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import type { Notice, Requests, Setup } from "./messages.ts";
import { libc, openBell } from "../ports/linux.ts";
import { WORKER_URL } from "./worker.ts";

export interface PoolOwner {
  readonly logger: Logger;
  /** What the Worker with this index starts from, as of now. */
  setupOf(index: number, bell: number): Omit<Setup, "mailCount">;
  /** A dead Worker may have held locks, so no shared table can be trusted. */
  onDeath(): void;
  onLinksChanged(): void;
}

/** A Worker that dies again and again is restarted ever more slowly. */
const FIRST_RESTART_MS = 10, LAST_RESTART_MS = 10_000;

/** One life of a Worker. */
class Thread {
  /** Resolves once it is set up. */
  readonly ready: Promise<void>;
  isListening = false;
  readonly #worker = new Worker(WORKER_URL, { type: "module", name: "forward" });
  readonly #mailCount = new Int32Array(new SharedArrayBuffer(4));
  readonly #pending = new Map<number, ReturnType<typeof Promise.withResolvers<unknown>>>();
  #death: Error | undefined;

  constructor(
    owner: PoolOwner,
    index: number,
    private readonly bell: number,
    onError: (message: string) => void,
  ) {
    const started = Promise.withResolvers<unknown>();
    this.#pending.set(0, started);
    this.ready = started.promise.then(() => {});
    this.#worker.onmessage = ({ data: notice }: MessageEvent<Notice>) => {
      if (this.#death !== undefined) return;
      if (notice.kind === "failed") onError(notice.message);
      else if (notice.kind === "answer") {
        this.#pending.get(notice.id)?.resolve(notice.answer);
        this.#pending.delete(notice.id);
      } else if (notice.kind === "linksChanged") owner.onLinksChanged();
      else {
        this.isListening = true;
        const setup = { ...owner.setupOf(index, bell), mailCount: this.#mailCount };
        this.ask("setUp", setup).then(started.resolve, started.reject);
      }
    };
    this.#worker.onerror = (event) => {
      event.preventDefault();
      if (this.#death === undefined) onError(event.message);
    };
  }

  ask<Kind extends keyof Requests>(
    kind: Kind,
    argument: Requests[Kind][0],
  ): Promise<Requests[Kind][1]> {
    if (this.#death !== undefined) return Promise.reject(this.#death);
    const id = Atomics.add(this.#mailCount, 0, 1) + 1, pending = Promise.withResolvers<unknown>();
    this.#pending.set(id, pending);
    this.#worker.postMessage({ id, kind, argument });
    libc.eventfd_write(this.bell, 1n);
    return pending.promise as Promise<Requests[Kind][1]>;
  }

  end(reason: string): void {
    this.#death = new UserError(reason);
    this.isListening = false;
    this.#worker.terminate();
    for (const { reject } of this.#pending.values()) reject(this.#death);
    this.#pending.clear();
  }
}

export class WorkerPool {
  restarts = 0;
  readonly #bells: readonly number[];
  readonly #threads: Thread[];
  readonly #timers = new Set<ReturnType<typeof setTimeout>>();
  #turn = 0;
  #isStopping = false;

  constructor(count: number, private readonly owner: PoolOwner) {
    this.#bells = Array.from({ length: count }, openBell);
    this.#threads = this.#bells.map((_, index) => this.#spawn(index, FIRST_RESTART_MS));
  }

  get size(): number {
    return this.#threads.length;
  }

  get running(): number {
    return this.#threads.filter((thread) => thread.isListening).length;
  }

  async started(): Promise<void> {
    await Promise.all(this.#threads.map((thread) => thread.ready));
  }

  /** Asks the Workers in turn. */
  ask<Kind extends "trace" | "replay">(
    kind: Kind,
    argument: Requests[Kind][0],
  ): Promise<Requests[Kind][1]> {
    const running = this.#threads.filter((thread) => thread.isListening);
    if (running.length === 0) throw new UserError("no Worker is running; see the agent's log");
    this.#turn = (this.#turn + 1) % running.length;
    return running[this.#turn].ask(kind, argument);
  }

  /** One that is still starting gets the newest tables with its setup, and so does a successor. */
  attach(tables: Requests["attach"][0]): void {
    for (const thread of this.#threads) {
      if (thread.isListening) thread.ask("attach", tables).catch(() => {});
    }
  }

  /** Makes each Worker wait anew, and so on the sockets that its descriptors now stand for. */
  wake(): void {
    for (const bell of this.#bells) libc.eventfd_write(bell, 1n);
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    for (const timer of this.#timers) clearTimeout(timer);
    await Promise.allSettled(this.#threads.map(async (thread) => {
      // It must have left its loop before the descriptors are closed.
      await thread.ready;
      await thread.ask("stop", undefined);
    }));
    for (const thread of this.#threads) thread.end("the agent is stopping");
    for (const bell of this.#bells) libc.close(bell);
  }

  #spawn(index: number, restartMs: number): Thread {
    const bornMs = performance.now();
    const thread = new Thread(this.owner, index, this.#bells[index], (message) => {
      this.owner.logger.error(`Worker ${index + 1} died and will be replaced: ${message}`);
      thread.end(`a Worker died: ${message}`);
      if (this.#isStopping) return;
      this.owner.onDeath();
      const delayMs = performance.now() - bornMs > LAST_RESTART_MS ? FIRST_RESTART_MS : restartMs;
      const timer = setTimeout(() => {
        this.#timers.delete(timer);
        this.restarts++;
        this.#threads[index] = this.#spawn(index, Math.min(2 * delayMs, LAST_RESTART_MS));
      }, delayMs);
      this.#timers.add(timer);
    });
    thread.ready.catch(() => {}); // Logged above.
    return thread;
  }
}
