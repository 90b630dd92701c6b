/** A benchmark thread. It answers each task with its rate, in millions of operations a second. */
import { Runner, type Task, type Workload } from "./workload.ts";

export type Order =
  | { workload: Workload; start: number }
  /** Adds itself to `signal[0]`, and works for `ms` once that has reached `threads`. */
  | { task: Task; signal: Int32Array; threads: number; ms: number };

const STEP = 1024;
const scope = self as unknown as Worker;
let runner: Runner;

scope.onmessage = ({ data: order }: MessageEvent<Order>) => {
  if ("workload" in order) {
    runner = new Runner(order.workload, order.start);
    return;
  }
  Atomics.add(order.signal, 0, 1);
  while (Atomics.load(order.signal, 0) < order.threads) {
    // Spins, so that the threads start at the same instant.
  }
  const start = performance.now();
  let operations = 0;
  while (performance.now() - start < order.ms) {
    runner.run(order.task, STEP);
    operations += STEP;
  }
  scope.postMessage(operations / (performance.now() - start) / 1e3);
};
