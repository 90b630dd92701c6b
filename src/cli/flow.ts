/** `ovsagent flow`: asks the running agent about its switch. @module */
import { loadConfig } from "../agent/config.ts";
import { UserError } from "../base/errors.ts";
import { print, printError } from "../base/output.ts";
import { didYouMean, printable } from "../base/text.ts";
import { Connection, openSocket, RpcError } from "../client/connection.ts";
import { replayCapture } from "../flow/cli/capture_replay.ts";
import {
  byPlace,
  renderAddresses,
  renderDump,
  renderReplay,
  renderStats,
  renderTrace,
} from "../flow/cli/render.ts";
import type {
  AddressReport,
  DumpedRule,
  ReplayReport,
  StatsReport,
  TraceReport,
} from "../flow/control/reports.ts";
import { type Invocation, parseOptions, USAGE_EXIT_CODE } from "./command.ts";

const HELP = `Usage: ovsagent flow COMMAND [--json]

Shows what the running agent's switch does. None of these sends a packet, and only detach
changes anything.

Commands:
  trace BRIDGE PACKET   explain a packet's way through the rules. PACKET is fields in ovs-ofctl
                        syntax, or a frame in hexadecimal; - reads one per line from stdin
  dump [BRIDGE]         the rules, with their counts or the reason why they were refused
  macs [BRIDGE]         the learnt MAC addresses, each with its port
  stats                 cache hit rate, drops, ports, and how full each hash table is
  replay BRIDGE FILE    run a pcap or pcapng file (- for stdin) through the rules
  detach                take the rules off every kernel bridge until the agent next starts;
                        it works with the agent dead

Options:
  --json                print JSON; trace prints a line for each packet
  --in-port PORT        the port on which replayed frames arrive (default: the first)

Examples:
  ovsagent flow trace br0 in_port=1,udp,udp_dst=53
  ovsagent flow trace br0 - --json < packets.txt
  ovsagent flow dump br0
  ovsagent flow replay br0 capture.pcap --in-port 2
`;

const OPTIONS = {
  help: { type: "boolean", short: "h" },
  json: { type: "boolean" },
  "in-port": { type: "string" },
} as const;

/** Gives the answer to one of the agent's `flow/` commands. */
type Ask = <Answer>(command: string, ...args: string[]) => Promise<Answer>;

interface Context {
  readonly json: boolean;
  /** Empty for the bridge's first port. */
  readonly inPort: string;
  controlSocket(): string;
  connect(): Promise<Ask>;
}

type Subcommand = (context: Context, ...args: string[]) => Promise<number>;

const SUBCOMMANDS = new Map<string, [usage: string, least: number, most: number, run: Subcommand]>([
  ["trace", ["BRIDGE PACKET", 2, Infinity, trace]],
  ["dump", ["[BRIDGE]", 0, 1, dump]],
  ["macs", ["[BRIDGE]", 0, 1, macs]],
  ["stats", ["", 0, 0, stats]],
  ["replay", ["BRIDGE FILE", 2, 2, replay]],
  ["detach", ["", 0, 0, detach]],
]);

const PACKETS_PER_CALL = 16;
/** Enough for the longest frame in hexadecimal. */
const MAX_LINE_LENGTH = 140_000;
const MAX_REPLAY_WORKERS = 8;
const PROGRESS_MS = { terminal: 100, file: 2000 };

export async function run({ args, configPath }: Invocation): Promise<number> {
  const { values, positionals: [name, ...rest] } = parseOptions(args, OPTIONS);
  if (values.help || name === undefined) {
    (values.help ? print : printError)(HELP);
    return values.help ? 0 : USAGE_EXIT_CODE;
  }
  if (!SUBCOMMANDS.has(name)) {
    const hint = didYouMean(name, SUBCOMMANDS.keys()) || "; see ovsagent flow --help";
    throw new UserError(`unknown command "${name}"${hint}`, USAGE_EXIT_CODE);
  }
  const [usage, least, most, subcommand] = SUBCOMMANDS.get(name)!;
  if (rest.length < least || rest.length > most) {
    throw new UserError(`usage: ovsagent flow ${name} ${usage}`.trimEnd(), USAGE_EXIT_CODE);
  }
  if (values["in-port"] !== undefined && name !== "replay") {
    throw new UserError("--in-port is for replay; a traced packet has in_port=", USAGE_EXIT_CODE);
  }
  const controlSocket = () => loadConfig(configPath).controlSocket;
  const connections: Connection[] = [];
  const connect = async () => {
    const path = controlSocket();
    connections.push(new Connection(await openSocket(path), path));
    return askThrough(connections.at(-1)!);
  };
  try {
    const { json = false, "in-port": inPort = "" } = values;
    return await subcommand({ json, inPort, controlSocket, connect }, ...rest);
  } finally {
    for (const connection of connections) connection.close();
  }
}

function askThrough(connection: Connection): Ask {
  return async (command, ...args) => {
    try {
      return JSON.parse(await connection.call(`flow/${command}`, args) as string);
    } catch (cause) {
      if (!(cause instanceof RpcError)) throw cause;
      const message = cause.message.startsWith(`"flow/${command}" is not a valid command`)
        ? 'the agent has no bridge; add one under "bridges" in its configuration'
        : cause.message;
      throw new UserError(message, 1, { cause });
    }
  };
}

function show<Report>({ json }: Context, report: Report, render: (it: Report) => string[]): void {
  print(
    (json ? [JSON.stringify(report)] : render(report)).map((it) => `${printable(it)}\n`).join(""),
  );
}

async function trace(context: Context, bridge: string, ...words: string[]): Promise<number> {
  type Answer = TraceReport | { error: string };
  const ask = await context.connect();
  const packet = words.join(" ");
  if (packet !== "-") {
    const [answer] = await ask<Answer[]>("trace", bridge, packet);
    if ("error" in answer) throw new UserError(answer.error);
    show(context, answer, renderTrace);
    return 0;
  }
  await ask("trace", bridge); // A wrong bridge is refused before any input is awaited.
  let status = 0;
  let lineCount = 0;
  for await (const lines of readLines()) {
    const packets = lines.map((text) => ({ text: text.trim(), line: ++lineCount }))
      .filter(({ text }) => text !== "" && !text.startsWith("#"));
    while (packets.length > 0) {
      const texts = packets.slice(0, PACKETS_PER_CALL).map(({ text }) => text);
      for (const answer of await ask<Answer[]>("trace", bridge, ...texts)) {
        const { text, line } = packets.shift()!;
        show(
          context,
          answer,
          (it) => "error" in it ? [] : [`Packet: ${text}`, ...renderTrace(it), ""],
        );
        if (!("error" in answer)) continue;
        printError(`ovsagent flow: line ${line}: ${printable(answer.error)}\n`);
        status = 1;
      }
    }
  }
  return status;
}

/** The lines of stdin, as many at a time as have arrived. */
async function* readLines(): AsyncGenerator<string[]> {
  let partial = "";
  for await (const text of Deno.stdin.readable.pipeThrough(new TextDecoderStream())) {
    if (text.includes("\0")) throw new UserError("the input holds NUL; it must be UTF-8 text");
    const lines = (partial + text).split("\n");
    partial = lines.pop()!;
    yield lines;
    if (partial.length > MAX_LINE_LENGTH) {
      throw new UserError(`a line is longer than the limit of ${MAX_LINE_LENGTH} characters`);
    }
  }
  yield [partial];
}

async function dump(context: Context, bridge = ""): Promise<number> {
  const ask = await context.connect();
  const rules: DumpedRule[] = [];
  for (;;) {
    const page = await ask<DumpedRule[]>("dump", bridge, rules.at(-1)?.uuid ?? "");
    if (page.length === 0) break;
    rules.push(...page);
  }
  show(context, rules.sort(byPlace), renderDump);
  return 0;
}

async function macs(context: Context, bridge = ""): Promise<number> {
  const ask = await context.connect();
  const addresses = await ask<AddressReport[]>("macs", bridge);
  addresses.sort((a, b) =>
    a.bridge.localeCompare(b.bridge) || a.port - b.port || a.mac.localeCompare(b.mac)
  );
  show(context, addresses, renderAddresses);
  return 0;
}

async function stats(context: Context): Promise<number> {
  const ask = await context.connect();
  show(context, await ask<StatsReport>("stats"), renderStats);
  return 0;
}

async function replay(context: Context, bridge: string, path: string): Promise<number> {
  const asks = [await context.connect()];
  await asks[0]("replay", bridge, context.inPort); // Checks the bridge and the port.
  const { workers } = await asks[0]<StatsReport>("stats");
  while (asks.length < Math.min(workers, MAX_REPLAY_WORKERS)) asks.push(await context.connect());
  const replayers = asks.map((ask) => (frames: string[]) =>
    ask<ReplayReport>("replay", bridge, context.inPort, ...frames)
  );
  const isTerminal = Deno.stderr.isTerminal();
  let shownMs = -Infinity;
  const replayed = await replayCapture(path, replayers, (packets, share) => {
    if (performance.now() - shownMs < PROGRESS_MS[isTerminal ? "terminal" : "file"]) return;
    shownMs = performance.now();
    const done = Number.isNaN(share) ? "" : ` (${Math.floor(100 * share)}%)`;
    printError(`replayed ${packets} packets${done}${isTerminal ? "\r" : "\n"}`);
  });
  if (isTerminal) printError("\x1b[K");
  const { packets, skipped, report, fault } = replayed;
  show(context, { packets, skipped, ...report }, () => renderReplay(replayed));
  if (fault !== undefined) throw fault;
  return 0;
}

async function detach(context: Context): Promise<number> {
  const { detach } = await import("../flow/cli/detach.ts");
  const interfaces = await detach(context.controlSocket);
  const line = interfaces.length > 0
    ? `The rules are off ${interfaces.join(", ")}, until the agent next starts.`
    : "No interface had rules.";
  show(context, { interfaces }, () => [line]);
  return 0;
}
