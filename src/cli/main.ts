/** The program's main thread. @module */
import { ignoreDebuggerSignal } from "../base/signals.ts";
import { KEEP_RUNNING } from "../base/tool.ts";
import { dispatch } from "./dispatch.ts";

export async function main(): Promise<void> {
  ignoreDebuggerSignal();
  const status = await dispatch(Deno.args);
  if (status !== KEEP_RUNNING) Deno.exit(status);
}
