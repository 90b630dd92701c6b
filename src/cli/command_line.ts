/** Picks a command by link name or first argument, and loads only that one. @module */
import { messageOf, UserError } from "../base/errors.ts";
import { print, printError } from "../base/output.ts";
import { didYouMean, printable } from "../base/text.ts";
import { type Command, type Invocation, USAGE_EXIT_CODE } from "./command.ts";

/** By name. */
export type Commands = ReadonlyMap<string, () => Promise<Command>>;

const LINK_NAMES = ["psm", "ovsh", "osps", "ovsdb-server", "ovsdb-tool"];

/** Resolves to the exit status. A failure is printed. */
export async function runCommandLine(
  argv: string[],
  commands: Commands,
  help: string,
): Promise<number> {
  const link = linkName();
  let program = link ?? "ovsagent";
  try {
    const { args, configPath } = takeConfig(link === undefined ? argv : [link, ...argv]);
    const isHelpForCommand = args[0] === "help" && args.length > 1;
    const [name, ...rest] = isHelpForCommand ? [args[1], "--help"] : args;
    if (name === undefined || ["--help", "-h", "help"].includes(name)) {
      (name === undefined ? printError : print)(help);
      return name === undefined ? USAGE_EXIT_CODE : 0;
    }
    const load = commands.get(name);
    if (load === undefined) {
      const hint = didYouMean(name, commands.keys()) || "; see ovsagent --help";
      throw new UserError(`unknown command "${name}"${hint}`, USAGE_EXIT_CODE);
    }
    program = link ?? `ovsagent ${name}`;
    return await (await load()).run({ args: rest, configPath });
  } catch (error) {
    if (error instanceof Deno.errors.BrokenPipe) return 1; // The reader, such as `head`, has left.
    printError(`${program}: ${messageOf(error).split("\n").map(printable).join("\n")}\n`);
    return error instanceof UserError ? error.exitCode : 1;
  }
}

/** The runtime resolves links in argv[0], so the name comes from the kernel. */
function linkName(): string | undefined {
  const [argv0] = Deno.readTextFileSync("/proc/self/cmdline").split("\0");
  return LINK_NAMES.find((name) => argv0 === name || argv0.endsWith(`/${name}`));
}

function takeConfig(argv: string[]): Invocation {
  const args: string[] = [];
  let configPath: string | undefined;
  for (let i = 0; i < argv.length; i++) {
    const arg = argv[i];
    // What follows an osps command or a manager's file is not ours, whatever it looks like.
    const isData = args.includes("--") || (["osps", "run"].includes(args[0]) && args.length > 1);
    if (isData || !/^--config(=|$)/.test(arg)) args.push(arg);
    else {
      configPath = arg === "--config" ? argv[++i] : arg.slice("--config=".length);
      if (!configPath) throw new UserError("--config needs a file", USAGE_EXIT_CODE);
    }
  }
  return { args, configPath };
}
