/** Writes `Device_State` and `DHCP_leased_IP`. @module */
import type { ManagerDatabase } from "../../../manager/manager.ts";
import type { PlainValues } from "../../../ovsdb/plain_row.ts";
import { STATE_TABLE } from "../tables.ts";
import { safeName } from "./join.ts";
import type { Lease } from "./lan_source.ts";
import type { Sighting, Standing, Usage } from "./lan_types.ts";
import { Mirror } from "./mirror.ts";

export const LEASE_TABLE = "DHCP_leased_IP";

/** DHCP's own value for a lease that never expires. To OpenSync, 0 means that it has ended. */
const FOREVER_SECONDS = 0xffff_ffff;

export class StateRows {
  readonly tables: readonly string[];
  /** Whether the next write may change the paced columns: the counters, `signal` and `last_seen`. */
  isPacedDue = true;
  readonly #devices: Mirror;
  readonly #leases: Mirror | undefined;
  #writtenLeases: readonly Lease[] = [];

  constructor(db: ManagerDatabase, fillsLeases: boolean) {
    this.tables = fillsLeases ? [STATE_TABLE, LEASE_TABLE] : [STATE_TABLE];
    this.#devices = new Mirror(db, STATE_TABLE, "mac");
    if (fillsLeases) this.#leases = new Mirror(db, LEASE_TABLE, "inet_addr");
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
    const before = new Map(this.#writtenLeases.map((lease) => [lease.address, lease]));
    const rows = new Map<string, PlainValues>();
    for (const { mac, address, hostname, expires } of leases) {
      const isSame = before.get(address)?.expires === expires;
      const secondsLeft = expires === 0 ? FOREVER_SECONDS : Math.max(1, expires - nowSeconds);
      rows.set(address, {
        hwaddr: mac,
        inet_addr: address,
        hostname: safeName(hostname),
        lease_time: isSame ? mirror.last(address)!.lease_time : secondsLeft,
      });
    }
    mirror.write(rows);
    this.#writtenLeases = leases;
  }
}
