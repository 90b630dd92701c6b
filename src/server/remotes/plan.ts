/** What the remotes should be, given the settings and the present rows. No I/O. @module */
import { messageOf, UserError } from "../../base/errors.ts";
import type { Table } from "../../ovsdb/table.ts";
import {
  type ColumnReference,
  columnValues,
  type Databases,
  isColumnReference,
  resolveColumn,
} from "./column_reference.ts";
import { DEFAULT_OPTIONS, ManagerRow, type RemoteOptions } from "./manager_row.ts";
import { formatTarget, parseTarget, type Target } from "../../net/target.ts";
import {
  parseTlsVersions,
  requireTlsRuntime,
  type TlsSetting,
  type TlsSettings,
  type TlsValues,
} from "../../net/tls_settings.ts";

/** Each remote holds a socket and timers, and any client can insert rows. */
const MAX_REMOTES = 256;

export interface PlannedRemote {
  readonly target: Target;
  readonly options: RemoteOptions;
}

export interface PlannedRow {
  readonly row: ManagerRow;
  /** Its key in `remotes`. Absent if its target is empty or refused. */
  readonly name?: string;
  readonly refusal?: string;
}

export class Plan {
  /** By the target's one spelling. */
  readonly remotes: Map<string, PlannedRemote> = new Map();
  readonly rows: PlannedRow[] = [];
  readonly tls: TlsValues;
  /** The plan is out of date once one of these changes. */
  readonly tables: Set<Table> = new Set();
  /** What was asked for and cannot be done, in words fit for the log. */
  readonly problems: Set<string> = new Set();

  constructor(
    specs: Iterable<string>,
    tls: TlsSettings,
    private readonly databases: Databases,
    private readonly runDir: string,
  ) {
    for (const spec of specs) {
      if (isColumnReference(spec)) this.#addColumn(spec);
      else this.#add(spec, spec);
    }
    this.#refuseRoles();
    this.tls = Object.fromEntries(
      Object.entries(tls).map(([name, spec]) => [name, spec && this.#tlsSetting(spec)]),
    );
  }

  #addColumn(spec: string): void {
    const reference = this.#resolve(spec, true);
    if (reference === undefined) return;
    const { database, referred } = reference;
    for (const value of new Set(columnValues(reference))) {
      if (referred === undefined) this.#add(value, `a value of ${spec}`);
      else {
        const row = new ManagerRow(database, referred, referred.rows.get(value)!);
        // OpenSync's row has an empty target until it has found its controller.
        this.rows.push({ row, ...row.target === "" ? {} : this.#add(row.target, row.label, row) });
      }
    }
  }

  #add(text: string, label: string, row?: ManagerRow): Omit<PlannedRow, "row"> {
    try {
      const target = usableTarget(text, this.runDir), name = formatTarget(target);
      if (this.remotes.size >= MAX_REMOTES && !this.remotes.has(name)) {
        throw new Error(`there can be at most ${MAX_REMOTES} remotes`);
      }
      const base = this.remotes.get(name)?.options ?? DEFAULT_OPTIONS;
      this.remotes.set(name, { target, options: row?.optionsOver(base) ?? base });
      return { name };
    } catch (error) {
      return this.#refuse(label, messageOf(error));
    }
  }

  /** Serving such a target without its role would give the peer more rights than it was meant to have. */
  #refuseRoles(): void {
    this.rows.forEach(({ row, name = "" }, index) => {
      if (!this.remotes.get(name)?.options.hasRole) return;
      const reason = "a role is set, and role-based access control is not supported";
      this.rows[index] = { row, ...this.#refuse(row.label, reason) };
    });
    for (const [name, { options }] of this.remotes) if (options.hasRole) this.remotes.delete(name);
  }

  #refuse(label: string, refusal: string): { refusal: string } {
    this.problems.add(`the target of ${label} is refused: ${refusal}`);
    return { refusal };
  }

  #tlsSetting(spec: string): TlsSetting | undefined {
    if (!isColumnReference(spec)) return { value: spec, label: spec };
    const reference = this.#resolve(spec, false);
    const [value] = reference === undefined ? [] : columnValues(reference);
    return value === undefined ? undefined : { value, label: spec };
  }

  #resolve(spec: string, mayRefer: boolean): ColumnReference | undefined {
    try {
      const reference = resolveColumn(spec, this.databases, mayRefer);
      this.tables.add(reference.table).add(reference.referred ?? reference.table);
      return reference;
    } catch (error) {
      this.problems.add(messageOf(error));
      return undefined;
    }
  }
}

/** Throws a UserError for a remote that could never work, whatever the rows come to hold. */
export function checkRemote(spec: string, tls: TlsSettings, databases: Databases): void {
  if (isColumnReference(spec)) return void resolveColumn(spec, databases, true);
  try {
    const isTlsSet = tls.privateKey && tls.certificate && tls.caCert;
    if (usableTarget(spec, "").transport === "ssl" && !isTlsSet) {
      throw new Error("TLS needs a private key, a certificate and a CA certificate");
    }
  } catch (cause) {
    throw new UserError(`remote "${spec}": ${messageOf(cause)}`, 1, { cause });
  }
}

/** Like `checkRemote`. Files are not checked, since a router may get its keys after it starts. */
export function checkTlsSettings(tls: TlsSettings, databases: Databases): void {
  for (const spec of Object.values(tls)) {
    if (isColumnReference(spec ?? "")) resolveColumn(spec, databases, false);
  }
  if (!isColumnReference(tls.protocols ?? "")) parseTlsVersions(tls.protocols);
}

function usableTarget(text: string, runDir: string): Target {
  const target = parseTarget(text, runDir);
  if (target.transport === "ssl") requireTlsRuntime();
  return target;
}
