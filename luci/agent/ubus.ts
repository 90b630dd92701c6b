/**
 * Calls the ubus object `ovsagent` over HTTP. There are two dialects: uhttpd's /ubus, and LuCI's
 * own route, which reports a stopped agent as a status in place of an error.
 * @module
 */
import { withPlainAdvice } from "../../src/agent/plain_problems.ts";
import type { Host } from "../host.ts";

const OBJECT = "ovsagent";
/**
 * LuCI skips its polls while one is pending, so a call must not wait for uhttpd's 60 s. `reserve`
 * and `forward` may take 15 s.
 */
const TIME_LIMIT_MS = 20_000;
const RPC_ERROR = { objectNotFound: -32000, accessDenied: -32002, timedOut: -32003, parse: -32700 };
const STATUS = { ok: 0, methodNotFound: 3, notFound: 4, timedOut: 7 };

/** No call can work for now. `silent` is a call that timed out; `expired` is about the login. */
export class Outage extends Error {
  constructor(readonly kind: "stopped" | "silent" | "unreachable" | "expired") {
    super(kind);
  }
}

/** This one call was refused. `argument` names the argument at fault, if there is one. */
export class Refusal extends Error {
  constructor(message: string, readonly argument?: string) {
    super(message);
  }
}

interface Reply {
  readonly error?: { readonly code: number; readonly message: string };
  readonly result?: readonly [number, { error?: { message: string; argument?: string } }?];
}

/** Resolves to the reply's table, if it has one. Rejects with an Outage or a Refusal. */
export async function callAgent(
  host: Host,
  method: string,
  args: object,
): Promise<object | undefined> {
  const { error, result: [status, data] = [] } = await post(host, OBJECT, method, args);
  switch (error?.code ?? status) {
    case STATUS.ok:
      if (data?.error === undefined) return data;
      throw new Refusal(withPlainAdvice(data.error.message), data.error.argument);
    case RPC_ERROR.objectNotFound:
    case STATUS.notFound:
      throw new Outage("stopped");
    case RPC_ERROR.timedOut:
    case STATUS.timedOut:
      throw new Outage("silent");
    case RPC_ERROR.accessDenied:
      throw await whyDenied(host, method);
    case RPC_ERROR.parse:
      throw new Refusal("That is too long for the router.");
    case STATUS.methodNotFound:
      throw new Refusal("This page is from another version of ovsagent. Log out and in again.");
    default:
      throw new Refusal(`The router could not do that: ${error?.message ?? `status ${status}`}`);
  }
}

/** A dead session and a method outside the ACL are denied alike. Only a live one may ask why. */
async function whyDenied(host: Host, method: string): Promise<Error> {
  const question = { scope: "ubus", object: OBJECT, function: method };
  const { error } = await post(host, "session", "access", question);
  return error === undefined
    ? new Refusal("Your login is not allowed to do that.")
    : new Outage("expired");
}

async function post(host: Host, object: string, method: string, args: object): Promise<Reply> {
  const params = [host.sessionId, object, method, args];
  const signal = AbortSignal.timeout(TIME_LIMIT_MS);
  try {
    const response = await fetch(host.ubusUrl, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "call", params }),
      signal,
    });
    return await response.json();
  } catch {
    throw new Outage(signal.aborted ? "silent" : "unreachable");
  }
}

/** LuCI answers 403, with its login form, unless the browser's cookie names a live session. */
export async function hasLoggedInAgain(): Promise<boolean> {
  const signal = AbortSignal.timeout(TIME_LIMIT_MS);
  const response = await fetch(location.pathname, { cache: "no-store", signal }).catch(() => {});
  return response?.ok ?? false;
}
