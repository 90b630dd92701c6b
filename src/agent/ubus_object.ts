/** The ubus object `ovsagent`, which has a method for each command. @module */
import { isObject, type Json, type JsonObject } from "../base/json/json.ts";
import { kindOf } from "../base/values.ts";
import { type Command, CommandError, type CommandSet } from "../manager/command.ts";
import type { Bus, Table, UbusMethod } from "../openwrt/ubus/bus.ts";
import { UbusError } from "../openwrt/ubus/error.ts";

/** The object is there whenever ubusd runs, until the bus is closed. */
export function serveUbusObject(bus: Bus, commands: CommandSet): void {
  const methods = commands.offeredOn("ubus").map((it) => [it.name, methodFor(it, commands, bus)]);
  bus.serve("ovsagent", Object.fromEntries(methods));
}

function methodFor({ name, access, args }: Command, commands: CommandSet, bus: Bus): UbusMethod {
  return {
    args: Object.fromEntries(Object.entries(args).map(([key, schema]) => [key, kindOf(schema)])),
    async run(given, loginToken) {
      const user = access === "write" && loginToken ? await userOf(loginToken, bus) : undefined;
      const findCaller = () => ({ remote: "ubus", user }) as const;
      try {
        const result = await commands.call("ubus", [name, given as JsonObject], findCaller);
        // A reply on ubus must be a table, so a list goes under the command's name.
        return (Array.isArray(result) ? { [name]: result } : result) as Table;
      } catch (error) {
        if (!(error instanceof CommandError)) throw error;
        const { tag: code, message, argument } = error;
        return { error: { code, message, ...argument !== undefined && { argument } } };
      }
    },
  };
}

/** Asks rpcd whose login this is. The name is only for `history`, so the command runs without it too. */
async function userOf(loginToken: string, bus: Bus): Promise<string | undefined> {
  try {
    const question = { ubus_rpc_session: loginToken, keys: ["username"] };
    const values = (await bus.call("session", "get", question)).values as Json;
    return isObject(values) && typeof values.username === "string" ? values.username : undefined;
  } catch (error) {
    if (!(error instanceof UbusError)) throw error;
    return undefined;
  }
}
