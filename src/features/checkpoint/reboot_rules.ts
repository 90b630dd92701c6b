/**
 * A proof's connection passes through the rules in the database, but a reboot has only the stored
 * and the seeded ones. This traces the connection's packets through those.
 * @module
 */
import { type NeededPacket, type Way, waysTo } from "../../flow/control/dial_packets.ts";
import { type FlowRows, type WhatIf, whatIf } from "../../flow/control/what_if.ts";
import { CONFIG_TABLE } from "../../flow/database/tables.ts";
import { quote } from "../../flow/rules/error.ts";
import { referencesIn } from "../../flow/rules/tag_reference.ts";
import type { Switch } from "../../flow/switch.ts";
import type { Database } from "../../ovsdb/database.ts";
import { plainRow } from "../../ovsdb/plain_row.ts";
import { type Row, rowKey } from "../../ovsdb/row.ts";
import { FLAG, isPersistent, type TableInfo } from "../../psm/schema.ts";
import { nameSeededRows } from "../../psm/seeded_rows.ts";
import type { View } from "../../psm/view.ts";
import type { Dial } from "../../server/remotes/controllers.ts";
import { RULE_TABLES } from "./guarded_tables.ts";
import type { OriginalRow } from "./original_rows.ts";
import { withColumns } from "./rollback.ts";

export interface RebootRulesOptions {
  readonly flowSwitch: Switch;
  readonly database: Database;
  readonly view: View;
  /** Returns a new database with the seed's rows alone. */
  seed(): Database;
  /** What the owner's rows were. Undefined if the owner has chosen the remote too. */
  readonly originals: (() => Iterable<OriginalRow>) | undefined;
}

type RowsOf = (table: TableInfo) => Iterable<Row>;

const DNS_PORT = 53;

/**
 * Returns what would block the dial after a reboot, if the owner's changes are the cause. Throws if
 * it cannot tell.
 */
export function findBlock(dial: Dial, options: RebootRulesOptions): string | undefined {
  const { flowSwitch, view, originals } = options;
  const tcpWays = waysTo(flowSwitch, { kind: "TCP", address: dial.address, port: dial.port });
  // The connection was just made, so its way is only unknown, as after another dial has begun.
  if (tcpWays.length === 0) throw new Error("the connection's next hop is no longer known");
  // The dial needs one way from each of these lists.
  const needs = [
    tcpWays,
    dial.nameServers.flatMap((address) =>
      waysTo(flowSwitch, { kind: "DNS", address, port: DNS_PORT })
    ),
  ].filter((ways) => ways.length > 0 && ways.every((way) => way.length > 0));
  if (needs.length === 0) return undefined;
  const traceThrough = (rowsOf: RowsOf) =>
    whatIf(flowRows(view, rowsOf), flowSwitch.bridges, needs.flat(2));
  const seed = options.seed();
  const presentRows: RowsOf = ({ name }) => view.rows(name).values();

  const rebooted = traceThrough(afterReboot(presentRows, seed, view));
  let blocked = needs.flatMap((ways) => blockedOnEvery(ways, rebooted));
  if (blocked.length === 0) return undefined;
  const present = traceThrough(presentRows);
  blocked = blocked.filter((packet) => present.fates.get(packet)!.passes);
  if (blocked.length > 0 && originals !== undefined) {
    const { fates } = traceThrough(afterReboot(undone(options, originals), seed, view));
    blocked = blocked.filter((packet) => fates.get(packet)!.passes);
  }
  return blocked.length === 0 ? undefined : explain(blocked[0], present, rebooted, view);
}

/** Returns the packets that do not pass, or none if there is a way on which all do. */
function blockedOnEvery(ways: readonly Way[], { fates }: WhatIf): NeededPacket[] {
  const blocked = ways.map((way) => way.filter((packet) => !fates.get(packet)!.passes));
  return blocked.every((packets) => packets.length > 0) ? blocked.flat() : [];
}

function* flowRows({ catalog }: View, rowsOf: RowsOf): FlowRows {
  for (const name of RULE_TABLES) {
    const table = catalog.get(name);
    if (table === undefined) continue;
    for (const row of rowsOf(table)) yield [name, plainRow(table.schema, row)];
  }
}

/** The stored rows, and the seeded ones that flash neither replaces nor records as deleted. */
function afterReboot(rowsOf: RowsOf, seed: Database, view: View): RowsOf {
  return function* (table) {
    const seeded = new Map(seed.table(table.name)!.rows);
    const names = nameSeededRows({ catalog: new Map([[table.name, table]]), rows: () => seeded });
    // The seed's uuids differ from those that its rows have in the running database.
    const uuidsInSeed = new Map(names.map(([uuid, name]) => [view.seeded?.uuidOf(name), uuid]));
    const identitiesOf = (row: Row) => table.identityKeys.map((columns) => rowKey(row, columns));
    const storedIdentities = new Set<string>();
    const volatile = new Set<string | undefined>();
    for (const row of rowsOf(table)) {
      if (!isPersistent(table, row)) {
        volatile.add(uuidsInSeed.get(row.uuid));
        continue;
      }
      seeded.delete(uuidsInSeed.get(row.uuid) ?? "");
      if (seeded.size > 0) identitiesOf(row).forEach((it) => storedIdentities.add(it));
      yield row;
    }
    for (const row of seeded.values()) {
      const isDeleted = isPersistent(table, row) && !volatile.has(row.uuid);
      if (!isDeleted && !identitiesOf(row).some((it) => storedIdentities.has(it))) yield row;
    }
  };
}

/** The rows as a rollback would leave them. */
function undone(
  { view, database }: RebootRulesOptions,
  originals: () => Iterable<OriginalRow>,
): RowsOf {
  return function* ({ name, schema }) {
    const changed = new Set<string>();
    for (const [table, uuid, json] of originals()) {
      if (table !== name) continue;
      changed.add(uuid);
      if (json === null) continue;
      const { values } = withColumns(database.table(name)!, schema.defaults, schema.columns, json);
      yield { uuid, serial: 0, values };
    }
    for (const row of view.rows(name).values()) if (!changed.has(row.uuid)) yield row;
  };
}

function explain(packet: NeededPacket, present: WhatIf, rebooted: WhatIf, view: View): string {
  const [hitsNow, hitsThen] = [present, rebooted].map(({ fates }) => fates.get(packet)!.hits);
  const last = hitsThen.at(-1);
  const subject = last === undefined ? "the rules" : `rule ${quote(last.row.token)}`;
  const block = `after a reboot, ${subject} would block ${packet.name} on ${packet.bridge.name}`;
  const table = view.catalog.get(CONFIG_TABLE)!;
  for (const { uuid, row: { token, match } } of hitsNow) {
    if (
      hitsThen.some((it) => it.uuid === uuid || it.row.token === token && it.row.match === match)
    ) {
      continue;
    }
    const row = view.rows(CONFIG_TABLE).get(uuid)!;
    if (!isPersistent(table, row) && !view.seeded?.hasRowLike(table, row)) {
      return `${block}, since rule ${quote(token)} lacks ${FLAG}`;
    }
    const tag = referencesIn(match).find((it) =>
      present.tags.valuesOf(it).join() !== rebooted.tags.valuesOf(it).join()
    );
    if (tag === undefined) continue;
    const [lost = tag] = rebooted.tags.summaryOf(tag).missing;
    return `${block}, since rule ${quote(token)} needs ${lost}, which lacks ${FLAG}`;
  }
  return block;
}
