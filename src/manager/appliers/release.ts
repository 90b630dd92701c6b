/** Takes back what an applier has put into the router, when the agent stops applying for good. @module */
import { sleep, systemClock as clock } from "../../base/clock.ts";
import type { Logger } from "../../base/logger.ts";
import { Bus } from "../../openwrt/ubus/bus.ts";
import { appliedFile, type ApplierDefinition, PAUSE_MS } from "./applier.ts";
import { Round } from "./round.ts";

/** Rejects with a UserError, and can then be tried again. */
export async function releaseApplier(
  { name, load }: ApplierDefinition,
  runDir: string,
  logger: Logger,
): Promise<void> {
  const file = appliedFile(runDir, name);
  const { ubusSocket } = file.read() ?? {};
  if (ubusSocket === undefined) return;
  const bus = new Bus(ubusSocket, clock, logger);
  try {
    const pause = () => sleep(clock, PAUSE_MS);
    const applier = new (await load())({ bus, clock, logger, runDir, pause });
    const apply = await applier.plan(new Round([]));
    await apply();
    applier.unhook?.();
    file.remove();
  } finally {
    bus.close();
  }
}
