// Clients of an in-process Server, on streams whose reading the test controls.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { encodeUtf8 } from "../../src/base/text.ts";
import { Framer } from "../../src/base/json/framer.ts";
import { stringifyJson } from "../../src/base/json/json.ts";
import { DEFAULT_LIMITS } from "../../src/server/limits.ts";
import { Server } from "../../src/server/server.ts";
import { newDatabase } from "../support/database.ts";
import { FakeClock } from "../support/fake_clock.ts";

export function serve(limits = {}, { schema, ...options } = {}) {
  const database = newDatabase(schema), clock = new FakeClock();
  const server = new Server({ limits: { ...DEFAULT_LIMITS, ...limits }, clock, ...options });
  server.addDatabase(database);
  return {
    database,
    server,
    clock,
    connect: (options) => new FakeClient(server, options),
    [Symbol.dispose]: () => server.disconnectAll(),
  };
}

export class FakeClient {
  name = "fake";
  unsentBytes = 0;
  paused = false;
  closed = false;
  /** The size of each write. */
  writes = [];
  #reading = true;
  #nextId = 0;
  #framer = new Framer({ messageBytes: Infinity, nesting: Infinity });

  constructor(server, options) {
    this.handler = server.accept(this, options);
  }

  write(bytes) {
    this.writes.push(bytes.length);
    this.#framer.push(bytes.slice());
    if (!this.#reading) this.unsentBytes += bytes.length;
  }

  setPaused(paused) {
    this.paused = paused;
  }

  close() {
    this.closed = true;
  }

  stopReading() {
    this.#reading = false;
  }

  readAgain() {
    this.#reading = true;
    this.unsentBytes = 0;
    this.handler.onDrain();
  }

  sendText(text) {
    this.handler.onData(encodeUtf8(text));
  }

  /** Gives the request's id. */
  send(method, ...params) {
    this.sendText(stringifyJson({ method, params, id: this.#nextId }));
    return this.#nextId++;
  }

  /** The messages since the last call. */
  take() {
    const messages = [];
    for (let message; (message = this.#framer.next()) !== undefined;) messages.push(message);
    return messages;
  }

  /** Expects the reply at once, and nothing else. Gives its result or its error. */
  call(method, ...params) {
    const id = this.send(method, ...params), messages = this.take();
    assert.deepEqual(messages.map((message) => message.id), [id]);
    return messages[0].error ?? messages[0].result;
  }

  transact(...operations) {
    return this.call("transact", "Test", ...operations);
  }
}

/** Returns the text of a request for each list of operations. Their ids count from 0. */
export function requestsFor(transactions) {
  const request = (operations, id) =>
    JSON.stringify({ id, method: "transact", params: ["Open_vSwitch", ...operations] });
  return transactions.map(request).join("");
}

/**
 * Sends each client's transactions to the server at once, and returns their results. `clients`
 * contains a list of transactions for each client, and `remotes` may say who each is.
 */
export async function sendBurst(server, clients, remotes = []) {
  const sent = clients.map((transactions, index) => {
    const client = new FakeClient(server, { remote: remotes[index] });
    client.sendText(requestsFor(transactions));
    return { client, replies: [], count: transactions.length };
  });
  for (const { client, replies, count } of sent) {
    while (replies.push(...client.take()) < count) await setImmediate();
    assert.deepEqual(replies.map(({ id }) => id), [...replies.keys()]);
  }
  for (const { client } of sent) client.handler.onClose();
  return sent.map(({ replies }) => replies.map(({ result }) => result));
}
