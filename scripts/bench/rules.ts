/** The installed agent's time and peak memory with the costliest rules and tags. @module */
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/base/options.ts";
import { Router, startReport } from "./limits/router.ts";
import { installAgent } from "./ovsdb/servers.ts";
import { CASES, SETTINGS } from "./rules/cases.ts";

const HELP = `Usage: deno task bench rules [--only TEXT] [--program FILE]

--only runs the cases whose names contain TEXT.
`;

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, {
    only: { type: "string", default: "" },
    program: { type: "string" },
    help: { type: "boolean" },
  });
  if (values.help) return print(HELP);
  const program = values.program ?? await installAgent();
  const start = () => new Router(program, SETTINGS).start();
  const report = await startReport(await start());
  for (const { name, fill, change } of CASES.filter(({ name }) => name.includes(values.only))) {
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
