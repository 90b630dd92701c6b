/** The ubus object `ovsagent`, which has a method for each command. @module */
import type { JsonObject } from "../base/json/json.ts";
import { kindOf } from "../base/values.ts";
import { type Command, CommandError, type CommandSet } from "../manager/command.ts";
import type { Bus, Table, UbusMethod } from "../openwrt/ubus/bus.ts";

/** The object is there whenever ubusd runs, until the bus is closed. */
export function serveUbusObject(bus: Bus, commands: CommandSet): void {
  const methods = commands.offeredOn("ubus").map((it) => [it.name, methodFor(it, commands)]);
  bus.serve("ovsagent", Object.fromEntries(methods));
}

function methodFor({ name, args }: Command, commands: CommandSet): UbusMethod {
  return {
    args: Object.fromEntries(Object.entries(args).map(([key, schema]) => [key, kindOf(schema)])),
    async run(given) {
      try {
        const result = await commands.call("ubus", [name, given as JsonObject]);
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
