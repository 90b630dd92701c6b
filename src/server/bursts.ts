/**
 * Commits a burst of persistent transactions with one sync. A session whose next request could be
 * part of a batch stops there, until the other sockets that are ready have been read. The batch
 * then runs in one step, so nothing else can see its changes before they are on flash. A request
 * that the batch does not commit stays with its session, which runs it alone, as any other.
 * @module
 */
import type { Clock } from "../base/clock.ts";
import { isObject, type Json } from "../base/json/json.ts";
import { JsonWriter } from "../base/json/writer.ts";
import type { Database } from "../ovsdb/database.ts";
import { execute, type RequestLimits, type Transactor } from "../ovsdb/execute.ts";
import type { Caller } from "../ovsdb/operations.ts";
import type { Inbox } from "./inbox.ts";
import type { Peer } from "./peer.ts";

export interface BurstClient extends Peer {
  readonly inbox: Inbox;
  /** Undefined if its requests cannot run now. */
  callerInBatch(database: Database): Caller | undefined;
  /** Goes on taking requests: at once, or after the other clients if `isTurnOver`. */
  leaveBatch(isTurnOver: boolean): void;
}

interface Turns {
  readonly limits: RequestLimits;
  readonly clock: Clock;
  readonly isTurnOver: boolean;
  beginTurn(): void;
  endTurn(): void;
}

interface Reply {
  readonly client: BurstClient;
  readonly id: Json;
  readonly result: Uint8Array;
}

/** Each gets this share of a request's limits, so a batch costs no more than one request may. */
const MAX_TRANSACTIONS = 64;
/** No limit counts a manager's check, which can be slow, so a batch takes no more after this long. */
const MAX_GATHER_MS = 100;

export class Bursts {
  readonly #waiting = new Map<Database, BurstClient[]>();

  constructor(private readonly server: Turns) {}

  get isGathering(): boolean {
    return this.#waiting.size > 0;
  }

  join(client: BurstClient, database: Database): void {
    const clients = this.#waiting.get(database);
    if (clients !== undefined) return void clients.push(client);
    this.#waiting.set(database, [client]);
    // The poller lets microtasks run after each round of ready sockets.
    queueMicrotask(() => this.#commit(database));
  }

  #commit(database: Database): void {
    const clients = this.#waiting.get(database)!;
    this.#waiting.delete(database);
    this.server.beginTurn();
    const replies: Reply[] = [];
    if (database.writeBatch((batch) => this.#gather(batch, database, clients, replies))) {
      for (const { client, id, result } of replies) {
        client.inbox.skip();
        const out = client.beginResult(id);
        out.append(result);
        client.sendResult(out);
      }
    }
    this.server.endTurn();
    const { isTurnOver } = this.server;
    for (const client of clients) client.leaveBatch(isTurnOver);
  }

  /** Takes a request from each client in turn. A client drops out at its first one that fails. */
  #gather(
    batch: Transactor & { readonly size: number },
    database: Database,
    clients: readonly BurstClient[],
    replies: Reply[],
  ): void {
    const limits = {
      outputBytes: this.server.limits.outputBytes / MAX_TRANSACTIONS,
      requestSteps: this.server.limits.requestSteps / MAX_TRANSACTIONS,
    };
    const out = new JsonWriter();
    const { clock } = this.server;
    const endMs = clock.now() + MAX_GATHER_MS;
    const add = (client: BurstClient, place: number): boolean => {
      const caller = client.callerInBatch(database);
      const isFull = batch.size === MAX_TRANSACTIONS || batch.size > 0 && clock.now() > endMs;
      if (caller === undefined || isFull) return false;
      const request = asTransaction(client.inbox.peek(place), database);
      if (request === undefined || batch.size > 0 && readsOtherTable(request.operations)) {
        return false;
      }
      out.reset();
      execute(batch, request.operations, caller, limits, out);
      if (batch.size === replies.length) return false;
      replies.push({ client, id: request.id, result: out.view().slice() });
      return true;
    };
    for (let place = 0; clients.length > 0; place++) {
      clients = clients.filter((client) => add(client, place));
    }
  }
}

function asTransaction(message: Json | undefined, { name }: Database) {
  if (!isObject(message)) return undefined;
  const { id = null, method, params } = message;
  if (id === null || method !== "transact" || !Array.isArray(params)) return undefined;
  return params[0] === name ? { id, operations: params.slice(1) } : undefined;
}

/**
 * Whether the operations read a table that they do not write. It may be one in which a manager
 * reports on the earlier transactions, and managers are told of those only after the batch.
 */
function readsOtherTable(operations: readonly Json[]): boolean {
  const [read, written] = [new Set<Json | undefined>(), new Set<Json | undefined>()];
  for (const { op, table } of operations.filter(isObject)) {
    (op === "select" || op === "wait" ? read : written).add(table);
  }
  return [...read].some((table) => !written.has(table));
}
