/**
 * A command takes named arguments and returns JSON. It is defined once, and the command line, the
 * database's JSON-RPC method `ovsagent` and the ubus object all offer it from that definition.
 * @module
 */
import { UserError } from "../base/errors.ts";
import { isObject, type Json } from "../base/json/json.ts";
import { didYouMean } from "../base/text.ts";
import { type Members, object, read, type ValuesOf } from "../base/values.ts";
import type { ClientProcess } from "../ovsdb/change_set.ts";

export interface Command<Target = never, Args extends Members = Members, Result = unknown> {
  readonly name: string;
  /** A `read` command changes nothing, and its result contains no password. */
  readonly access: "read" | "write";
  /** It serves one of our own tools, so only the control socket offers it. */
  readonly isInternal?: boolean;
  /** How long it may wait for the router. The command line is that much more patient. */
  readonly waitsMs?: number;
  readonly args: Args;
  /** `target` is the feature's manager. Refuses by throwing a UserError. No result becomes `{}`. */
  run(target: Target, args: ValuesOf<Args>, asCaller: AsCaller): Result | Promise<Result>;
}

/** Runs `action` as part of the call. A commit after an `await` needs it, or `history` names nobody. */
export type AsCaller = <T>(action: () => T) => T;

/** Only lets TypeScript infer the types of the arguments and the result. */
export function defineCommand<Target, const Args extends Members, Result>(
  command: Command<Target, Args, Result>,
): Command<Target, Args, Result> {
  return command;
}

/** The way by which a call arrives, which decides what it may run. */
export type Route = "control socket" | "ubus" | "database";

/** A process on the control socket, or a caller on ubus, with its name if it logged in to LuCI. */
export type Caller = ClientProcess | { readonly remote: "ubus"; readonly user?: string };

/** A write command that is running. */
export interface Call {
  readonly command: string;
  /** Its argument `who`, if it has one. No other is kept, since it could be a password. */
  readonly who: string | undefined;
  readonly caller: Caller | undefined;
}

export type CommandTag =
  | "unknown command"
  | "invalid argument"
  | "permission error"
  | "command failed";

/** A refused call. Programs branch on the tag, and the message is for people. */
export class CommandError extends UserError {
  /** The one argument that is at fault, so that a form can show the message beside its field. */
  readonly argument: string | undefined;

  constructor(
    readonly tag: CommandTag,
    message: string,
    options?: ErrorOptions & { readonly argument?: string },
  ) {
    super(message, 1, options);
    this.argument = options?.argument;
  }

  /** The form of an error in RFC 7047. */
  toJSON(): { error: CommandTag; details: string } {
    return { error: this.tag, details: this.message };
  }
}

/** Returns the refusal of a call for the value of one argument. */
export function badArgument(argument: string, message: string): CommandError {
  return new CommandError("invalid argument", message, { argument });
}

/** Returns the arguments with their defaults, or throws a CommandError. */
export function checkArguments<Args extends Members>(args: Args, given: Json): ValuesOf<Args> {
  return read(object(args), given, {
    name: "the call",
    errorAt: ([name], message) =>
      new CommandError("invalid argument", message, { argument: name as string | undefined }),
  });
}

/** The commands of a running agent. */
export class CommandSet {
  readonly #commands = new Map<string, { command: Command; findTarget(): unknown }>();
  #current: Call | undefined;

  /** `afterWrite` runs after each `write` command, before its caller has the answer. */
  constructor(private readonly afterWrite: () => void = () => {}) {}

  /** The write command that is running, up to its first `await`. A commit made now is its doing. */
  get current(): Call | undefined {
    return this.#current;
  }

  /** `findTarget` runs at each call, and throws a UserError if the feature is not running. */
  add(command: Command, findTarget: () => unknown): void {
    if (this.#commands.has(command.name)) throw new Error(`two commands are named ${command.name}`);
    this.#commands.set(command.name, { command, findTarget });
  }

  offeredOn(route: Route): Command[] {
    return Array.from(this.#commands.values(), ({ command }) => command).filter((command) =>
      route === "control socket" ||
      (!command.isInternal && (route === "ubus" || command.access === "read"))
    );
  }

  /**
   * `params` is `[NAME]` or `[NAME, {ARGS}]`. `findCaller` is asked only for a write command. Any
   * rejection but a CommandError is a bug.
   */
  async call(
    route: Route,
    params: readonly Json[],
    findCaller?: () => Caller | undefined,
  ): Promise<Json> {
    const [name, args = {}] = params;
    if (typeof name !== "string" || !isObject(args) || params.length > 2) {
      throw new CommandError("invalid argument", "the parameters must be [NAME, {ARGUMENTS}]");
    }
    const { command, findTarget } = this.#find(route, name);
    const checked = checkArguments(command.args, args);
    try {
      const who = typeof args.who === "string" ? args.who : undefined;
      const isWrite = command.access === "write";
      const call = isWrite ? { command: name, who, caller: findCaller?.() } : undefined;
      const asCaller: AsCaller = (action) => {
        const outer = this.#current;
        this.#current = call;
        try {
          return action();
        } finally {
          this.#current = outer;
        }
      };
      const result = asCaller(() => command.run(findTarget() as never, checked, asCaller));
      // Neither JSON nor ubus can carry `undefined`.
      return await result as Json | undefined ?? {};
    } catch (cause) {
      if (cause instanceof CommandError || !(cause instanceof UserError)) throw cause;
      throw new CommandError("command failed", cause.message, { cause });
    } finally {
      if (command.access === "write") this.afterWrite();
    }
  }

  #find(route: Route, name: string) {
    const found = this.#commands.get(name);
    const offered = this.offeredOn(route).map(({ name }) => name);
    if (found !== undefined && offered.includes(name)) return found;
    if (found !== undefined && !found.command.isInternal) {
      const message = `"${name}" changes the router, so only the command line and ubus offer it`;
      throw new CommandError("permission error", message);
    }
    const hint = didYouMean(name, offered) || `; the commands are ${offered.join(", ")}`;
    throw new CommandError("unknown command", `there is no command "${name.slice(0, 60)}"${hint}`);
  }
}
