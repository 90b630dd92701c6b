import type { VNode } from "preact";
import {
  describeClient,
  type HistoryEntry,
  type TableHistory,
} from "../../src/features/checkpoint/reports.ts";
import { useQuery } from "../agent/hooks.ts";
import { count } from "../text/amounts.ts";
import { type RouterClock, useRouterClock } from "../text/router_clock.ts";
import { nameOf } from "../text/words.ts";
import { Hint, Loaded, Table, useFirst } from "../widgets/layout.tsx";

const DEEDS: Partial<Record<string, string>> = {
  set: "Changed",
  pause: "Paused",
  resume: "Resumed",
  forget: "Removed the settings of",
  reserve: "Changed the fixed address of",
  forward: "Forwarded a port to",
  unforward: "Stopped forwarding a port to",
  rollback: "Undid the unconfirmed changes",
};

export function HistoryTab(): VNode {
  return (
    <Loaded answer={useQuery("history", {})}>{(entries) => <History entries={entries} />}</Loaded>
  );
}

function History({ entries }: { readonly entries: readonly HistoryEntry[] }): VNode {
  const clock = useRouterClock();
  const devices = useQuery("devices", {}, { isPolled: false }).result ?? [];
  const names = new Map(devices.map((device) => [device.mac, nameOf(device)]));
  const [shown, more] = useFirst([...entries].reverse(), 50);
  if (entries.length === 0) return <Hint>Nothing has changed since ovsagent started.</Hint>;
  return (
    <>
      <Hint>
        The last changes since ovsagent started, newest first.{clock.differsFromBrowser &&
          " The times are the router's."}
      </Hint>
      <Table class="ovs-history" label="History" titles={["When", "Who", "What"]}>
        {shown.map((entry, i) => <Row key={i} entry={entry} clock={clock} names={names} />)}
      </Table>
      {more}
    </>
  );
}

interface RowProps {
  readonly entry: HistoryEntry;
  readonly clock: RouterClock;
  /** The devices' names, by MAC address. */
  readonly names: ReadonlyMap<string, string>;
}

function Row({ entry: { time, client, call, comment, tables }, clock, names }: RowProps): VNode {
  const who = call?.who ?? "";
  const subject = names.get(who) ?? who.replace(/^@/, "the group ");
  const headline = call === undefined
    ? comment
    : `${DEEDS[call.command] ?? call.command} ${subject}`;
  const rows = Object.entries(tables).map(([name, table]) => describeTable(name, table));
  return (
    <tr class="tr">
      <td class="td">
        <time dateTime={time}>{clock.describe(Date.parse(time) / 1000)}</time>
      </td>
      <td class="td">{describeClient(client)}</td>
      <td class="td">
        {headline && <strong>{headline}</strong>}
        {rows.map((text) => <p key={text} class={headline ? "ovs-hint" : undefined}>{text}</p>)}
      </td>
    </tr>
  );
}

function describeTable(name: string, table: TableHistory): string {
  const counts = { added: table.insert, changed: table.update, removed: table.delete };
  const deeds = Object.entries(counts).filter(([, rows]) => rows > 0)
    .map(([deed, rows]) => `${deed} ${count(rows, "row")}`);
  const columns = table.columns.length > 0 ? ` (${table.columns.join(", ")})` : "";
  return `${name}: ${deeds.join(", ")}${columns}`;
}
