/** The signals that ask a server to stop. @module */

const STOP_SIGNALS = [["SIGHUP", 1], ["SIGINT", 2], ["SIGTERM", 15]] as const;

/** A signal that we were started to ignore, as by `nohup`, stays ignored. */
export function onStopSignal(stop: () => void): void {
  const [, mask] = /^SigIgn:\s*\w*(\w{4})$/m.exec(Deno.readTextFileSync("/proc/self/status"))!;
  for (const [name, number] of STOP_SIGNALS) {
    const isIgnored = (parseInt(mask, 16) & 1 << number - 1) !== 0;
    // Listening for one signal makes the runtime take over the others, so each needs a listener.
    Deno.addSignalListener(name, isIgnored ? () => {} : stop);
  }
}
