/** Joins PSM to the agent's database, its managers and its files. @module */
import { leanClock } from "../base/clock.ts";
import { exists, removeIfPresent } from "../base/files.ts";
import { watchFile } from "../base/file_watcher.ts";
import type { Logger } from "../base/logger.ts";
import { restoreOrder } from "../flow/database/restore_order.ts";
import type { ManagerHost } from "../manager/host.ts";
import { MARGINS } from "../ovsdb/margins.ts";
import { removeReplacedRows } from "../psm/foreign/replaced_rows.ts";
import type { Persister } from "../psm/persister.ts";
import type { Step } from "../psm/restore/plan.ts";
import { type PsmOptions, startPsm } from "../psm/service.ts";
import { DEFAULT_LIMITS, fitToHeap } from "../server/limits.ts";
import type { Config } from "./config.ts";
import type { Startup } from "./startup.ts";

type Files = Pick<PsmOptions, "store" | "unsavedList" | "aliasStore" | "afterErase">;

/** Restores the rows. Call it once the host has its managers, so that their checks judge the rows. */
export function startPersistence(
  config: Config,
  startup: Startup,
  host: ManagerHost,
  options: Files & { readonly logger: Logger },
): Promise<Persister> {
  // Lowering the limit must not cost stored rows that fit in the heap.
  const usualBytes = fitToHeap(DEFAULT_LIMITS).limits.databaseBytes;
  const databaseBytes = Math.max(config.limits.databaseBytes, usualBytes);
  return startPsm({
    ...startup,
    ...options,
    host,
    stateDir: config.stateDir,
    runDir: config.runDir,
    persist: config.persist,
    restoreBytes: MARGINS.restore * databaseBytes,
    order: mostWantedFirst,
    watchFile,
    clock: leanClock,
  });
}

/** The order in which rows get the memory: the router's own settings, then flow rules by priority. */
function mostWantedFirst(steps: readonly Step[]): Step[] {
  const isFlowRow = ({ table }: Step) => table.name.startsWith("Openflow_");
  const flowRows = steps.filter(isFlowRow).map((step) => ({
    step,
    table: step.table.name,
    get: (column: string) => step.values![step.table.schema.columnsByName.get(column)?.index ?? -1],
  }));
  const others = steps.filter((step) => !isFlowRow(step));
  return [...others, ...restoreOrder(flowRows).map(({ step }) => step)];
}

/** Removes the copies of rows that a crash, damage or a foreign store has left in `runDir`. */
export function removeRowCopies({ databaseFile, runDir }: Config): void {
  removeReplacedRows(runDir);
  const folder = databaseFile.replace(/[^/]*$/, "");
  if (!exists(folder)) return;
  for (const { name } of [...Deno.readDirSync(folder)]) {
    const path = folder + name;
    if (path.replace(/\.(tmp|unused|damaged(\.\d+)?)$/, "") !== databaseFile) continue;
    if (path !== databaseFile) removeIfPresent(path);
  }
}
