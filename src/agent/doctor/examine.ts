/** Runs the doctor's checks, in the agent or, while that is down, in the command's process. @module */
import { leanClock } from "../../base/clock.ts";
import { messageOf, UserError } from "../../base/errors.ts";
import { checkBridges, checkOffloads } from "./bridges.ts";
import {
  checkAccess,
  checkLease,
  checkPresence,
  checkRules,
  type Device,
  gatewayOf,
} from "./device.ts";
import { findDevice } from "./find_device.ts";
import {
  capitalized,
  failed,
  type Finding,
  findingOf,
  skipped,
  type Verdict,
  warning,
} from "./finding.ts";
import { checkIpv6 } from "./ipv6.ts";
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
import { checkDns, checkForwarding, checkNat } from "./routing.ts";
import { checkAgent, checkConfiguration, checkProblems, checkService } from "./service.ts";
import { checkWan, checkWanIfRouter, checkWanNames, uplinkDevice } from "./wan.ts";
import { readWay, type Way } from "./way.ts";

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
  problems: (router) => checkProblems(router, ["wan", "certificate", "bypass", "clock"]),
  bridge: checkBridges,
  offload: checkOffloads,
  wan: checkWanIfRouter,
  "wan names": checkWanNames,
  controller: checkControllers,
  certificates: checkCertificates,
};

/** In the order in which the device's packets meet them. */
async function deviceChecks(router: Router, who: string): Promise<Record<string, Check>> {
  const ofAgent = router.agent === undefined ? { agent: checkAgent } : undefined;
  let device: Device;
  try {
    device = await findDevice(router, who);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const verdict = failed(
      capitalized(error.message),
      fixForWho(router, who),
      "choose one under Devices",
    );
    return { ...ofAgent, device: () => verdict, wan: checkWan };
  }
  const gateway = gatewayOf(router, device);
  const way = gateway && readWay(router, gateway, uplinkDevice());
  const noGateway = skipped("The router has no IPv4 address on the device's bridge");
  const onWay = (check: (way: Way) => ReturnType<Check>): Check => async () =>
    way ? check(await way) : noGateway;
  return {
    ...ofAgent,
    device: () => checkPresence(device),
    lease: async () => checkLease(device, await way),
    access: () => checkAccess(router, device),
    rules: () => gateway ? checkRules(router, device, gateway) : noGateway,
    forwarding: onWay((way) => checkForwarding(router, way, device)),
    nat: onWay(checkNat),
    dns: onWay((way) => checkDns(router, way)),
    ipv6: () => checkIpv6(router, device),
    wan: checkWan,
  };
}

function fixForWho({ config }: Router, who: string): string {
  if (config.devices === undefined) return "turn the devices on in the configuration, and reload";
  return who.trim().startsWith("@")
    ? "name one of its members. `ovsagent devices groups` lists the groups"
    : "`ovsagent devices` lists them. One that is not there has never reached the router";
}

/** Checks the router, or with `who` that device's way to the Internet. */
export async function examine(router: Router, who?: string, isPlain = false): Promise<Finding[]> {
  const checks = who === undefined ? ROUTER_CHECKS : await deviceChecks(router, who);
  const findings = Object.entries(checks).map(async ([name, check]) =>
    [await runCheck(check, router)].flat().map((verdict) => findingOf(name, verdict, isPlain))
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
    return warning(
      `It could not be checked: ${messageOf(error)}`,
      fix,
      "look under Status, System Log",
    );
  } finally {
    cancel();
  }
}
