/** Runs the doctor's checks, in the agent or, while that is down, in the command's process. @module */
import { leanClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { type Finding, type Verdict, warning } from "./finding.ts";
import {
  checkClock,
  checkFlash,
  checkKernel,
  checkMemory,
  checkRuntime,
  checkSystem,
} from "./machine.ts";
import { checkCertificates, checkControllers } from "./remotes.ts";
import { readTheLog, type Router } from "./router.ts";
import { checkAgent, checkConfiguration, checkProblems, checkService } from "./service.ts";
import { checkWanIfRouter, checkWanNames } from "./wan.ts";

export type Check = (router: Router) => Verdict | Verdict[] | Promise<Verdict | Verdict[]>;

/** The checks run at once, so all of them end well before a caller gives up on the agent. */
const CHECK_MS = 7000;

const ROUTER_CHECKS: Record<string, Check> = {
  system: checkSystem,
  kernel: checkKernel,
  runtime: checkRuntime,
  flash: checkFlash,
  memory: checkMemory,
  clock: checkClock,
  configuration: checkConfiguration,
  service: checkService,
  agent: checkAgent,
  problems: (router) => checkProblems(router, ["wan", "certificate"]),
  wan: checkWanIfRouter,
  "wan names": checkWanNames,
  controller: checkControllers,
  certificates: checkCertificates,
};

/** Checks the router, or with `who` that device's way to the Internet. */
export async function examine(router: Router, _who?: string): Promise<Finding[]> {
  const findings = Object.entries(ROUTER_CHECKS).map(async ([name, check]) =>
    [await runCheck(check, router)].flat().map((verdict) => ({ name, ...verdict }))
  );
  return (await Promise.all(findings)).flat();
}

/** The doctor is run on routers that are broken, so one check's failure must not hide the others. */
async function runCheck(check: Check, router: Router): Promise<Verdict | Verdict[]> {
  const { promise: timeLimit, reject } = Promise.withResolvers<never>();
  const cancel = leanClock.after(
    CHECK_MS,
    () => reject(new Error("there was no answer in time")),
  );
  try {
    return await Promise.race([check(router), timeLimit]);
  } catch (error) {
    const fix = Deno.uid() === 0 ? `correct that, or ${readTheLog(router)}` : "run this as root";
    return warning(`It could not be checked: ${messageOf(error)}`, fix);
  } finally {
    cancel();
  }
}
