/** The command `status`: what it returns, and how that is shown. @module */
import type { Json } from "../base/json/json.ts";
import { printable } from "../base/text.ts";
import { boolean, optional } from "../base/values.ts";
import { defineCommand } from "../manager/command.ts";
import type { ServerCounts } from "../server/server.ts";
import { FEATURES } from "./features.ts";

/** Beside these members, each running manager has one under its own name. */
export interface AgentStatus {
  /** True while there is no problem. */
  readonly healthy: boolean;
  readonly problems: string[];
  /** The kinds among the problems, for scripts to compare. */
  readonly problemKinds: string[];
  readonly version: string;
  readonly pid: number;
  readonly uptimeSeconds: number;
  readonly socket: string;
  readonly clients: ServerCounts;
  /** A line for each limit that is lower than configured, to fit in the heap. */
  readonly loweredLimits: readonly string[];
  readonly database: {
    readonly name: string;
    readonly schemaVersion: string | undefined;
    readonly rows: number;
    /** Empty tables are left out. */
    readonly rowsByTable: Record<string, number>;
    /** The rows' estimated memory, and `limits.databaseBytes`. */
    readonly bytes: number;
    readonly maxBytes: number;
    readonly logBytes: number;
  };
}

/** A manager with one of these names would replace that part of the status. */
export const CORE_STATUS_NAMES: readonly (keyof AgentStatus)[] = [
  "healthy",
  "problems",
  "problemKinds",
  "version",
  "pid",
  "uptimeSeconds",
  "socket",
  "clients",
  "loweredLimits",
  "database",
];

export const statusCommand = defineCommand({
  name: "status",
  access: "read",
  args: { plain: optional("Word the problems for a reader who has no command line.", boolean()) },
  run: (agent: { status(isPlain?: boolean): AgentStatus }, { plain }) => agent.status(plain),
});

function kibibytes(bytes: number): string {
  return `${Math.ceil(bytes / 1024)} KiB`;
}

export function renderStatus(status: AgentStatus): string {
  const { clients, database } = status;
  const sections: Record<string, readonly string[]> = {
    agent: [`running ${status.version}, pid ${status.pid}, up ${status.uptimeSeconds} s`],
    problems: status.problems,
    socket: [status.socket],
    clients: [
      `${clients.sessions} connected, ${clients.monitors} monitors, ` +
      `${clients.waits} waits, ${clients.locks} locks`,
    ],
    limits: status.loweredLimits ?? [],
    database: [
      `${database.name} ${database.schemaVersion ?? ""}`.trim() + `: ${database.rows} rows, ` +
      `${kibibytes(database.bytes)} of ${kibibytes(database.maxBytes)}, ` +
      `log ${kibibytes(database.logBytes)}`,
    ],
  };
  for (const { name, render } of FEATURES) {
    const own: Json | undefined = Reflect.get(status, name);
    if (render !== undefined && own !== undefined) sections[name] = render(own as never);
  }
  return Object.entries(sections).flatMap(([name, lines]) =>
    lines.map((line, i) => `${(i === 0 ? name : "").padEnd(12)} ${printable(line)}\n`)
  ).join("");
}
