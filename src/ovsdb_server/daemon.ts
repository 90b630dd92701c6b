/**
 * `--detach` and `--monitor`. The runtime cannot fork, so each starts this command line again,
 * with a variable that tells the new process which part it plays.
 * @module
 */
import { openLibc } from "../base/libc.ts";
import type { Logger } from "../base/logger.ts";
import { print } from "../base/output.ts";
import { encodeUtf8 } from "../base/text.ts";

const ROLE_VARIABLE = "OVSAGENT_DAEMON_ROLE";
const AT_EXECFN = 31, O_RDWR = 2;
/** A server that was told to stop, or was killed on purpose, stays stopped. */
const CRASH_SIGNALS = ["SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGTRAP", "SIGXCPU"];
const MIN_RESTART_INTERVAL_MS = 10_000;

const STOP_SIGNALS = [["SIGHUP", 1], ["SIGINT", 2], ["SIGTERM", 15]] as const;

/** `first` is what the user started. `detached` and `monitored` were started by one of us. */
export type Role = "first" | "detached" | "monitored";

const libc = openLibc({
  getauxval: { parameters: ["u32"], result: "pointer" },
  setsid: { parameters: [], result: "i32" },
  open: { parameters: ["buffer", "i32"], result: "i32" },
  dup2: { parameters: ["i32", "i32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
});

/** Call once: the commands that we run must not inherit the role. */
export function takeRole(): Role {
  const role = Deno.env.get(ROLE_VARIABLE);
  Deno.env.delete(ROLE_VARIABLE);
  if (role === "detached") libc.setsid();
  return role === "detached" || role === "monitored" ? role : "first";
}

/** A signal that we were started to ignore, as by `nohup`, stays ignored. */
export function onStopSignal(stop: () => void): void {
  const [, mask] = /^SigIgn:\s*\w*(\w{4})$/m.exec(Deno.readTextFileSync("/proc/self/status"))!;
  for (const [name, number] of STOP_SIGNALS) {
    if ((parseInt(mask, 16) & 1 << number - 1) === 0) Deno.addSignalListener(name, stop);
  }
}

/** Resolves to 0 once the daemon serves, or to its status if it gave up. It has said why. */
export async function detach(): Promise<number> {
  const daemon = startAgain("detached", "piped");
  return await isReady(daemon) ? 0 : (await daemon.status).code || 1;
}

/** Tells the process that waits in `detach` or `monitor`, and lets go of its terminal. */
export function reportReady(): void {
  try {
    print("\n");
  } catch {
    // It was interrupted while it waited, which is no reason to stop serving.
  }
  const devNull = libc.open(encodeUtf8("/dev/null\0"), O_RDWR);
  for (const standardFd of [0, 1, 2]) libc.dup2(devNull, standardFd);
  libc.close(devNull);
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
    const server = startAgain("monitored", isDetached ? "piped" : "inherit");
    stop = () => server.kill("SIGTERM");
    if (isDetached && await isReady(server) && restarts === 0) reportReady();
    else if (isDetached && restarts === 0) stopping = true; // The user still waits for a status.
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

function startAgain(role: Role, stdout: "piped" | "inherit"): Deno.ChildProcess {
  // Not Deno.execPath(), which resolves the link whose name picks the command and shows in pidof.
  const program = Deno.UnsafePointerView.getCString(libc.getauxval(AT_EXECFN)!);
  const args = Deno.readTextFileSync("/proc/self/cmdline").split("\0").slice(1, -1);
  const env = { [ROLE_VARIABLE]: role };
  return new Deno.Command(program, { args, env, stdin: "null", stdout, stderr: "inherit" }).spawn();
}

async function isReady(child: Deno.ChildProcess): Promise<boolean> {
  const reader = child.stdout.getReader();
  const { done } = await reader.read();
  await reader.cancel();
  return !done;
}
