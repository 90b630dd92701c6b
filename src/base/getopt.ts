/** Command lines as C tools read them with getopt_long, abbreviated long options included. @module */
import type { ParseArgsOptionsConfig } from "node:util";
import { UserError } from "./errors.ts";
import { didYouMean } from "./text.ts";

export interface OptionSpec {
  readonly short?: string;
  readonly takesValue?: boolean;
  /** A value counts only where it is attached: `-voff` or `--verbose=off`. */
  readonly mayTakeValue?: boolean;
}

export interface CommandLine<Name> {
  /** In the order given, under their full names. `value` is "" for an option that takes none. */
  readonly options: { readonly name: Name; readonly value: string }[];
  readonly operands: string[];
}

/** `specs` is by long name. A mistake throws a UserError with `usageExitCode`. */
export async function getopt<Name extends string>(
  args: string[],
  specs: Record<Name, OptionSpec>,
  usageExitCode: number,
): Promise<CommandLine<Name>> {
  const names = Object.keys(specs) as Name[];
  const meanings = (typed: string) =>
    names.includes(typed as Name) ? [typed as Name] : names.filter((n) => n.startsWith(typed));
  const spellings: ParseArgsOptionsConfig = {};
  for (const name of names) {
    const { short, takesValue } = specs[name], type = takesValue ? "string" : "boolean";
    for (let end = 1; end < name.length; end++) spellings[name.slice(0, end)] ??= { type };
    spellings[name] = short === undefined ? { type } : { type, short };
  }

  const { parseArgs } = await import("node:util");
  const { tokens, positionals } = parseArgs({
    args,
    options: spellings,
    strict: false,
    tokens: true,
  });
  const refuse = (message: string) => new UserError(message, usageExitCode);
  let finishedIndex = -1;
  const options = tokens.flatMap((token) => {
    if (token.kind !== "option" || token.index === finishedIndex) return [];
    const { rawName, value } = token;
    const [name, ...others] = rawName.startsWith("--")
      ? meanings(token.name)
      : names.filter((name) => `-${specs[name].short}` === rawName);
    if (name === undefined) {
      const hint = rawName.startsWith("--") && didYouMean(rawName, names.map((n) => `--${n}`));
      throw refuse(`unknown option ${rawName}${hint || "; see --help"}`);
    }
    if (others.length > 0) {
      throw refuse(`${rawName} could be --${[name, ...others].join(" or --")}`);
    }
    if (specs[name].mayTakeValue) {
      finishedIndex = token.index;
      const arg = args[token.index], attached = arg.slice(arg.indexOf(rawName[1]) + 1);
      return [{ name, value: rawName.startsWith("--") ? value ?? "" : attached }];
    }
    if ((value !== undefined) !== Boolean(specs[name].takesValue)) {
      throw refuse(`${rawName} ${value === undefined ? "needs a" : "takes no"} value`);
    }
    return [{ name, value: value ?? "" }];
  });
  return { options, operands: positionals };
}
