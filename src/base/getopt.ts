/**
 * Command lines as C tools read them with getopt_long. node:util's parseArgs has no abbreviations or
 * optional values, gives no order on Deno 1.41, and takes as long to load as the runtime to start.
 * @module
 */
import { UserError } from "./errors.ts";
import { didYouMean } from "./text.ts";

export interface OptionSpec {
  readonly short?: string;
  readonly takesValue?: boolean;
  /** A value counts only where it is attached: `-voff` or `--verbose=off`. */
  readonly mayTakeValue?: boolean;
}

export interface CommandLine<Name> {
  /** In the order given, under their full names. `value` is "" for an option that has none. */
  readonly options: { readonly name: Name; readonly value: string }[];
  readonly operands: string[];
}

/** `specs` is by long name. A mistake throws a UserError with `usageExitCode`. */
export function getopt<Name extends string>(
  args: string[],
  specs: Record<Name, OptionSpec>,
  usageExitCode: number,
): CommandLine<Name> {
  const names = Object.keys(specs) as Name[];
  const rest = [...args];
  const line: CommandLine<Name> = { options: [], operands: [] };
  const refuse = (message: string) => new UserError(message, usageExitCode);

  const add = (name: Name, typed: string, attached: string | undefined) => {
    const value = specs[name].takesValue ? attached ?? rest.shift() : attached ?? "";
    if (value === undefined) throw refuse(`${typed} needs a value`);
    line.options.push({ name, value });
  };
  const allowsValue = (name: Name) => specs[name].takesValue || specs[name].mayTakeValue;

  const readLong = (arg: string) => {
    const [, typed, word, attached] = /^(--([^=]*))(?:=(.*))?$/s.exec(arg)!;
    const exact = names.filter((name) => name === word);
    const meant = exact.length > 0 ? exact : names.filter((name) => word && name.startsWith(word));
    if (meant.length === 0) {
      const hint = didYouMean(typed, names.map((name) => `--${name}`)) || "; see --help";
      throw refuse(`unknown option ${typed}${hint}`);
    }
    if (meant.length > 1) throw refuse(`${typed} could be --${meant.join(" or --")}`);
    if (attached !== undefined && !allowsValue(meant[0])) throw refuse(`${typed} takes no value`);
    add(meant[0], typed, attached);
  };

  const readBundle = (letters: string[]) => {
    while (letters.length > 0) {
      const letter = letters.shift();
      const name = names.find((name) => specs[name].short === letter);
      if (name === undefined) throw refuse(`unknown option -${letter}; see --help`);
      add(name, `-${letter}`, (allowsValue(name) && letters.splice(0).join("")) || undefined);
    }
  };

  if (args.some((arg) => arg.includes("\ufffd")) && !isCommandLineUtf8()) {
    throw refuse("an argument is not UTF-8 text");
  }
  while (rest.length > 0) {
    const arg = rest.shift()!;
    if (arg === "--") line.operands.push(...rest.splice(0));
    else if (arg.startsWith("--")) readLong(arg);
    else if (arg.startsWith("-") && arg !== "-") readBundle([...arg.slice(1)]);
    else line.operands.push(arg);
  }
  return line;
}

/** The runtime puts U+FFFD for bytes that it cannot decode, which would garble a stored value. */
function isCommandLineUtf8(): boolean {
  try {
    return Boolean(
      new TextDecoder("utf-8", { fatal: true }).decode(Deno.readFileSync("/proc/self/cmdline")),
    );
  } catch {
    return false;
  }
}
