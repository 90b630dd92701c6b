/** Which cores a benchmark runs on. @module */
import { runTool } from "../../build/task.ts";

/**
 * Pins this process, and so every process that it starts, to one of its cores until disposed of.
 */
export async function pinToOneCore(): Promise<AsyncDisposable> {
  const status = Deno.readTextFileSync("/proc/self/status");
  const [, allowed, last] = /Cpus_allowed_list:\s*(.*?(\d+))$/m.exec(status)!;
  await allowCores(last);
  return { [Symbol.asyncDispose]: () => allowCores(allowed) };
}

export async function allowCores(list: string, pid = Deno.pid): Promise<void> {
  await runTool(["taskset", "--all-tasks", "--cpu-list", "--pid", list, `${pid}`]);
}
