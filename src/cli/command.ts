/** What a command's module exports, and how ovsagent's own commands read their options. @module */
import { UserError } from "../base/errors.ts";
import { getopt, type OptionSpec } from "../base/getopt.ts";

export interface Invocation {
  /** The arguments after the command's name, without `--config`. */
  readonly args: string[];
  /** The value of `--config`, if it was given. */
  readonly configPath?: string;
}

export interface Command {
  /** Resolves to the exit status. A UserError is printed as one line. */
  run(invocation: Invocation): Promise<number>;
}

export const USAGE_EXIT_CODE = 2;
/** In place of an exit status: the process goes on until nothing is left to wait for. */
export const KEEP_RUNNING = -1;

interface Option {
  readonly type: "boolean" | "string";
  readonly short?: string;
  readonly default?: string;
  /** Keeps every value, where otherwise the last one counts. */
  readonly multiple?: true;
}

/** By long name. */
export type Options = Record<string, Option>;

type Value<O extends Option> = O extends { type: "boolean" } ? boolean | undefined
  : O extends { multiple: true } ? string[] | undefined
  : O extends { default: string } ? string
  : string | undefined;

export interface ParsedOptions<T extends Options> {
  readonly values: { readonly [Name in keyof T]: Value<T[Name]> };
  readonly positionals: string[];
}

/** `getopt`, for commands to which the order of their options does not matter. */
export function parseOptions<const T extends Options>(
  args: string[],
  options: T,
): ParsedOptions<T> {
  const specs: Record<string, OptionSpec> = {};
  const values: Record<string, boolean | string | string[]> = {};
  for (const [name, option] of Object.entries(options)) {
    specs[name] = { short: option.short, takesValue: option.type === "string" };
    if (option.default !== undefined) values[name] = option.default;
  }
  const line = getopt(args, specs, USAGE_EXIT_CODE);
  for (const { name, value } of line.options) {
    const { type, multiple } = options[name];
    if (type === "boolean") values[name] = true;
    else if (multiple) values[name] = [...values[name] as string[] ?? [], value];
    else values[name] = value;
  }
  return { values: values as ParsedOptions<T>["values"], positionals: line.operands };
}

/** For a command that takes only options. */
export function refuseArguments(positionals: string[]): void {
  if (positionals.length === 0) return;
  throw new UserError(`unexpected argument "${positionals[0]}"; see --help`, USAGE_EXIT_CODE);
}
