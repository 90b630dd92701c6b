/** What the commands for checkpoints and `history` take and show. @module */

export const DEFAULT_SECONDS = 90;
export const MAX_SECONDS = 86_400;

export type RollbackCause = "command" | "timeout" | "silence" | "reboot" | "replaced";

export type Rollback = {
  readonly cause: RollbackCause;
  readonly secondsAgo: number;
};

export type CheckpointStatus = {
  readonly open: null | {
    /** The controller whose change opened it. Null if it was made by hand. */
    readonly remote: string | null;
    /** Null until a controller's change has taken effect. */
    readonly secondsLeft: number | null;
  };
  readonly lastRollback: Rollback | null;
};

/** A process on a Unix socket, a remote, ubus, or a part of the agent, such as `rollback`. */
export type HistoryClient =
  | { readonly pid: number; readonly program: string; readonly command?: string }
  | { readonly remote: string; readonly cn?: string; readonly user?: string }
  | { readonly agent: string };

export interface HistoryEntry {
  /** By the wall clock, which a router may not have set yet. */
  readonly time: string;
  readonly client: HistoryClient;
  /** The command that made the change, with the device or the group that it was given. */
  readonly call?: { readonly command: string; readonly who?: string };
  readonly comment: string | undefined;
  readonly tables: Record<string, TableHistory>;
}

/** What one transaction did to one table. The first three members count rows. */
export interface TableHistory {
  insert: number;
  update: number;
  delete: number;
  readonly columns: string[];
  /** Of the changed rows. A large transaction lists only its first. */
  readonly uuids: string[];
}

const MAX_SHOWN_UUIDS = 8;

export const ROLLBACK_REASONS: Record<RollbackCause, string> = {
  command: "somebody asked for the rollback",
  timeout: "the checkpoint was not confirmed in time",
  silence: "the controller did not answer after its change",
  reboot: "the router rebooted before the checkpoint was confirmed",
  replaced: "the store was erased or replaced before the change was confirmed",
};

export function describeRollback({ cause, secondsAgo }: Rollback): string {
  return `rolled back ${secondsAgo} s ago: ${ROLLBACK_REASONS[cause]}`;
}

export function renderCheckpointStatus({ open, lastRollback }: CheckpointStatus): string[] {
  const lines: string[] = [];
  if (open !== null) {
    const origin = open.remote === null ? "open" : `opened by a change from ${open.remote}`;
    const time = open.secondsLeft === null ? "not yet in effect" : `${open.secondsLeft} s left`;
    lines.push(`${origin}, ${time}`);
  }
  if (lastRollback !== null) lines.push(describeRollback(lastRollback));
  return lines;
}

export function renderHistoryEntry(
  { time, client, call, comment, tables }: HistoryEntry,
): string[] {
  const lines = [`${time}  ${describeClient(client)}`];
  if (call !== undefined) lines.push(`  command: ${call.command} ${call.who ?? ""}`.trimEnd());
  if (comment !== undefined) lines.push(`  comment: ${comment}`);
  for (const [name, { columns, uuids, ...counts }] of Object.entries(tables)) {
    const kinds = Object.entries(counts).filter(([, count]) => count > 0);
    const summary = kinds.map(([kind, count]) => `${kind} ${count}`).join(", ");
    lines.push(`  ${name}: ${summary}${columns.length > 0 ? ` (${columns.join(", ")})` : ""}`);
    const shown = uuids.slice(0, MAX_SHOWN_UUIDS);
    const hidden = counts.insert + counts.update + counts.delete - shown.length;
    lines.push(
      ...shown.map((uuid) => `    ${uuid}`),
      ...hidden > 0 ? [`    and ${hidden} more`] : [],
    );
  }
  return lines;
}

export function describeClient(client: HistoryClient): string {
  if ("agent" in client) return `ovsagent (${client.agent})`;
  if ("pid" in client) return `${client.command ?? client.program} (pid ${client.pid})`.trimStart();
  if (client.user !== undefined) return `${client.user} in LuCI`;
  return client.cn === undefined ? client.remote : `${client.remote} (CN ${client.cn})`;
}
