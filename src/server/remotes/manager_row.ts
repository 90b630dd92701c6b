/**
 * A row that describes a remote, such as one of table `Manager`. Any table will do: a column that
 * is absent, or has another type than in Open vSwitch's schema, is passed over.
 * @module
 */
import type { JsonObject } from "../../json/json.ts";
import type { Database } from "../../ovsdb/database.ts";
import { atomsOf, mapValue } from "../../ovsdb/datum.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Table } from "../../ovsdb/table.ts";
import type { Atom, AtomKind, Datum } from "../../ovsdb/types.ts";
import { REMOTE_BACKOFF } from "./endpoint.ts";
import type { EndpointStatus, Timing } from "./endpoint.ts";

export interface RemoteOptions extends Timing {
  readonly readOnly: boolean;
  readonly hasRole: boolean;
  readonly dscp?: number;
}

export const DEFAULT_OPTIONS: RemoteOptions = {
  maxBackoffMs: 8000,
  probeMs: 5000,
  readOnly: false,
  hasRole: false,
};
/** Class selector 6, for network control. */
const DEFAULT_ROW_DSCP = 48;
const MIN_PROBE_MS = 1000;
/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export class ManagerRow {
  constructor(
    private readonly database: Database,
    private readonly table: Table,
    private readonly row: Row,
  ) {}

  /** For logs, which hold no row's values. */
  get label(): string {
    return `${this.table.name} row ${this.row.uuid}`;
  }

  get target(): string {
    return this.#atom("target", "string") as string ?? "";
  }

  /** Where several ask for one target, the last one's settings and everyone's restrictions hold. */
  optionsOver(base: RemoteOptions): RemoteOptions {
    const duration = (name: string, min: number, otherwise: number) =>
      Math.min(Math.max(min, Number(this.#atom(name, "integer") ?? otherwise)), MAX_TIMER_MS);
    const probeMs = duration("inactivity_probe", 0, base.probeMs);
    const dscp = mapValue(this.#datum("other_config", "string", "string") ?? [], "dscp") as string;
    return {
      maxBackoffMs: duration("max_backoff", REMOTE_BACKOFF.firstMs, base.maxBackoffMs),
      probeMs: probeMs === 0 ? 0 : Math.max(MIN_PROBE_MS, probeMs),
      readOnly: base.readOnly || this.#atom("read_only", "boolean") === true,
      hasRole: base.hasRole || Boolean(this.#atom("role", "string")),
      dscp: /^\d+$/.test(dscp) && Number(dscp) < 64 ? Number(dscp) : DEFAULT_ROW_DSCP,
    };
  }

  /** Sets `is_connected` and `status`. Throws if the database refuses. */
  writeStatus(status: EndpointStatus): void {
    const row: JsonObject = {};
    if (this.#datum("is_connected", "boolean") !== undefined) {
      row.is_connected = status.connections > 0;
    }
    if (this.#datum("status", "string", "string") !== undefined) {
      row.status = ["map", statusPairs(status)];
    }
    const where = [["_uuid", "==", ["uuid", this.row.uuid]]];
    const results = this.database.transact([{ op: "update", table: this.table.name, where, row }]);
    const failure = results.find((result) => result?.error !== undefined);
    if (failure) throw new Error(`cannot write the status of ${this.label}: ${failure.error}`);
  }

  #atom(name: string, kind: AtomKind): Atom | undefined {
    return atomsOf(this.#datum(name, kind) ?? [])[0];
  }

  #datum(name: string, keyKind: AtomKind, valueKind?: AtomKind): Datum | undefined {
    const column = this.table.schema.columnsByName.get(name);
    const fits = column?.type.key.kind === keyKind && column.type.value?.kind === valueKind;
    return fits ? this.row.values[column.index] : undefined;
  }
}

/** The keys are those of ovs-vswitchd.conf.db(5). */
function statusPairs(status: EndpointStatus): string[][] {
  const secondsSince = (ms?: number) => ms && Math.floor((performance.now() - ms) / 1000);
  const members = {
    state: status.state,
    sec_since_connect: secondsSince(status.connectedAtMs),
    sec_since_disconnect: secondsSince(status.disconnectedAtMs),
    last_error: status.lastError,
    n_connections: status.connections > 1 ? status.connections : undefined,
    bound_port: status.boundPort,
    locks_held: status.locks?.held.join(" "),
    locks_waiting: status.locks?.waiting.join(" "),
    locks_lost: status.locks?.lost.join(" "),
  };
  return Object.entries(members)
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([key, value]) => [key, String(value)]);
}
