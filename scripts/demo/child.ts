/** The demo's child processes. Each ends when its stdin closes, so none outlives even a kill. @module */
import type { Namespace } from "../bench/forward/namespace.ts";
import { CHECKOUT, onExit, spawnTool } from "../build/task.ts";

interface Options {
  readonly space?: Namespace;
  readonly flags?: readonly string[];
}

/** Runs a script of this folder. */
export function startChild(
  script: string,
  args: readonly string[],
  { space, flags = [] }: Options,
): Deno.ChildProcess {
  const deno = [Deno.execPath(), "run", "--allow-all", `--config=${CHECKOUT}/deno.json`, ...flags];
  const command = [...deno, `${CHECKOUT}/scripts/demo/${script}`, ...args];
  const child = spawnTool(space?.wrap(...command) ?? command, { stdin: "piped" });
  let isRunning = true;
  child.status.then(() => isRunning = false);
  // Otherwise it could still be writing while its folder is removed.
  onExit(() => isRunning && child.kill("SIGKILL"));
  return child;
}

export function exitWithParent(): void {
  Deno.stdin.readable.pipeTo(new WritableStream()).finally(() => Deno.exit());
}
