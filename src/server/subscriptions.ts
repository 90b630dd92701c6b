/** One session's monitors: `monitor`, `monitor_cond`, `monitor_cond_since`, and changes to them. @module */
import { encodeUtf8 } from "../base/text.ts";
import { type Json, parseJson, stringifyJson } from "../base/json/json.ts";
import { parseUuid } from "../ovsdb/datum_json.ts";
import { OvsdbError, syntaxError } from "../ovsdb/error.ts";
import { outputTooLarge } from "../ovsdb/execute.ts";
import {
  parseMonitorRequests,
  type TableRequest,
  withChangedConditions,
} from "../ovsdb/monitor_request.ts";
import { UpdateWriter } from "../ovsdb/monitor_update.ts";
import type { Monitor, Subscriber } from "../ovsdb/monitors.ts";
import type { Table } from "../ovsdb/table.ts";
import { ZERO_UUID } from "../ovsdb/types.ts";
import { hiddenTables, NO_ROWS, refuseIfAllHidden, withoutRowsOf } from "./hidden_tables.ts";
import type { ServedDatabase, ServerState } from "./server_state.ts";
import { overLimit, type Peer, PlainRpcError } from "./peer.ts";

/** The notification that a monitor's changes come in. */
export type UpdateMethod = "update" | "update2" | "update3";

interface Subscription {
  readonly served: ServedDatabase;
  readonly method: UpdateMethod;
  readonly monitor: Monitor;
  /** The monitored tables that the client may not read. */
  readonly hidden: ReadonlySet<Table>;
}

/**
 * A client's conditions must stay within `limits.requestSteps` when this many rows change at once.
 * The first `PLAIN_FILTER_STEPS` steps of each condition are not counted, so short ones are free.
 */
const BULK_CHANGE_ROWS = 1000;
const PLAIN_FILTER_STEPS = 4;

function bulkStepsOf(requests: readonly TableRequest[]): number {
  let steps = 0;
  for (const { filter } of requests) steps += Math.max(0, filter.stepsPerRow - PLAIN_FILTER_STEPS);
  return BULK_CHANGE_ROWS * steps;
}

export class Subscriptions {
  bufferedBytes = 0;
  /** The sum of `bulkStepsOf` over the monitors. */
  #bulkSteps = 0;
  /** By the monitor's id, as JSON text. */
  readonly #byKey = new Map<string, Subscription>();
  #anyBehind = false;

  constructor(private readonly peer: Peer, private readonly server: ServerState) {}

  get count(): number {
    return this.#byKey.size;
  }

  start(id: Json, params: Json[], method: UpdateMethod): void {
    const { limits } = this.server;
    const served = this.server.find(params[0]);
    if (params.length !== (method === "update3" ? 4 : 3)) {
      throw syntaxError(`expected ${method === "update3" ? 4 : 3} parameters`);
    }
    const key = stringifyJson(params[1]);
    if (this.#byKey.has(key)) throw syntaxError("duplicate monitor ID");
    if (this.count >= limits.monitorsPerClient) {
      throw overLimit(limits, "monitorsPerClient", "monitors");
    }
    const asked = parseMonitorRequests(served.database.tables, params[2], method !== "update");
    if (method === "update3") parseUuid(params[3]);
    const hidden = hiddenTables(this.peer, served.database, asked);
    refuseIfAllHidden(asked, hidden);
    const requests = withoutRowsOf(hidden, asked);
    this.#checkWork(requests);
    const out = this.peer.beginResult(id);
    out.limitTo(limits.outputBytes);
    // Like a standalone ovsdb-server, we keep no history, so the client's last transaction id is
    // never found.
    if (method === "update3") out.ascii(`[false,"${ZERO_UUID}",`);
    const writer = new UpdateWriter(out, method === "update" ? 1 : 2);
    for (const request of requests) writer.initial(request);
    if (!writer.finish()) out.ascii("{}");
    if (method === "update3") out.ascii("]");
    this.#add(key, { served, method, hidden }, requests);
    this.peer.sendResult(out);
  }

  changeConditions(params: Json[]): void {
    if (params.length !== 3) throw syntaxError("expected 3 parameters");
    const oldKey = stringifyJson(params[0]);
    const newKey = stringifyJson(params[1]);
    const old = this.#byKey.get(oldKey);
    if (old === undefined) throw syntaxError("unknown monitor session");
    if (old.method === "update") throw syntaxError('a "monitor" has no conditions to change');
    if (newKey !== oldKey && this.#byKey.has(newKey)) throw syntaxError("duplicate monitor ID");
    const previous = old.monitor.requests;
    const asked = withChangedConditions(old.served.database.tables, previous, params[2]);
    const requests = withoutRowsOf(old.hidden, asked);
    this.#checkWork(requests, old.monitor);
    this.catchUp();
    if (!this.#byKey.has(oldKey)) return; // The catch-up passed a limit and ended the session.
    this.#remove(oldKey);
    this.#add(newKey, old, requests).sendConditionChange(previous);
  }

  cancel(params: Json[]): void {
    if (params.length !== 1) throw new PlainRpcError("invalid parameters");
    const key = stringifyJson(params[0]);
    if (!this.#byKey.has(key)) throw new PlainRpcError("unknown monitor");
    this.#remove(key);
  }

  cancelAllOn(served: ServedDatabase): void {
    const keys = [...this.#byKey].filter(([, other]) => other.served === served).map(([key]) =>
      key
    );
    for (const key of keys) this.#remove(key);
    for (const key of keys) this.peer.notify("monitor_canceled", [parseJson(key)]);
  }

  /**
   * Drops the client if a table that it monitors has become readable or hidden. Its copy of the
   * table would be wrong from now on, and every client loads it again after reconnecting.
   */
  followPermissions(changed: ServedDatabase): void {
    for (const { served, monitor, hidden } of this.#byKey.values()) {
      if (served !== changed) continue;
      const now = hiddenTables(this.peer, served.database, monitor.requests);
      if (now.size === hidden.size && [...now].every((table) => hidden.has(table))) continue;
      const details = "the tables that the client's role may read have changed; connect again";
      return this.peer.drop(new OvsdbError("permission error", details));
    }
  }

  /** Sends the changes that were merged while the client was not reading. */
  catchUp(): void {
    if (!this.#anyBehind) return;
    this.#anyBehind = false;
    for (const { monitor } of this.#byKey.values()) monitor.catchUp();
    this.#recountBytes();
  }

  close(): void {
    if (this.count === 0) return;
    for (const { served, monitor } of this.#byKey.values()) served.monitors.remove(monitor);
    this.#byKey.clear();
    this.bufferedBytes = 0;
    this.#bulkSteps = 0;
  }

  /**
   * Throws if the conditions would take too many steps. They are tested against every row now, and
   * later against each row that any client changes.
   */
  #checkWork(requests: readonly TableRequest[], replaced?: Monitor): void {
    const { limits } = this.server;
    let steps = 0;
    for (const { table, filter } of requests) {
      if (filter !== NO_ROWS) steps += table.rows.size * filter.stepsPerRow;
    }
    steps += this.#bulkSteps + bulkStepsOf(requests) - bulkStepsOf(replaced?.requests ?? []);
    if (steps > limits.requestSteps) {
      throw overLimit(limits, "requestSteps", "steps for this client's monitor conditions");
    }
  }

  #add(
    key: string,
    { served, method, hidden }: Omit<Subscription, "monitor">,
    requests: TableRequest[],
  ): Monitor {
    const { peer, server } = this;
    const lastId = method === "update3" ? `"${ZERO_UUID}",` : "";
    const opening = encodeUtf8(`{"id":null,"method":"${method}","params":[${key},${lastId}`);
    const subscriber: Subscriber = {
      isStalled: () => peer.backlogged,
      send: (updates) => peer.sendUpdate(opening, updates),
      overflowed: () => peer.drop(outputTooLarge(server.limits)),
      bufferedMore: (bytes) => {
        this.#anyBehind = true;
        this.bufferedBytes += bytes;
        peer.account();
      },
    };
    const monitor = served.monitors.add(requests, method === "update" ? 1 : 2, subscriber);
    this.#byKey.set(key, { served, method, monitor, hidden });
    this.#bulkSteps += bulkStepsOf(requests);
    this.#recountBytes();
    return monitor;
  }

  #remove(key: string): void {
    const { served, monitor } = this.#byKey.get(key)!;
    served.monitors.remove(monitor);
    this.#byKey.delete(key);
    this.#bulkSteps -= bulkStepsOf(monitor.requests);
    this.#recountBytes();
  }

  #recountBytes(): void {
    this.bufferedBytes = 0;
    for (const [key, { monitor }] of this.#byKey) {
      this.bufferedBytes += 3 * key.length + monitor.bufferedBytes;
    }
  }
}
