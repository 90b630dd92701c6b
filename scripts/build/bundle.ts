/** The program as one JavaScript file, which is both the main module and its Workers. @module */
import { CHECKOUT, runTool, scratchFolder } from "./task.ts";

/** Resolves to the path of a new bundle. */
export async function buildBundle(entry = "main.ts"): Promise<string> {
  const bundle = `${scratchFolder()}/ovsagent.js`;
  // Minified, because each start and each Worker reads the whole text and keeps it in memory.
  const command = [Deno.execPath(), "bundle", "--minify", "--output", bundle, entry];
  await runTool(command, { cwd: CHECKOUT });
  return bundle;
}
