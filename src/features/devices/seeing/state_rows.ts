/** Writes `Device_State` and `DHCP_leased_IP`. @module */
import type { ManagerDatabase } from "../../../manager/manager.ts";
import type { PlainValues } from "../../../ovsdb/plain_row.ts";
import { STATE_TABLE } from "../tables.ts";
import { safeName } from "./join.ts";
import type { Lease } from "./lan_source.ts";
import { MAX_DEVICES, type Sighting, type Standing, type Usage } from "./lan_types.ts";

export const LEASE_TABLE = "DHCP_leased_IP";

/** DHCP's own value for a lease that never expires. To OpenSync, 0 means that it has ended. */
const FOREVER_SECONDS = 0xffff_ffff;

/** A table that mirrors rows by their key. It is written only if they differ from the last ones. */
class Mirror {
  /** Whether the table is known to contain `#rows`. */
  isTrusted = false;
  #rows = new Map<string, PlainValues>();

  constructor(
    private readonly db: ManagerDatabase,
    private readonly table: string,
    private readonly keyColumns: readonly string[],
  ) {}

  last(key: string): PlainValues | undefined {
    return this.#rows.get(key);
  }

  /** Throws an OvsdbError if the database refuses. */
  write(rows: Map<string, PlainValues>): void {
    let isSame = this.isTrusted && rows.size === this.#rows.size;
    for (const [key, row] of rows) isSame &&= isSameRow(row, this.#rows.get(key));
    if (isSame) return;
    this.db.sync(this.table, this.keyColumns, [...rows.values()], MAX_DEVICES);
    this.#rows = rows;
    this.isTrusted = true;
  }
}

function isSameRow(row: PlainValues, last: PlainValues | undefined): boolean {
  if (last === undefined) return false;
  for (const column in row) if (row[column] !== last[column]) return false;
  return true;
}

export class StateRows {
  readonly tables: readonly string[];
  /** Whether the next write may change the paced columns: the counters, `signal` and `last_seen`. */
  isPacedDue = true;
  readonly #devices: Mirror;
  readonly #leases: Mirror | undefined;
  #writtenLeases: readonly Lease[] | undefined;

  constructor(db: ManagerDatabase, fillsLeases: boolean) {
    this.tables = fillsLeases ? [STATE_TABLE, LEASE_TABLE] : [STATE_TABLE];
    this.#devices = new Mirror(db, STATE_TABLE, ["mac"]);
    if (fillsLeases) this.#leases = new Mirror(db, LEASE_TABLE, ["hwaddr", "inet_addr"]);
  }

  /** Has the next write undo what somebody else did to the tables. */
  distrust(): void {
    this.#devices.isTrusted = false;
    if (this.#leases !== undefined) this.#leases.isTrusted = false;
  }

  writeDevices(
    sightings: Iterable<Sighting>,
    usageOf: (mac: string) => Usage,
    standingOf: (mac: string) => Standing,
  ): void {
    const rows = new Map<string, PlainValues>();
    for (const sighting of sightings) {
      const { mac, hostname } = sighting;
      const { name, group, access, reason, until } = standingOf(mac);
      const held = this.isPacedDue ? undefined : this.#devices.last(mac);
      const { up_bytes, down_bytes } = held ?? usageOf(mac);
      const { signal, last_seen } = held ?? sighting;
      rows.set(mac, {
        mac,
        name: name || hostname,
        hostname,
        ipv4: sighting.ipv4,
        ipv6: sighting.ipv6,
        bridge: sighting.bridge,
        port: sighting.port,
        link: sighting.link,
        signal,
        random_mac: sighting.random_mac,
        online: sighting.online,
        last_seen,
        group,
        access,
        reason,
        until: until ?? undefined,
        up_bytes,
        down_bytes,
      });
    }
    this.#devices.write(rows);
    this.isPacedDue = false;
  }

  /**
   * OpenSync's `lease_time` is the length of a lease, which dnsmasq does not record. So it is the
   * time that the lease had left when we first saw it, or saw it renewed.
   */
  writeLeases(leases: readonly Lease[], nowSeconds: number): void {
    const mirror = this.#leases;
    if (mirror === undefined || (mirror.isTrusted && leases === this.#writtenLeases)) return;
    const rows = new Map<string, PlainValues>();
    for (const { mac, address, hostname, expires } of leases) {
      const key = `${mac} ${address} ${expires}`;
      const secondsLeft = expires === 0 ? FOREVER_SECONDS : Math.max(1, expires - nowSeconds);
      rows.set(key, {
        hwaddr: mac,
        inet_addr: address,
        hostname: safeName(hostname),
        lease_time: mirror.last(key)?.lease_time ?? secondsLeft,
      });
    }
    mirror.write(rows);
    this.#writtenLeases = leases;
  }
}
