/** What a transaction did. The log, flash, monitors and flows all consume this. @module */
import type { Row } from "./row.ts";
import type { Table } from "./table.ts";

export interface RowChange {
  readonly table: Table;
  readonly uuid: string;
  /** Undefined for an insert. In a modify, a column has changed exactly if its datums are `!==`. */
  readonly before: Row | undefined;
  /** Undefined for a delete. */
  readonly after: Row | undefined;
}

/** Who made a change. */
export interface Author {
  /** `agent` is the seed or a tool. `restore` puts rows back, from flash, an import or a checkpoint. */
  readonly kind: "client" | "manager" | "agent" | "restore";
  /** A manager's name, a remote's target, or what the log calls the connection. */
  readonly name: string;
  /** For a client on a Unix socket. It asks the kernel, so call it only when needed. */
  readonly process?: () => ClientProcess | undefined;
  /** From the client's certificate. */
  readonly commonName?: string;
  /** The client is a controller that we dialled. */
  readonly isDialled?: boolean;
  /** The role that limits what the client may change. */
  readonly role?: string;
  /** The role also limits what the client may read and use up. See confinement.ts. */
  readonly isConfined?: boolean;
}

export interface ClientProcess {
  readonly pid: number;
  /** The kernel's short name for it. Empty if it has already exited. */
  readonly program: string;
  /** The tool or the script that it runs, if the program is only a runtime. */
  readonly command?: string;
}

export const AGENT: Author = { kind: "agent", name: "ovsagent" };

export interface ChangeSet {
  /** One for each row that really changed, garbage collection included. A table's stand together. */
  readonly changes: readonly RowChange[];
  readonly author: Author;
  readonly comment: string | undefined;
  /** The client asked that the change be synced to disk. */
  readonly durable: boolean;
  /** If these are the net changes of a batch, its transactions. */
  readonly parts?: readonly ChangeSet[];
}
