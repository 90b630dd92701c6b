/** The installed agent's time and peak memory with the costliest rules and tags. @module */
import { readCaseOptions } from "./ovsdb/case_options.ts";
import { Router, startReport } from "./limits/router.ts";
import { CASES, SETTINGS } from "./rules/cases.ts";

export async function run(args: string[]): Promise<void> {
  const options = await readCaseOptions("rules", args);
  if (options === undefined) return;
  const { program, isWanted } = options;
  const start = () => new Router(program, SETTINGS).start();
  const report = await startReport(await start());
  for (const { name, fill, change } of CASES.filter(({ name }) => isWanted(name))) {
    const router = await start();
    router.measure();
    for (const operations of fill()) {
      if (!await router.offer(...operations)) break;
    }
    report(name, router);
    const isServed = await router.offer(...change.operations);
    report(`  ${change.name}${isServed ? "" : " (refused)"}`, router);
    await router.restart({ reboots: true });
    report("  boot", router);
    await router.stop();
  }
}
