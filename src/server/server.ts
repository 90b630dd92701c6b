/** An OVSDB server, apart from its sockets: it serves databases on the streams that it is given. @module */
import { type Clock, systemClock } from "../base/clock.ts";
import { UserError } from "../base/errors.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import type { CommandSet } from "../manager/command.ts";
import type { Author } from "../ovsdb/change_set.ts";
import type { Database } from "../ovsdb/database.ts";
import { Monitors } from "../ovsdb/monitors.ts";
import { ROLE_TABLE } from "../ovsdb/rbac.ts";
import { type MemoryHooks, type ServedDatabase, ServerState } from "./server_state.ts";
import { DEFAULT_LIMITS, type Limits } from "./limits.ts";
import { createServerDatabase, describeDatabase } from "./server_database.ts";
import { Session } from "./session.ts";
import type { Stream } from "../net/stream.ts";

export interface ServerOptions {
  readonly limits?: Limits;
  readonly logger?: Logger;
  /** Times `wait` operations. */
  readonly clock?: Clock;
  /** Tells `psm` that this server keeps `os_persist` rows on flash by itself. */
  readonly persists?: boolean;
  /**
   * Departs from Open vSwitch for safety: a client with a role is confined (ovsdb/confinement.ts),
   * and `ptcp:` with no host binds loopback.
   */
  readonly isStrict?: boolean;
  readonly memory?: MemoryHooks;
  /** What the method `ovsagent` runs. Without them, the server has no such method. */
  readonly commands?: CommandSet;
}

export interface AcceptOptions {
  readonly readOnly?: boolean;
  /** Who the client is, if it came by a remote. */
  readonly remote?: Omit<Author, "kind" | "process" | "isConfined">;
}

export interface ServerCounts {
  readonly sessions: number;
  readonly monitors: number;
  readonly waits: number;
  readonly locks: number;
  readonly bufferedBytes: number;
}

export class Server {
  readonly isStrict: boolean;
  readonly #state: ServerState<Session>;
  readonly #databases = new Map<string, Database>();
  readonly #stopObserving = new Map<string, () => void>();
  readonly #own = createServerDatabase();
  #beforeNextClient: (() => void) | undefined;

  constructor(options: ServerOptions = {}) {
    const { limits = DEFAULT_LIMITS, logger = silentLogger, persists = false } = options;
    this.isStrict = options.isStrict ?? false;
    this.#state = new ServerState(
      limits,
      logger,
      options.clock ?? systemClock,
      persists,
      options.memory,
      options.commands,
    );
    this.#serve(this.#own);
  }

  /** By name, `_Server` included. */
  get databases(): ReadonlyMap<string, Database> {
    return this.#databases;
  }

  /** Also applies `limits.databaseBytes` to it. Clients that are not change-aware are disconnected. */
  addDatabase(database: Database): void {
    const { name } = database;
    if (name.startsWith("_")) throw new UserError(`database name ${name} is reserved`);
    if (this.#databases.has(name)) throw new UserError(`database ${name} is served already`);
    database.maxBytes = this.#state.limits.databaseBytes;
    this.#announce(this.#serve(database));
  }

  removeDatabase(name: string): void {
    if (name.startsWith("_")) throw new UserError(`cannot remove reserved database ${name}`);
    const served = this.#state.find(name);
    this.#stopObserving.get(name)!();
    for (const map of [this.#stopObserving, this.#databases, this.#state.served]) map.delete(name);
    this.#announce(served);
    describeDatabase(this.#own, name);
  }

  accept(stream: Stream, { readOnly = false, remote }: AcceptOptions = {}): Session {
    this.#beforeNextClient?.();
    this.#beforeNextClient = undefined;
    const state = this.#state;
    const process = () => stream.peerProcess?.();
    const isConfined = this.isStrict && remote?.role !== undefined;
    const author: Author = { kind: "client", name: stream.name, process, ...remote, isConfined };
    const session = new Session(stream, state, readOnly, author);
    const refusal = state.join(session);
    if (refusal !== undefined) session.refuse(refusal);
    return session;
  }

  /** Runs `action` now if there is a client, and else just before the next is let in. One can wait. */
  whenThereIsClient(action: () => void): void {
    if (this.#state.sessions.size > 0) action();
    else this.#beforeNextClient = action;
  }

  /** Ends every session at once. */
  disconnectAll(): void {
    for (const session of this.#state.sessions) {
      session.flush();
      session.close();
    }
  }

  counts(): ServerCounts {
    const sessions = [...this.#state.sessions];
    const sum = (count: (session: Session) => number) => sessions.reduce((n, s) => n + count(s), 0);
    return {
      sessions: sessions.length,
      monitors: sum((session) => session.subscriptions.count),
      waits: sum((session) => session.transactions.count),
      locks: this.#state.lockQueues.size,
      bufferedBytes: sum((session) => session.bufferedBytes),
    };
  }

  #serve(database: Database): ServedDatabase {
    const state = this.#state;
    const { name } = database;
    const monitors = new Monitors(state.limits.outputBytes);
    const served: ServedDatabase = { database, monitors, blocked: new Map() };
    const stop = database.observe({
      committed(changeSet) {
        const { changes } = changeSet;
        if (state.confined.size > 0 && changes.some(({ table }) => table.name === ROLE_TABLE)) {
          // This comes first, since the same commit may change rows that are now hidden.
          for (const session of state.confined) {
            session.subscriptions.followPermissions(served);
            session.transactions.retryAll();
          }
        }
        monitors.publish(changeSet);
        if (served.blocked.size === 0) return;
        for (const table of new Set(changes.map((change) => change.table))) {
          for (const retry of served.blocked.get(table.name) ?? []) {
            if (retry.wait?.mayEndWith(changes) ?? true) state.wake(retry);
          }
        }
      },
      converted: () => {
        this.#announce(served);
        describeDatabase(this.#own, name, database);
      },
    });
    // A blocked `wait` must see every state of its tables.
    const stopVeto = database.addBatchVeto(({ changes }) =>
      changes.some(({ table }) => served.blocked.get(table.name)?.size)
    );
    this.#stopObserving.set(name, () => [stop, stopVeto].forEach((stop) => stop()));
    this.#databases.set(name, database);
    state.served.set(name, served);
    describeDatabase(this.#own, name, database);
    return served;
  }

  /** A database came, went or changed its schema. Only by reconnecting do older clients notice. */
  #announce(served: ServedDatabase): void {
    for (const session of this.#state.sessions) {
      if (!session.changeAware) session.closeWhenSent();
      session.subscriptions.cancelAllOn(served);
      session.transactions.cancelAllOn(served);
    }
  }
}
