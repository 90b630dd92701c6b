/** Timers. @module */

/** Merely naming `clearTimeout` makes Deno load its timers, which is a tenth of the agent's start. */
export function cancelTimer(timer: ReturnType<typeof setTimeout> | undefined): void {
  if (timer !== undefined) clearTimeout(timer);
}
