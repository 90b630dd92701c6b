/**
 * How long 200 port forwards or reservations take to be in force, and how many reloads they cause.
 * The programs that are told are the tests' stand-ins, so the times are the agent's own.
 * @module
 */
import { sleep, systemClock } from "../../src/base/clock.ts";
import type { JsonObject } from "../../src/base/json/json.ts";
import { print } from "../../src/base/output.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { CHECKOUT, scratchFolder } from "../build/task.ts";
import { tableRow } from "./ovsdb/figures.ts";
import { cpuMsOf, installAgent, startAgent } from "./ovsdb/servers.ts";

interface StandIns {
  startOpenWrt(options: JsonObject): AsyncDisposable & {
    ubusSocket: string;
    procd: { counts: { reloads: number; starts: number; hangups: number } };
  };
  forward(port: number, more: JsonObject): JsonObject;
  reservation(host: number, more: JsonObject): JsonObject;
}

const ROWS = 200;
const WIDTHS = [40, 14, 14, 10, 10];

async function measure(program: string, standIns: StandIns, table: string, perTransaction: number) {
  await using router = standIns.startOpenWrt({ triggerMs: 0 });
  const more = { ubusSocket: router.ubusSocket, forwards: true, reservations: true };
  const schema = `${CHECKOUT}/schemas/builtin.schema.json`;
  const agent = startAgent(program, schema, { stateDir: scratchFolder(), more });
  using client = await OvsdbClient.connect(agent.socket);
  const makeRow = table === "IP_Port_Forward" ? standIns.forward : standIns.reservation;
  const inserts = Array.from(
    { length: ROWS },
    (_, i) => ({ op: "insert", table, row: makeRow(2 + i, { os_persist: true }) }),
  );
  await sleep(systemClock, 2000);

  const [startMs, startCpuMs] = [performance.now(), cpuMsOf(agent.pid)];
  for (let at = 0; at < ROWS; at += perTransaction) {
    await client.transact("Open_vSwitch", inserts.slice(at, at + perTransaction));
  }
  const storedMs = performance.now() - startMs;
  const where = [["status", "!=", "success"]];
  await client.transact("Open_vSwitch", [{
    op: "wait",
    table,
    where,
    columns: [],
    until: "==",
    rows: [],
  }]);
  const times = [storedMs, performance.now() - startMs, cpuMsOf(agent.pid) - startCpuMs];
  await sleep(systemClock, 1000);
  const { reloads, starts, hangups } = router.procd.counts;
  const name = `${table}, ${perTransaction === 1 ? "one by one" : "in one transaction"}`;
  print(tableRow([name, ...times.map(Math.round), reloads + hangups + starts - 1], WIDTHS));
  await agent.stop();
}

export async function run(args: string[]): Promise<void> {
  if (args.length > 0) return print("Usage: deno task bench settings\n");
  const standIns: StandIns = await import(`${CHECKOUT}/tests/settings/support.ts`);
  const program = await installAgent();
  print(
    tableRow(
      [`${ROWS} persistent rows`, "stored, ms", "in force, ms", "CPU, ms", "reloads"],
      WIDTHS,
    ),
  );
  for (const table of ["IP_Port_Forward", "DHCP_reserved_IP"]) {
    for (const perTransaction of [ROWS, 1]) await measure(program, standIns, table, perTransaction);
  }
}
