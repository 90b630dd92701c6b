/**
 * The methods of an object that we serve: how ubusd lists them, and how a call runs one.
 * @module
 */
import { encodedSize, type Table, TYPE } from "./blob.ts";
import type { UbusMethod } from "./handlers.ts";
import type { Answer } from "./connection.ts";
import { STATUS } from "./error.ts";
import { MAX_REPLY_BYTES } from "./message.ts";

type Methods = Record<string, UbusMethod>;

const TYPE_OF_ARGUMENT = {
  string: TYPE.string,
  integer: TYPE.i32,
  boolean: TYPE.bool,
  array: TYPE.array,
  table: TYPE.table,
};

export function signatureOf(methods: Methods): Table {
  const typesOf = ({ args }: UbusMethod) =>
    Object.fromEntries(Object.entries(args).map(([name, type]) => [name, TYPE_OF_ARGUMENT[type]]));
  return Object.fromEntries(Object.entries(methods).map(([name, one]) => [name, typesOf(one)]));
}

export async function runMethod(methods: Methods, name: string, data: Table): Promise<Answer> {
  if (!Object.hasOwn(methods, name)) return { status: STATUS.methodNotFound };
  // uhttpd adds the caller's login token to every call from the web. It is kept out of the arguments,
  // which a refusal may quote.
  const { ubus_rpc_session: token, ...args } = data;
  const reply = await methods[name].run(args, typeof token === "string" ? token : undefined);
  const size = encodedSize(reply);
  if (size <= MAX_REPLY_BYTES) return { status: STATUS.ok, data: reply };
  const message = `the reply has ${size} bytes, and ubus carries at most ${MAX_REPLY_BYTES}`;
  return { status: STATUS.ok, data: { error: { code: "too large", message } } };
}
