/** What a command's module exports, and how ovsagent's own commands read their options. @module */
import type { ParseArgsOptionsConfig } from "node:util";
import { messageOf, UserError } from "../base/errors.ts";
import { didYouMean } from "../base/text.ts";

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

type Parsed<T extends ParseArgsOptionsConfig> = ReturnType<
  typeof import("node:util").parseArgs<{ options: T; allowPositionals: true }>
>;

export async function parseOptions<const T extends ParseArgsOptionsConfig>(
  args: string[],
  options: T,
): Promise<Parsed<T>> {
  const { parseArgs } = await import("node:util");
  try {
    return parseArgs({ args, options, allowPositionals: true });
  } catch (cause) {
    const unknown = /^Unknown option '(.*?)'/.exec(messageOf(cause))?.[1];
    const names = Object.keys(options).map((name) => `--${name}`);
    const message = unknown === undefined
      ? messageOf(cause)
      : `unknown option ${unknown}${didYouMean(unknown, names)}`;
    throw new UserError(message, USAGE_EXIT_CODE, { cause });
  }
}

/** For a command that takes only options. */
export function refuseArguments(positionals: string[]): void {
  if (positionals.length === 0) return;
  throw new UserError(`unexpected argument "${positionals[0]}"; see --help`, USAGE_EXIT_CODE);
}
