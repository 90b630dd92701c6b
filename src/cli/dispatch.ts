/** The program's tools: those of the core, and those that the features' records add. @module */
import { configuredRunPaths } from "../base/config_file.ts";
import { findSubcommand, type Tool } from "../base/tool.ts";
import type { Feature } from "../manager/feature.ts";
import { runCommandLine } from "./command_line.ts";

type WithTools = Pick<Feature<never>, "tools">;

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
  settings: tool("list the port forwards and reserved addresses", () => import("./settings.ts")),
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

/**
 * The records of the tools that scripts call often. Any other tool of a feature is found by loading
 * every record, which takes a few milliseconds more.
 */
const RECORD_OF_TOOL: Record<string, () => Promise<WithTools>> = {
  flow: async () => (await import("../flow/feature.ts")).flowsFeature,
};

function toolsOf(features: readonly WithTools[]): Record<string, ListedTool> {
  const tools: Record<string, ListedTool> = {};
  for (const feature of features) {
    for (const [name, { summary, load }] of Object.entries(feature.tools ?? {})) {
      const run: Tool = async (invocation) =>
        (await load())({ ...invocation, config: () => configuredRunPaths(invocation.configPath) });
      tools[name] = { summary, load: () => Promise.resolve(run) };
    }
  }
  return tools;
}

async function allTools(): Promise<Record<string, ListedTool>> {
  const { FEATURES } = await import("../agent/features.ts");
  return { ...MAIN_TOOLS, ...toolsOf(FEATURES), ...OTHER_TOOLS };
}

async function load(name: string): Promise<Tool> {
  let tools = { ...MAIN_TOOLS, ...OTHER_TOOLS };
  if (Object.hasOwn(RECORD_OF_TOOL, name)) tools = toolsOf([await RECORD_OF_TOOL[name]()]);
  else if (!Object.hasOwn(tools, name)) tools = await allTools();
  return await findSubcommand(tools, name).load();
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
