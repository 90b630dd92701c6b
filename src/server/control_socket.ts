/**
 * The control socket's protocol, which is that of `ovs-appctl`: JSON-RPC requests whose parameters
 * are strings, and whose result or error is text. The agent's own commands, which take and return
 * JSON, use the method `ovsagent`. A connection runs one command at a time.
 * @module
 */
import { command, type ControlCommand } from "../base/control_command.ts";
import { messageOf, UserError } from "../base/errors.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { didYouMean } from "../base/text.ts";
import { operandLimits } from "../base/usage.ts";
import { CommandError, type CommandSet } from "../manager/command.ts";
import { VERSION } from "../base/version.ts";
import { Framer } from "../base/json/framer.ts";
import { isObject, type Json, type JsonObject, stringifyJson } from "../base/json/json.ts";
import { DEFAULT_LIMITS } from "./limits.ts";
import type { Acceptor, Stream, StreamHandler } from "../net/stream.ts";

type Commands = ReadonlyMap<string, ControlCommand>;
type Run = (method: string, params: Json[]) => Json | Promise<Json>;

/** Serves `commands`, and `list-commands` and `version` unless they are among them. */
export function controlAcceptor(
  commands: ControlCommand[],
  logger = silentLogger,
  agentCommands?: CommandSet,
): Acceptor {
  const all = [
    command("list-commands", "", () => listCommands(byName)),
    command("version", "", () => `ovsagent ${VERSION}\n`),
    ...commands,
  ];
  const byName: Commands = new Map(all.map((each) => [each.name, each]));
  return (stream) => {
    const run: Run = (method, params) =>
      method === "ovsagent" && agentCommands !== undefined
        ? agentCommands.call("control socket", params, () => stream.peerProcess?.())
        : runCommand(byName, method, params);
    return new ControlConnection(stream, run, logger);
  };
}

function listCommands(commands: Commands): string {
  const lines = [...commands.values()].map(({ name, usage }) => `  ${name.padEnd(23)} ${usage}`);
  return `The available commands are:\n${lines.map((l) => `${l.trimEnd()}\n`).sort().join("")}`;
}

function runCommand(commands: Commands, name: string, args: Json[]): string | Promise<string> {
  const found = commands.get(name);
  if (found === undefined) {
    const hint = didYouMean(name, commands.keys()) || '; "list-commands" shows those there are';
    throw new UserError(`"${name}" is not a valid command${hint}`);
  }
  const { least, most } = operandLimits(found.usage);
  if (args.length < least || args.length > most) {
    throw new UserError(`wrong number of arguments; usage: ${name} ${found.usage}`.trimEnd());
  }
  if (args.some((arg) => typeof arg !== "string")) {
    throw new UserError(`the arguments of "${name}" must be strings`);
  }
  return found.run(args as string[]);
}

class ControlConnection implements StreamHandler {
  readonly #framer = new Framer(DEFAULT_LIMITS);
  #running = false;
  #ended = false;
  #closed = false;

  constructor(
    private readonly stream: Stream,
    private readonly run: Run,
    private readonly logger: Logger,
  ) {}

  onData(chunk: Uint8Array): void {
    this.#framer.push(chunk);
    this.#framer.keep();
    this.#serve();
  }

  onDrain(): void {
    this.#serve();
  }

  onEnd(): void {
    this.#ended = true;
    this.#serve();
  }

  onClose(): void {
    this.#closed = true;
  }

  /** Reads nothing while a command runs or a reply is unsent, so neither can pile up. */
  async #serve(): Promise<void> {
    if (this.#running) return;
    this.#running = true;
    while (!this.#closed && this.stream.unsentBytes === 0) {
      const request = this.#nextRequest();
      if (request === undefined) {
        if (this.#ended) this.stream.close();
        else this.stream.setPaused(false);
        break;
      }
      this.stream.setPaused(true);
      await this.#answer(request);
    }
    this.#running = false;
  }

  #nextRequest(): Json | undefined {
    try {
      return this.#framer.next();
    } catch (error) {
      this.#reply(null, null, `${messageOf(error)}\n`);
      this.#ended = true;
      this.stream.close();
      return undefined;
    }
  }

  async #answer(request: Json): Promise<void> {
    const { id = null, method, params } = isObject(request) ? request : {} as JsonObject;
    try {
      if (typeof method !== "string" || !Array.isArray(params)) {
        throw new UserError('a request needs a "method" string and a "params" array');
      }
      this.#reply(id, await this.run(method, params), null);
    } catch (error) {
      if (!(error instanceof UserError)) this.logger.bug(`command ${method}`, error);
      const isTagged = error instanceof CommandError;
      this.#reply(id, null, isTagged ? error.toJSON() : `${messageOf(error)}\n`);
    }
  }

  #reply(id: Json, result: Json, error: Json): void {
    if (!this.#closed) this.stream.write(stringifyJson({ id, result, error }));
  }
}
