/** What the sessions of one server share: databases, locks, the memory budget, and work to finish. @module */
import { type Clock, leanClock, Stopwatch } from "../base/clock.ts";
import type { Logger } from "../base/logger.ts";
import type { Json } from "../base/json/json.ts";
import type { CommandSet } from "../manager/command.ts";
import type { Blocked } from "../ovsdb/blocked.ts";
import { overShare, shareOf } from "../ovsdb/confinement.ts";
import type { Database } from "../ovsdb/database.ts";
import { OvsdbError, quoted, syntaxError } from "../ovsdb/error.ts";
import type { Monitors } from "../ovsdb/monitors.ts";
import { didYouMean } from "../base/text.ts";
import { Bursts } from "./bursts.ts";
import type { Limits } from "./limits.ts";
import type { LockQueues } from "./locks.ts";
import { overLimit, type Peer } from "./peer.ts";

/** Work that is done between requests, such as trying a transaction again. */
export interface Retry {
  run(): void;
}

export interface BlockedTransaction extends Retry {
  /** The `wait` that blocked its last attempt. Undefined if something else did. */
  readonly wait: Blocked | undefined;
}

export interface ServedDatabase {
  readonly database: Database;
  readonly monitors: Monitors;
  /** The blocked transactions, by the names of the tables that they use. */
  readonly blocked: Map<string, Set<BlockedTransaction>>;
}

/** How the server tells the memory trimmer what it is doing. */
export interface MemoryHooks {
  /** Called after each turn of work. */
  readonly noteActivity: () => void;
  /** Called when much memory is about to be needed, or has just become garbage. */
  readonly makeRoom: () => void;
}

/** How long one client, or the retries together, may run before others get their turn. */
const TURN_MS = 4;
/** A turn this long had a request that went through many rows, and left their garbage. */
const HEAVY_TURN_MS = 10 * TURN_MS;
/** Many light requests that together keep this much have left as much garbage as a heavy one. */
const ROOM_STEP_BYTES = 4 * 1024 * 1024;

export class ServerState<Session extends Peer = Peer> {
  readonly id = crypto.randomUUID();
  readonly served = new Map<string, ServedDatabase>();
  readonly sessions = new Set<Session>();
  /** Those of `sessions` whose role confines them. */
  readonly confined = new Set<Session>();
  readonly lockQueues: LockQueues = new Map();
  readonly bursts: Bursts = new Bursts(this);
  #toFlush: Peer[] = [];
  readonly #woken = new Set<Retry>();
  #totalBytes = 0;
  #inTurn = false;
  readonly #turn = new Stopwatch();
  #isTurnPlanned = false;

  constructor(
    readonly limits: Limits,
    readonly logger: Logger,
    readonly clock: Clock,
    /** Whether the server itself keeps `os_persist` rows on flash. */
    readonly persists: boolean,
    readonly memory?: MemoryHooks,
    readonly commands?: CommandSet,
  ) {}

  find(name: Json | undefined): ServedDatabase {
    if (typeof name !== "string") {
      throw syntaxError("the first parameter must be a database's name");
    }
    const served = this.served.get(name);
    if (served !== undefined) return served;
    const details = `no database named ${quoted(name)}${didYouMean(name, this.served.keys())}`;
    throw new OvsdbError("unknown database", details);
  }

  planFlush(session: Peer): void {
    if (session.flushPlanned) return;
    session.flushPlanned = true;
    this.#toFlush.push(session);
    this.#planTurn();
  }

  wake(retry: Retry): void {
    this.#woken.add(retry);
    this.#planTurn();
  }

  forget(retry: Retry): void {
    this.#woken.delete(retry);
  }

  beginTurn(): void {
    this.#inTurn = true;
    this.#turn.restart();
  }

  get isTurnOver(): boolean {
    return this.#turn.elapsedMs > TURN_MS;
  }

  /** Runs after each request, so that a `wait` sees every state of the database. */
  runWoken(): void {
    if (this.#woken.size === 0) return;
    for (const retry of this.#woken) {
      this.#woken.delete(retry);
      retry.run();
      if (this.isTurnOver) return;
    }
  }

  endTurn(): void {
    // Flushing can drop a session, which can pass on its locks, which lengthens the list.
    for (const session of this.#toFlush) {
      session.flushPlanned = false;
      session.flush();
    }
    this.#toFlush = [];
    this.#inTurn = false;
    this.memory?.noteActivity();
    if (this.#turn.elapsedMs > HEAVY_TURN_MS) this.memory?.makeRoom();
    if (this.#woken.size > 0 && !this.#isTurnPlanned) {
      this.#isTurnPlanned = true;
      leanClock.after(0, this.#takeOwnTurn);
    }
  }

  /** Counts the memory that `session` uses now. Past the budget, clients are dropped. */
  account(session: Peer): void {
    const stepsBefore = Math.floor(this.#totalBytes / ROOM_STEP_BYTES);
    this.#recount(session);
    if (this.#totalBytes >= (stepsBefore + 1) * ROOM_STEP_BYTES) this.memory?.makeRoom();
    while (this.#totalBytes > this.limits.bufferBytes) {
      for (const other of this.sessions) this.#recount(other);
      const excess = this.#totalBytes - this.limits.bufferBytes;
      if (excess <= 0) return;
      // A role could hold most of the budget in many small sessions. So confined clients go first,
      // unless the others are over the budget by themselves.
      const confined = [...this.confined];
      const confinedBytes = confined.reduce((sum, { countedBytes }) => sum + countedBytes, 0);
      const candidates: Peer[] = confinedBytes >= excess ? confined : [session, ...this.sessions];
      const largest = candidates.reduce((a, b) => b.countedBytes > a.countedBytes ? b : a);
      largest.drop(
        overLimit(this.limits, "bufferBytes", "bytes held for all clients, most for this"),
      );
      this.memory?.makeRoom();
    }
  }

  /** Adds a session, or returns why there is no capacity for it. */
  join(session: Session): OvsdbError | undefined {
    const { limits } = this;
    const { author } = session;
    if (this.sessions.size >= limits.connections) {
      return overLimit(limits, "connections", "connections");
    }
    if (author.isConfined) {
      if (this.confined.size >= shareOf(author, limits.connections)) {
        return overShare(`the ${limits.connections} connections (limits.connections)`);
      }
      this.confined.add(session);
    }
    this.sessions.add(session);
    return undefined;
  }

  leave(session: Session): void {
    this.confined.delete(session);
    this.sessions.delete(session);
    this.#recount(session);
  }

  #recount(session: Peer): void {
    const bytes = session.bufferedBytes;
    this.#totalBytes += bytes - session.countedBytes;
    session.countedBytes = bytes;
  }

  /** Work that arises outside a client's turn, from a timer or our own commit, gets a turn of its own. */
  #planTurn(): void {
    if (this.#inTurn || this.#isTurnPlanned) return;
    this.#isTurnPlanned = true;
    queueMicrotask(this.#takeOwnTurn);
  }

  readonly #takeOwnTurn = (): void => {
    this.#isTurnPlanned = false;
    this.beginTurn();
    this.runWoken();
    this.endTurn();
  };
}
