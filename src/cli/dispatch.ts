/** The program's tools: those of the core, and those that the features' records add. @module */
import { findSubcommand, type Tool } from "../base/tool.ts";
import { runCommandLine } from "./command_line.ts";

interface ListedTool {
  /** Its line in `--help`. */
  readonly summary?: string;
  load(): Promise<Tool>;
}

function tool(summary: string | undefined, load: () => Promise<{ run: Tool }>): ListedTool {
  return { summary, load: async () => (await load()).run };
}

/** In `--help`, the features' tools stand between these two groups. */
const MAIN_TOOLS: Record<string, ListedTool> = {
  serve: tool(
    "run the agent: restore, then serve, persist and forward",
    () => import("./serve.ts"),
  ),
  status: tool("health, clients, rows, persistence and flows", () => import("./status.ts")),
  doctor: tool("say what is wrong with the router or a device", () => import("./doctor.ts")),
  ovsh: tool("read and change rows", () => import("./ovsh.ts")),
  psm: tool("list, restore, export, import or erase persistent rows", () => import("./psm.ts")),
  reset: tool("the factory reset: erase every store and row", () => import("./reset.ts")),
};

const OTHER_TOOLS: Record<string, ListedTool> = {
  run: tool("run a manager that is written in TypeScript", () => import("./run.ts")),
  types: tool("print the TypeScript type of a schema, for managers", () => import("./types.ts")),
  osps: tool("read and write key-value stores on flash", () => import("./osps.ts")),
  "ovsdb-server": tool(
    "serve database files, with Open vSwitch's arguments",
    () => import("./ovsdb_server.ts"),
  ),
  "ovsdb-tool": tool("create, convert and inspect database files", () => import("./ovsdb_tool.ts")),
  "self-test": tool("prove that this copy works on this machine", () => import("./self_test.ts")),
  trial: tool("compare a new version with the old, in an upgrade", () => import("./trial.ts")),
  "--version": tool(undefined, () => import("./version.ts")),
};

async function allTools(): Promise<Record<string, ListedTool>> {
  const { FEATURES } = await import("../agent/features.ts");
  const { loadConfig } = await import("../agent/config.ts");
  const tools = { ...MAIN_TOOLS };
  for (const feature of FEATURES) {
    for (const [name, { summary, load }] of Object.entries(feature.tools ?? {})) {
      const run: Tool = async (invocation) =>
        (await load())({ ...invocation, config: () => loadConfig(invocation.configPath) });
      tools[name] = { summary, load: () => Promise.resolve(run) };
    }
  }
  return { ...tools, ...OTHER_TOOLS };
}

/** A tool of the core starts without loading the features' records. */
async function load(name: string): Promise<Tool> {
  const core = { ...MAIN_TOOLS, ...OTHER_TOOLS };
  return await findSubcommand(Object.hasOwn(core, name) ? core : await allTools(), name).load();
}

async function help(): Promise<string> {
  const lines = Object.entries(await allTools()).filter(([, { summary }]) => summary !== undefined)
    .map(([name, { summary }]) => `  ${name.padEnd(15)}${summary}`);
  return `Usage: ovsagent [--config FILE] COMMAND [ARGS]

An OVSDB server, persistent rows and a software switch, for routers.

Commands (for more, ovsagent help COMMAND):
${lines.join("\n")}

Options:
  --config FILE  default: $OVSAGENT_CONFIG, else /etc/ovsagent.jsonc if it exists
  --version      the version, and how this copy was built

Examples:
  ovsagent serve
  ovsagent ovsh i WAN_Config enable:=true priority:=10 type:=dhcp os_persist:=true
  ovsagent psm list
  ovsagent flow trace br0 in_port=1,udp,udp_dst=53
`;
}

/** Runs a command line and resolves to its exit status. */
export function dispatch(argv: string[]): Promise<number> {
  return runCommandLine(argv, { load, help });
}
