/** The V8 settings of every form: the checkout, `install`, `compile` and the packages. @module */

/**
 * The agent's cap on V8's old space, in MiB, and the least that any other command gets. Reaching it
 * ends the process; $OVSAGENT_HEAP_MB moves it.
 */
export const DEFAULT_HEAP_MB = 64;

const MEMORY_FLAGS = [
  "--max-semi-space-size=1",
  // Under a high cap, V8 would let garbage grow the heap in large steps.
  "--heap-growing-percent=30",
  "--expose-gc",
  "--no-parallel-scavenge",
  // Once V8 takes sessions to be long-lived, each stays in the heap until a full collection.
  "--no-allocation-site-pretenuring",
];

/** V8's own thresholds would leave a request's code uncompiled for its first 16,000 runs. */
const COMPILER_FLAGS = [
  "--invocation-count-for-maglev=150",
  "--minimum-invocations-after-ic-update=30",
  // TurboFan's own work is up to half of a bulk load. A later start saves more of that, but from
  // 6,000 on it slows a run of 10,000 inserts or short connections by about a tenth.
  "--invocation-count-for-turbofan=4500",
  // The loops of a start or a bulk load are over before their compiled code is ready.
  "--invocation-count-for-maglev-osr=1000",
  "--invocation-count-for-osr=50000",
];

/** Each of these flags must also exist in Deno 1.41's V8, which is 12.1. */
function commonFlags(heapMb: string): string {
  return [`--max-old-space-size=${heapMb}`, ...MEMORY_FLAGS, ...COMPILER_FLAGS].join(",");
}

/** The value of `--v8-flags`. Maglev starts so early that Sparkplug would only take memory. */
export function v8Flags(heapMb: string): string {
  return `${commonFlags(heapMb)},--no-sparkplug`;
}

/**
 * A compiled binary takes V8's flags from nowhere but itself, so it gets the highest cap that
 * $OVSAGENT_HEAP_MB could name. Sparkplug stays on, because Deno 1.41 runs without Maglev.
 */
export const COMPILED_V8_FLAGS = commonFlags("99999");
