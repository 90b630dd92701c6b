/** Reaches a server that may be starting, and asks whether it needs a PSM at all. @module */
import { ConnectionError, OvsdbClient, RpcError } from "../../client/client.ts";
import { isObject } from "../../json/json.ts";

export interface Contact {
  readonly client: OvsdbClient;
  /** It is an agent, which has restored its rows before it lets any client in. */
  readonly persistsItself: boolean;
}

const RETRY_MS = 100;
const MIN_ANSWER_MS = 5000;

/** Throws a ConnectionError if no server has answered after `waitMs`. */
export async function contact(socket: string, waitMs: number): Promise<Contact> {
  for (const deadline = performance.now() + waitMs;;) {
    try {
      const client = await OvsdbClient.connect(socket);
      const answerMs = Math.max(MIN_ANSWER_MS, deadline - performance.now());
      return { client, persistsItself: await persistsItself(client, answerMs) };
    } catch (error) {
      if (!(error instanceof ConnectionError) || performance.now() >= deadline) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function persistsItself(client: OvsdbClient, answerMs: number): Promise<boolean> {
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    client.close();
  }, answerMs);
  try {
    const info = await client.call("ovsagent_info", []);
    return isObject(info) && info.persists === true;
  } catch (error) {
    if (error instanceof RpcError) return false;
    throw isLate ? new ConnectionError(`the server at ${client.path} does not answer`) : error;
  } finally {
    clearTimeout(timer);
  }
}
