/** Picks a command by link name or first argument, and loads only that one. @module */
import { messageOf, UserError } from "../base/errors.ts";
import { print, printError } from "../base/output.ts";
import { didYouMean, printable } from "../base/text.ts";
import { type Command, type Invocation, USAGE_EXIT_CODE } from "./command.ts";

const COMMANDS = new Map<string, () => Promise<Command>>([
  ["serve", () => import("./serve.ts")],
  ["status", () => import("./status.ts")],
  ["psm", () => import("./psm.ts")],
  ["flow", () => import("./flow.ts")],
  ["wan", () => import("./wan.ts")],
  ["checkpoint", async () => (await import("./checkpoint.ts")).checkpoint],
  ["confirm", async () => (await import("./checkpoint.ts")).confirm],
  ["rollback", async () => (await import("./checkpoint.ts")).rollback],
  ["history", async () => (await import("./checkpoint.ts")).history],
  ["ovsh", () => import("./ovsh.ts")],
  ["run", () => import("./run.ts")],
  ["types", () => import("./types.ts")],
  ["osps", () => import("./osps.ts")],
  ["ovsdb-server", () => import("./ovsdb_server.ts")],
  ["ovsdb-tool", () => import("./ovsdb_tool.ts")],
  ["--version", () => import("./version.ts")],
]);
const LINK_NAMES = ["psm", "ovsh", "osps", "ovsdb-server", "ovsdb-tool"];

const HELP = `Usage: ovsagent [--config FILE] COMMAND [ARGS]

An OVSDB server, persistent rows and a software switch, for routers.

Commands (for more, ovsagent help COMMAND):
  serve          run the agent: restore, then serve, persist and forward
  status         health, clients, rows, persistence and flows
  ovsh           read and change rows
  psm            list, restore, export, import or erase persistent rows
  flow           trace a packet, show rules and statistics, replay a capture
  wan            the state of each WAN_Config row, and the address in use
  checkpoint     remember the rows, and put them back unless confirmed in time
  confirm        keep the changes since the checkpoint
  rollback       put the checkpoint's rows back now
  history        who changed which tables and columns
  run            run a manager that is written in TypeScript
  types          print the TypeScript type of a schema, for managers
  osps           read and write key-value stores on flash
  ovsdb-server   serve database files, with Open vSwitch's arguments
  ovsdb-tool     create, convert and inspect database files

Options:
  --config FILE  default: $OVSAGENT_CONFIG, else /etc/ovsagent.jsonc if it exists
  --version      the version, and how this copy was built

Examples:
  ovsagent serve
  ovsagent ovsh i WAN_Config enable:=true priority:=10 type:=dhcp os_persist:=true
  ovsagent psm list
  ovsagent flow trace br0 in_port=1,udp,udp_dst=53
`;

/** Runs a command line and resolves to its exit status. */
export async function dispatch(argv: string[]): Promise<number> {
  const link = linkName();
  let program = link ?? "ovsagent";
  try {
    const { args, configPath } = takeConfig(link === undefined ? argv : [link, ...argv]);
    const isHelpForCommand = args[0] === "help" && args.length > 1;
    const [name, ...rest] = isHelpForCommand ? [args[1], "--help"] : args;
    if (name === undefined || ["--help", "-h", "help"].includes(name)) {
      (name === undefined ? printError : print)(HELP);
      return name === undefined ? USAGE_EXIT_CODE : 0;
    }
    const load = COMMANDS.get(name);
    if (load === undefined) {
      const hint = didYouMean(name, COMMANDS.keys()) || "; see ovsagent --help";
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
