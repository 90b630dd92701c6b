/**
 * A stand-in for ubus over HTTP, with the checks of the real ones in their order. The dialect
 * "uhttpd" is /ubus. The dialect "luci" is the route that LuCI falls back on where that is missing.
 * @module
 */
import { isObject, type Json } from "../../src/base/json/json.ts";
import type { Logins } from "./logins.ts";
import type { Table, Ubusd } from "./stand_ins.ts";

export type Dialect = "uhttpd" | "luci";

const MAX_BODY_BYTES = 65_536;
const STATUS_TIMED_OUT = 7;
const ERRORS = {
  parse: { code: -32700, message: "Parse error" },
  noMethod: { code: -32601, message: "Method not found" },
  parameters: { code: -32602, message: "Invalid parameters" },
  noObject: { code: -32000, message: "Object not found" },
  denied: { code: -32002, message: "Access denied" },
  timedOut: { code: -32003, message: "ubus request timed out" },
};

type Outcome = { error: { code: number; message: string } } | { result: [number, Table?] };

export class UbusRoute {
  constructor(
    private readonly dialect: Dialect,
    private readonly ubusd: Ubusd,
    private readonly logins: Logins,
  ) {}

  /** Every answer is HTTP 200, whatever went wrong. */
  async answer(request: Request): Promise<Response> {
    const body = await request.bytes();
    const isTooLong = this.dialect === "uhttpd" && body.length > MAX_BODY_BYTES;
    const json: Json = isTooLong ? null : await new Response(body).json().catch(() => null);
    if (!Array.isArray(json)) return Response.json(await this.#reply(json));
    const replies = [];
    for (const one of json) replies.push(await this.#reply(one));
    return Response.json(replies);
  }

  async #reply(request: Json): Promise<object> {
    if (!isObject(request)) return { jsonrpc: "2.0", id: null, error: ERRORS.parse };
    const { id = null, method, params } = request;
    const outcome = method === "call" ? await this.#call(params) : { error: ERRORS.noMethod };
    return { jsonrpc: "2.0", id, ...outcome };
  }

  async #call(params: Json | undefined): Promise<Outcome> {
    const isUhttpd = this.dialect === "uhttpd";
    const given = Array.isArray(params) ? params : [];
    const [session, object, method] = given.map(String);
    const args = given[3] ?? (isUhttpd ? null : {});
    if (!isObject(args)) return { error: isUhttpd ? ERRORS.parse : ERRORS.parameters };
    const hasToken = "ubus_rpc_session" in args;
    if (!isUhttpd && hasToken) return { error: ERRORS.parameters };
    if (isUhttpd && !this.ubusd.objects.includes(object)) return { error: ERRORS.noObject };
    if (!this.logins.allows(session, object, method)) return { error: ERRORS.denied };
    if (hasToken) return { error: ERRORS.parameters };
    try {
      const data = await this.ubusd.call(object, method, { ...args, ubus_rpc_session: session });
      const isLeftOut = data === undefined || isUhttpd && Object.keys(data).length === 0;
      return { result: isLeftOut ? [0] : [0, data] };
    } catch (error) {
      const { status } = error as { status?: number };
      if (status === undefined) throw error;
      return isUhttpd && status === STATUS_TIMED_OUT
        ? { error: ERRORS.timedOut }
        : { result: [status] };
    }
  }
}
