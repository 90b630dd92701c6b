/** `psm` as a daemon: follows one server after another on the same socket. @module */
import { messageOf, UserError } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import { ConnectionError, type OvsdbClient } from "../../client/client.ts";
import { contact } from "./connect.ts";
import {
  ANSWER,
  ANSWER_TABLE,
  answerRequest,
  newRequest,
  REQUEST_TABLE,
  whereEqual,
} from "../erase_requests.ts";
import type { ClientPersister } from "./client_persister.ts";

export interface DaemonOptions {
  readonly socket: string;
  readonly stateDir: string;
  readonly logger: Logger;
  /** Resolves when the daemon is to end. */
  readonly stopped: Promise<void>;
  attach(client: OvsdbClient): Promise<ClientPersister>;
}

const RECONNECT_MS = { first: 50, last: 1000 };
const DRAIN_MS = 2000;

/** Resolves after a stop, with all that it has heard of on flash. Rejects if flash refuses that. */
export async function runDaemon(options: DaemonOptions): Promise<void> {
  const { socket, logger } = options;
  let isStopped = false;
  let lastTrouble = "";
  let pauseMs = RECONNECT_MS.first;
  let interrupt = () => {};
  options.stopped.then(() => {
    isStopped = true;
    interrupt();
  });
  while (!isStopped) {
    try {
      const { client, persistsItself } = await contact(socket, 0);
      interrupt = () => void drainAndClose(client);
      if (isStopped) interrupt();
      const ended = persistsItself ? standBy(client, logger) : follow(client, options);
      const cause = await ended.finally(() => client.close());
      if (cause !== undefined) logger.warn(cause.message);
      lastTrouble = "";
      pauseMs = RECONNECT_MS.first;
    } catch (error) {
      if (isStopped && error instanceof ConnectionError) return;
      if (isStopped || !(error instanceof UserError)) throw error;
      if (messageOf(error) !== lastTrouble) logger.warn(`${messageOf(error)} (trying again)`);
      lastTrouble = messageOf(error);
      pauseMs = Math.min(2 * pauseMs, RECONNECT_MS.last);
    }
    if (isStopped) return;
    await new Promise<void>((resolve) => {
      setTimeout(resolve, pauseMs);
      interrupt = resolve;
    });
  }
}

/** Updates come before a reply, so one last call brings in every change that was acknowledged. */
async function drainAndClose(client: OvsdbClient): Promise<void> {
  const timer = setTimeout(() => client.close(), DRAIN_MS);
  await client.call("echo", []).catch(() => {});
  clearTimeout(timer);
  client.close();
}

function standBy(client: OvsdbClient, logger: Logger): Promise<Error | undefined> {
  logger.info(`the server at ${client.path} stores its rows itself; standing by`);
  return client.closed;
}

async function follow(client: OvsdbClient, options: DaemonOptions): Promise<Error | undefined> {
  const persister = await options.attach(client);
  try {
    await persister.restore({ follow: true });
    await watchRequests(client, persister, options);
    options.logger.info(`storing the persistent rows of the server at ${client.path}`);
    return await client.closed;
  } finally {
    await persister.finish();
  }
}

async function watchRequests(
  client: OvsdbClient,
  persister: ClientPersister,
  { stateDir, logger }: DaemonOptions,
): Promise<void> {
  const { name, tables } = persister.schema;
  if (!tables.has(REQUEST_TABLE) || !tables.has(ANSWER_TABLE)) return;
  const select = { op: "select", table: ANSWER_TABLE, where: whereEqual(ANSWER) };
  const [{ rows: answers }] = await client.transact(name, [select]);
  await client.monitor(name, { [REQUEST_TABLE]: {} }, (updates, isInitial) => {
    // Carrying out an answered request again would erase what was set up since.
    if (isInitial && answers!.length > 0) return;
    for (const update of Object.values(updates[REQUEST_TABLE] ?? {})) {
      const before = update.old && { ...update.new, ...update.old };
      const request = newRequest(
        before && ((column) => before[column]),
        (column) => update.new?.[column],
      );
      if (request !== undefined) answerRequest(request, persister, stateDir, logger);
    }
  });
}
