/** Runs the agent's commands over its control socket, for the command line. @module */
import { leanClock } from "../base/clock.ts";
import { UserError } from "../base/errors.ts";
import { type JsonObject, stringifyJson } from "../base/json/json.ts";
import type { JsonPath } from "../base/json/jsonc.ts";
import type { Options } from "../base/options.ts";
import { print } from "../base/output.ts";
import { printable } from "../base/text.ts";
import { defineTool, type Tool, usageError } from "../base/tool.ts";
import { kindOf, type Members, object, read } from "../base/values.ts";
import type { Command } from "../manager/command.ts";
import type { FeatureInvocation } from "../manager/feature.ts";
import { COMMAND_PATIENCE_MS, Connection, NoAnswer, openSocket, RpcError } from "./connection.ts";

export class AgentConnection {
  private constructor(private readonly connection: Connection) {}

  static async open(controlSocket: string): Promise<AgentConnection> {
    const transport = await openSocket(controlSocket, COMMAND_PATIENCE_MS);
    return new AgentConnection(new Connection(transport, controlSocket));
  }

  /** Rejects with a UserError. Gives up on an agent that sends nothing for 10 s. */
  async call<Result>(command: Command<never, Members, Result>, args: JsonObject = {}) {
    try {
      const params = [command.name, args];
      const patienceMs = COMMAND_PATIENCE_MS + (command.waitsMs ?? 0);
      return await this.connection.callUnlessSilent(
        "ovsagent",
        params,
        leanClock,
        patienceMs,
      ) as Result;
    } catch (cause) {
      if (cause instanceof RpcError) throw new UserError(cause.details ?? cause.tag, 1, { cause });
      if (!(cause instanceof NoAnswer) || command.access === "read") throw cause;
      throw new UserError(`${cause.message}; if the agent wakes, it will still do this`, 1, {
        cause,
      });
    }
  }

  close(): void {
    this.connection.close();
  }
}

/** Runs one command on a connection of its own. */
export async function callAgent<Result>(
  controlSocket: string,
  command: Command<never, Members, Result>,
  args?: JsonObject,
): Promise<Result> {
  const agent = await AgentConnection.open(controlSocket);
  try {
    return await agent.call(command, args);
  } finally {
    agent.close();
  }
}

/** Prints a result as one line of JSON, or as the lines that `render` returns. */
export function printResult<Result>(
  result: Result,
  { json }: { readonly json?: unknown },
  render: (result: Result) => string[],
): void {
  const lines = json ? [stringifyJson(result as JsonObject)] : render(result);
  print(lines.map((line) => `${printable(line)}\n`).join(""));
}

/**
 * Returns the tool for a command. It has `--json`, and an option for each argument. A list's option
 * is given once for each item.
 */
export function commandTool<Result>(
  command: Command<never, Members, Result>,
  help: string,
  render: (result: Result) => string[],
): Tool<FeatureInvocation> {
  const allOptions: Options = { json: { type: "boolean" } };
  for (const [name, schema] of Object.entries(command.args)) {
    const kind = kindOf(schema);
    const type = kind === "boolean" ? "boolean" : "string";
    allOptions[name] = kind === "array" ? { type, multiple: true } : { type };
  }
  return defineTool({
    name: command.name,
    help,
    allOptions,
    async run({ options: { json, ...given }, config }) {
      const args = argumentsFrom(command.args, given as JsonObject);
      printResult(await callAgent(config().controlSocket, command, args), { json }, render);
    },
  });
}

/** A mistake is found here, where the message can name the option. */
function argumentsFrom(members: Members, options: JsonObject): JsonObject {
  const args = Object.fromEntries(
    Object.entries(options).map(([name, value]) => {
      const isNumber = kindOf(members[name]) === "integer" && /^-?\d{1,15}$/.test(`${value}`);
      return [name, isNumber ? Number(value) : value];
    }),
  );
  const errorAt = ([name]: JsonPath, message: string) =>
    usageError(name in args ? `--${message}` : `--${name} is required`);
  read(object(members), args, { name: "the command", errorAt });
  return args;
}
