/** Takes back what the features have put into the router. No manager may be running. @module */
import { isExpected } from "../base/linux.ts";
import { silentLogger } from "../base/logger.ts";
import { FEATURES } from "./features.ts";

/** Returns a line for each thing that may be left. One failure does not stop the other features. */
export async function releaseFeatures(runDir: string): Promise<string[]> {
  const failures: string[] = [];
  const logger = { ...silentLogger, warn: (line: string) => void failures.push(line) };
  for (const { name, release } of FEATURES) {
    try {
      await release?.(runDir, logger);
    } catch (error) {
      if (!isExpected(error)) throw error;
      failures.push(`the ${name} may still be in force: ${error.message}`);
    }
  }
  return failures;
}
