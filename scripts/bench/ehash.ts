/**
 * EHASH against libcuckoo, DPDK's rte_hash and Boost's concurrent_flat_map, and against itself with
 * two Workers. The contenders take turns, and each round gives one ratio for each operation.
 * @module
 */
import { existsSync } from "node:fs";
import { UserError } from "../../src/base/errors.ts";
import { parseOptions } from "../../src/base/options.ts";
import { CHECKOUT, scratchFolder } from "../build/task.ts";
import { buildPeer, PEERS, programOf, startPeer } from "./ehash/peers.ts";
import { operationsOf, type Phase, PHASES, STAND_INS, type Step, stepsOf } from "./ehash/phases.ts";
import type { Order } from "./ehash/worker.ts";
import { makeWorkload, Runner, useOtherTables, type Workload } from "./ehash/workload.ts";
import { threadCpuMs } from "./machine/clock.ts";
import { pinToOneCore } from "./machine/cores.ts";

const OPTIONS = {
  "key-words": { type: "string" },
  entries: { type: "string" },
  rounds: { type: "string" },
  /** The folder of peers that are already built. With it, this process does the measuring. */
  peers: { type: "string" },
  "one-thread": { type: "boolean" },
} as const;

/** A round of a large table takes seconds. */
const defaultRounds = (entries: number) => entries > 2 ** 17 ? 5 : 15;

interface Contender {
  readonly steps: Step[];
  /** Runs the steps, and returns the milliseconds that each took. */
  run(steps: Step[]): number[] | Promise<number[]>;
}

/** For each phase, its rate in each round, in millions of operations a second. */
type Rates = Map<Phase, number[]>;

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, OPTIONS);
  const widths = values["key-words"] ? [Number(values["key-words"])] : [4, 10];
  const sizes = values.entries ? [Number(values.entries)] : [16_384, 1_048_576];
  if (!widths.every((words) => words > 0 && words % 2 === 0)) {
    throw new UserError("--key-words must be an even number");
  }
  if (!sizes.every((entries) => entries >= 1024 && Number.isInteger(Math.log2(entries)))) {
    throw new UserError("--entries must be a power of two, from 1024");
  }
  if (values.rounds !== undefined && !/^[1-9]\d*$/.test(values.rounds)) {
    throw new UserError("--rounds must be a whole number, from 1");
  }
  const roundsFor = (entries: number) => Number(values.rounds ?? defaultRounds(entries));
  if (values.peers) {
    const [entries] = sizes;
    const withWorkers = !values["one-thread"];
    return await measure(widths[0], entries, roundsFor(entries), values.peers, withWorkers);
  }

  const folder = scratchFolder();
  for (const kind of PEERS) {
    const reasons = await Promise.all(widths.map((words) => buildPeer(kind, folder, words)));
    if (reasons[0]) console.log(`Skipping ${kind.name}: ${reasons[0]}`);
  }
  console.log("Millions of operations a second, and in brackets EHASH's rate over that: medians.");
  // A process for each table, as the peers have.
  for (const [words, entries] of widths.flatMap((words) => sizes.map((size) => [words, size]))) {
    const table = [`--key-words=${words}`, `--entries=${entries}`, `--peers=${folder}`];
    table.push(`--rounds=${roundsFor(entries)}`);
    if (values["one-thread"]) table.push("--one-thread");
    const args = ["run", "-A", `${CHECKOUT}/scripts/bench.ts`, "ehash", ...table];
    const { success } = await new Deno.Command(Deno.execPath(), { args }).spawn().status;
    if (!success) throw new UserError(`did not finish with ${entries} entries`);
  }
}

async function measure(
  keyWords: number,
  entries: number,
  rounds: number,
  folder: string,
  withWorkers: boolean,
): Promise<void> {
  const workload = makeWorkload(keyWords, entries);
  const kinds = PEERS.filter((kind) => existsSync(programOf(kind, folder, keyWords)));
  const programs = kinds.map((kind) => programOf(kind, folder, keyWords));
  const [ours, ...peers] = await againstPeers(workload, entries, rounds, programs);
  const [one, two] = withWorkers ? await twoAgainstOne(workload, entries, rounds) : [];

  console.log(`\n${keyWords}-word keys, ${entries.toLocaleString("en")} entries`);
  printRow("", ["EHASH", ...kinds.map(({ name }) => name), ...two ? ["two Workers/one"] : []]);
  for (const phase of Object.keys(PHASES) as Phase[]) {
    const rates = ours.get(phase)!;
    const cells = peers.map((peer) => {
      const theirs = peer.get(STAND_INS[phase] ?? phase)!;
      return `${median(theirs).toFixed(1)} (${ratio(rates, theirs)})`;
    });
    if (one && two) cells.push(ratio(two.get(phase)!, one.get(phase)!));
    printRow(PHASES[phase], [median(rates).toFixed(1), ...cells]);
  }
}

async function againstPeers(
  workload: Workload,
  entries: number,
  rounds: number,
  programs: string[],
): Promise<Rates[]> {
  // Two cores of a virtual machine can differ in speed by half, and each side would keep to one.
  await using _pinned = await pinToOneCore();
  const keyFile = `${scratchFolder()}/keys`;
  for (const keys of [workload.inserted, workload.sought, workload.absent]) {
    Deno.writeFileSync(keyFile, new Uint8Array(keys.buffer).slice(), { append: true });
  }
  useOtherTables();
  const runner = new Runner(workload);
  const timed = (step: Step) => {
    const start = threadCpuMs();
    runner.run(step);
    return threadCpuMs() - start;
  };
  const steps = stepsOf(entries);
  const theirSteps = steps.filter(({ phase }) => !(phase in STAND_INS));
  using stack = new DisposableStack();
  return await takeTurns(rounds, [
    { steps, run: (steps) => steps.map(timed) },
    ...programs.map((program) => ({
      steps: theirSteps,
      run: stack.use(startPeer(program, keyFile)).run,
    })),
  ]);
}

/** These are timed by the wall clock, since the point is that the Workers run at the same time. */
async function twoAgainstOne(
  workload: Workload,
  entries: number,
  rounds: number,
): Promise<Rates[]> {
  const workers = [0, 1].map(() => {
    const worker = new Worker(import.meta.resolve("./ehash/worker.ts"), { type: "module" });
    worker.postMessage({ workload } satisfies Order);
    return worker;
  });
  const together = (threads: number) => async (steps: Step[]) => {
    const arrivals = new Int32Array(new SharedArrayBuffer(4));
    const [times] = await Promise.all(
      workers.slice(0, threads).map((worker, thread) =>
        new Promise<number[]>((resolve) => {
          worker.onmessage = ({ data }) => resolve(data);
          worker.postMessage({ steps, thread, threads, arrivals } satisfies Order);
        })
      ),
    );
    return times;
  };
  const steps = stepsOf(entries);
  const contenders = [1, 2].map((threads) => ({ steps, run: together(threads) }));
  const rates = await takeTurns(rounds, contenders);
  // Empty steps time the barrier alone, which shows how fast a cache line moves between the cores.
  const meetings = await together(2)(Array(5000).fill({ phase: "search", first: 0, count: 0 }));
  console.log(`\nThe Workers pass a barrier in ${Math.round(median(meetings) * 1e6)} ns`);
  for (const worker of workers) worker.terminate();
  return rates;
}

/** An extra first round warms each contender up, and touches its memory. */
async function takeTurns(rounds: number, contenders: Contender[]): Promise<Rates[]> {
  const results = contenders.map((): Rates => new Map());
  for (let round = -1; round < rounds; round++) {
    for (const [index, { steps, run }] of contenders.entries()) {
      const times = await run(steps);
      if (round < 0) continue;
      const rates = steps.map((step, at) => ({
        ...step,
        rate: operationsOf(step) / times[at] / 1e3,
      }));
      for (const [phase, repeats] of Map.groupBy(rates, ({ phase }) => phase)) {
        const rate = median(repeats.map(({ rate }) => rate));
        results[index].set(phase, [...results[index].get(phase) ?? [], rate]);
      }
    }
  }
  return results;
}

function ratio(ours: number[], theirs: number[]): string {
  return median(ours.map((rate, round) => rate / theirs[round])).toFixed(2);
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

function printRow(name: string, cells: string[]): void {
  console.log(`  ${name.padEnd(26)}${cells.map((cell) => cell.padStart(16)).join("")}`);
}
