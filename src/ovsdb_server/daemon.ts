/**
 * `--detach` and `--monitor`. The runtime cannot fork, so each starts this command line again,
 * with a variable that tells the new process which part it plays.
 * @module
 */
import { openLibc } from "../base/libc.ts";
import type { Logger } from "../base/logger.ts";
import { writeAll } from "../base/output.ts";
import { onStopSignal } from "../base/signals.ts";

const ROLE_VARIABLE = "OVSAGENT_DAEMON_ROLE";
const AT_EXECFN = 31;
/** A byte that no message holds. */
const READY = 0;
/** A server that was told to stop, or was killed on purpose, stays stopped. */
const CRASH_SIGNALS = ["SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP", "SIGXCPU"];
const MIN_RESTART_INTERVAL_MS = 10_000;

/** `first` is what the user started. `detached` and `monitored` were started by one of us. */
export type Role = "first" | "detached" | "monitored";

const libc = openLibc({
  getauxval: { parameters: ["u32"], result: "pointer" },
  setsid: { parameters: [], result: "i32" },
});

/** Call once: the commands that we run must not inherit the role. */
export function takeRole(): Role {
  const role = Deno.env.get(ROLE_VARIABLE);
  Deno.env.delete(ROLE_VARIABLE);
  if (role === "detached") libc.setsid();
  return role === "detached" || role === "monitored" ? role : "first";
}

/** Resolves to 0 once the daemon serves, or to its status if it gave up. It has said why. */
export async function detach(): Promise<number> {
  const daemon = startAgain("detached", true);
  return await isReady(daemon) ? 0 : (await daemon.status).code || 1;
}

/** Tells the process that waits in `detach` or `monitor`, which then stops reading our stderr. */
export function reportReady(): void {
  relay(Uint8Array.of(READY));
}

/** Runs the server, and again after each crash. Resolves to its last status. */
export async function monitor(isDetached: boolean, logger: Logger): Promise<number> {
  let stop = () => {};
  let stopping = false;
  onStopSignal(() => {
    stopping = true;
    stop();
  });
  for (let restarts = 0, restartedMs = -Infinity; !stopping; restarts++) {
    const server = startAgain("monitored", isDetached);
    stop = () => server.kill("SIGTERM");
    const failedToStart = isDetached && !await isReady(server);
    if (restarts === 0 && failedToStart) return (await server.status).code;
    if (restarts === 0 && isDetached) reportReady();
    const { code, signal } = await server.status;
    if (stopping || !CRASH_SIGNALS.includes(signal ?? "")) return code;
    logger.error(`process ${server.pid} died of ${signal}; starting it again`);
    await new Promise<void>((resolve) => {
      stop = resolve;
      setTimeout(resolve, Math.max(0, restartedMs + MIN_RESTART_INTERVAL_MS - performance.now()));
    });
    restartedMs = performance.now();
  }
  return 0;
}

/** The runtime can never let go of a stream that it inherits, so a daemon gets none of the user's. */
function startAgain(role: Role, isDetached: boolean): Deno.ChildProcess {
  // Not Deno.execPath(), which resolves the link whose name picks the command and shows in pidof.
  const program = Deno.UnsafePointerView.getCString(libc.getauxval(AT_EXECFN)!);
  return new Deno.Command(program, {
    args: Deno.readTextFileSync("/proc/self/cmdline").split("\0").slice(1, -1),
    env: { [ROLE_VARIABLE]: role },
    ...isDetached && { stdin: "null", stdout: "null", stderr: "piped" },
  }).spawn();
}

/** Passes on what the child says until it is ready or has ended. */
async function isReady(child: Deno.ChildProcess): Promise<boolean> {
  for await (const chunk of child.stderr) {
    const end = chunk.indexOf(READY);
    relay(end < 0 ? chunk : chunk.subarray(0, end));
    if (end >= 0) return true;
  }
  return false;
}

function relay(bytes: Uint8Array): void {
  try {
    writeAll(Deno.stderr, bytes);
  } catch {
    // Nobody waits any more, which is no reason to stop serving.
  }
}
