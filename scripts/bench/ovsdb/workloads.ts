/** The work that both servers are given. @module */
import assert from "node:assert/strict";
import type { Json, JsonObject } from "../../../src/json/json.ts";
import {
  DATABASE,
  inserts,
  lease,
  LEASES,
  rowFor,
  transact,
  updates,
  whereLease,
} from "./leases.ts";
import { LoadClient, Requests } from "./load_client.ts";

export interface Round {
  /** The timed part. It fills in each operation's latency, in ms. */
  run(latencies: Float64Array): void;
  /** Checks every reply, and closes the connections. */
  check(): void;
}

export interface Workload {
  readonly name: string;
  readonly target: number;
  /** Leases in the table at the start. */
  readonly rows: number;
  readonly operations: number;
  /** The work uses up its starting state, so the table is filled again for each round. */
  readonly refills?: boolean;
  prepare(socket: string, operations: number, rows: number): Round;
}

type Check = (result: Json, i: number) => void;

export const countIsOne: Check = (result) => assert.deepEqual(result, [{ count: 1 }]);

function selects(count: number, rows: number): [Requests, Check] {
  return [
    new Requests(count, (i) => transact({ op: "select", ...whereLease(rowFor(i, rows)) })),
    (result, i) => {
      const [{ rows: found }] = result as { rows: JsonObject[] }[];
      assert.deepEqual(found.map((row) => row.hostname), [lease(rowFor(i, rows)).hostname]);
    },
  ];
}

export function pipelined(socket: string, requests: Requests, window: number, check: Check): Round {
  const client = new LoadClient(socket, 500 * requests.count);
  return {
    run: (latencies) => client.pipeline(requests, window, latencies),
    check() {
      client.close();
      client.checkReplies(requests.count, check);
    },
  };
}

function timeEach(latencies: Float64Array, operation: (i: number) => void): void {
  for (let i = 0, start = performance.now(); i < latencies.length; start += latencies[i++]) {
    operation(i);
    latencies[i] = performance.now() - start;
  }
}

/** Each request on a connection of its own. */
function connecting(socket: string, requests: Requests, replyBytes: number, check: Check): Round {
  const client = new LoadClient(socket, replyBytes * requests.count);
  client.close();
  return {
    run: (latencies) =>
      timeEach(latencies, (i) => {
        client.connect();
        client.send(requests.range(i, i + 1));
        client.receive();
        client.close();
      }),
    check: () => client.checkReplies(requests.count, check),
  };
}

function monitored(socket: string, operations: number, rows: number): Round {
  const requests = updates(operations, rows), writer = new LoadClient(socket, 100 * operations);
  const watchers = Array.from({ length: 30 }, () => {
    const watcher = new LoadClient(socket, 600 * operations);
    watcher.run(new Requests(1, () => ["monitor", [DATABASE, 1, { [LEASES]: {} }]]));
    return watcher;
  });
  return {
    run: (latencies) =>
      timeEach(latencies, (i) => {
        writer.send(requests.range(i, i + 1));
        writer.receive();
        for (const watcher of watchers) watcher.receive();
      }),
    check() {
      writer.checkReplies(operations, countIsOne);
      for (const watcher of watchers) {
        const seen = [...watcher.takeMessages()].map(({ params }) => {
          const [, tables] = params as [
            number,
            Record<string, Record<string, { new: JsonObject }>>,
          ];
          return Object.values(tables[LEASES]).map((row) => row.new.hostname).join();
        });
        assert.deepEqual(
          seen,
          Array.from({ length: operations }, (_, i) => `device-${rowFor(i, rows)}`),
        );
      }
      for (const client of [writer, ...watchers]) client.close();
    },
  };
}

export const WORKLOADS: Workload[] = [
  {
    name: "one update at a time, 100 rows",
    target: 1.2,
    rows: 100,
    operations: 6000,
    prepare: (socket, count, rows) => pipelined(socket, updates(count, rows), 1, countIsOne),
  },
  {
    name: "one select at a time, 100 rows",
    target: 1.2,
    rows: 100,
    operations: 6000,
    prepare(socket, count, rows) {
      const [requests, check] = selects(count, rows);
      return pipelined(socket, requests, 1, check);
    },
  },
  {
    name: "updates, 32 in flight",
    target: 3,
    rows: 100,
    operations: 10_000,
    prepare: (socket, count, rows) => pipelined(socket, updates(count, rows), 32, countIsOne),
  },
  {
    name: "inserts, 20 in flight, to 10,000 rows",
    target: 2,
    rows: 0,
    operations: 10_000,
    refills: true,
    prepare: (socket, count) =>
      pipelined(socket, inserts(count), 20, (result) => {
        assert.match(JSON.stringify(result), /^\[\{"uuid":\["uuid","[-\da-f]{36}"\]\}\]$/);
      }),
  },
  {
    name: "connect, select, close",
    target: 0.6,
    rows: 100,
    operations: 3000,
    prepare(socket, count, rows) {
      const [requests, check] = selects(count, rows);
      return connecting(socket, requests, 500, check);
    },
  },
  {
    name: "an update seen by 30 monitors",
    target: 1.5,
    rows: 100,
    operations: 600,
    prepare: monitored,
  },
  {
    name: "one update at a time, 10,000 rows",
    target: 15,
    rows: 10_000,
    operations: 1500,
    prepare: (socket, count, rows) => pipelined(socket, updates(count, rows), 1, countIsOne),
  },
  {
    name: "a monitor's snapshot of 10,000 rows",
    target: 4,
    rows: 10_000,
    operations: 4,
    prepare(socket, count, rows) {
      const requests = new Requests(count, () => ["monitor", [DATABASE, 1, { [LEASES]: {} }]]);
      return connecting(socket, requests, 400 * rows, (result) => {
        const table = (result as Record<string, Record<string, { new: JsonObject }>>)[LEASES];
        assert.equal(new Set(Object.values(table).map((row) => row.new.hwaddr)).size, rows);
      });
    },
  },
];
