/** The installed agent against Debian's ovsdb-server, in turns, with the load generator on their core. @module */
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/cli/command.ts";
import { pinToOneCore } from "./machine/cores.ts";
import { median, percentile, tableRow, withSpread } from "./ovsdb/figures.ts";
import { fill } from "./ovsdb/leases.ts";
import * as servers from "./ovsdb/servers.ts";
import { type Workload, WORKLOADS } from "./ovsdb/workloads.ts";

const HELP = `Usage: deno task bench ovsdb [--schema FILE] [--rounds N] [--only TEXT]\n`;
const WIDTHS = [38, 7, 21, 9, 9, 9, 9, 9, 11];

interface Measurement {
  readonly perSecond: number;
  readonly p99Ms: number;
  /** The load generator's share of the time. */
  readonly generatorShare: number;
}

function measure({ socket }: servers.RunningServer, workload: Workload): Measurement {
  if (workload.refills) fill(socket, workload.rows);
  const round = workload.prepare(socket, workload.operations, workload.rows);
  const latencies = new Float64Array(workload.operations);
  const cpuBefore = servers.cpuMsOf(Deno.pid), start = performance.now();
  round.run(latencies);
  const elapsedMs = performance.now() - start, cpuMs = servers.cpuMsOf(Deno.pid) - cpuBefore;
  round.check();
  return {
    perSecond: 1000 * workload.operations / elapsedMs,
    p99Ms: percentile(latencies, 0.99),
    generatorShare: cpuMs / elapsedMs,
  };
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    schema: { type: "string" },
    rounds: { type: "string", default: "9" },
    only: { type: "string", default: "" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  const schema = servers.chooseSchema(values.schema), program = await servers.installAgent();
  await pinToOneCore();
  const pair = [servers.startAgent(program, schema), await servers.startOvsdbServer(schema)];
  print(`Medians of ${values.rounds} rounds, after one to warm up. C is ovsdb-server.\n`);
  const heads = [
    "target",
    "times C (min-max)",
    "warm-up",
    "ours/s",
    "C/s",
    "p99 us",
    "C p99",
    "generator",
  ];
  print(tableRow(["", ...heads], WIDTHS));
  for (const workload of WORKLOADS.filter(({ name }) => name.includes(values.only))) {
    const warmUp = pair.map((server) => {
      fill(server.socket, workload.rows);
      return measure(server, workload).perSecond;
    });
    const [ours, theirs] = pair.map((): Measurement[] => []);
    for (let round = 0; round < Number(values.rounds); round++) {
      for (const side of round % 2 === 0 ? [0, 1] : [1, 0]) {
        [ours, theirs][side].push(measure(pair[side], workload));
      }
    }
    const middle = (side: Measurement[], key: keyof Measurement, scale: number) =>
      Math.round(scale * median(side.map((measurement) => measurement[key])));
    print(tableRow([
      workload.name,
      workload.target,
      withSpread(ours.map(({ perSecond }, i) => perSecond / theirs[i].perSecond)),
      (warmUp[0] / warmUp[1]).toFixed(2),
      middle(ours, "perSecond", 1),
      middle(theirs, "perSecond", 1),
      middle(ours, "p99Ms", 1000),
      middle(theirs, "p99Ms", 1000),
      `${middle(ours, "generatorShare", 100)}%`,
    ], WIDTHS));
  }
  for (const server of pair) await server.stop();
}
