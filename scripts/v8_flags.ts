/** The V8 settings of every form: the checkout, `install`, `compile` and the packages. @module */

/** The cap on V8's old space, in MiB. Reaching it ends the process; $OVSAGENT_HEAP_MB moves it. */
export const DEFAULT_HEAP_MB = 64;

/** The value of `--v8-flags`. Each flag must also exist in Deno 1.41's V8, which is 12.1. */
export function v8Flags(heapMb: string): string {
  return [
    "--max-semi-space-size=1",
    `--max-old-space-size=${heapMb}`,
    "--expose-gc",
    "--no-parallel-scavenge",
  ].join(",");
}

/**
 * A compiled binary takes V8's flags from nowhere but itself, so it gets the highest cap that
 * $OVSAGENT_HEAP_MB could name. A low cap is also what makes V8 grow its heap in small steps, so
 * that has to be asked for.
 */
export const COMPILED_V8_FLAGS = `${v8Flags("99999")},--heap-growing-percent=30`;
