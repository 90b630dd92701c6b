/** Checks of the configuration, of procd's service, and of the agent itself. @module */
import { UserError } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import { VERSION } from "../../base/version.ts";
import { NoAnswer } from "../../client/transport.ts";
import type { CheckpointStatus } from "../../features/checkpoint/reports.ts";
import { type Config, loadConfig } from "../config.ts";
import { capitalized, failed, faultsOr, ok, skipped, type Verdict, warning } from "./finding.ts";
import { isOpenWrt, type Machine, readTheLog, restartIt, type Router, statusOf } from "./router.ts";

const INIT_SCRIPT = "/etc/init.d/ovsagent";

/** A fault of the seed may quote a row, and so a password. Only its place is shown. */
export function configurationFault({ message }: UserError, config?: Config): Verdict {
  const check = "`ovsagent serve --check`";
  const seed = config?.seed;
  if (seed === undefined || !message.includes(seed)) {
    return failed(`The agent cannot start: ${message}`, `correct that, and run ${check}`);
  }
  const line = /^(:\d+)*/.exec(message.slice(message.indexOf(seed) + seed.length))![0];
  return failed(
    `The agent cannot start, because of its seed ${seed}${line}`,
    `run ${check} for the reason`,
  );
}

/** A running agent has its file as it was at the start. The next boot reads it as it is now. */
export function checkConfiguration(router: Router): Verdict {
  const { config: { path }, agent, whyNoBoot } = router;
  if (whyNoBoot !== undefined) return configurationFault(whyNoBoot, router.config);
  if (path === undefined) return ok("There is no file, so the defaults apply");
  try {
    loadConfig(path);
  } catch (error) {
    if (error instanceof UserError) return configurationFault(error);
    throw error;
  }
  const ageSeconds = (Date.now() - Deno.statSync(path).mtime!.getTime()) / 1000;
  // A file from the future only shows that the clock is not set.
  if (agent === undefined || ageSeconds < 0 || ageSeconds > agent.status.uptimeSeconds) {
    return ok(path);
  }
  const fix = isOpenWrt(router) ? `run \`${INIT_SCRIPT} reload\`` : restartIt(router);
  return warning(`${path} has changed since the agent started`, fix);
}

type Instances = Record<string, { running?: boolean }>;

export async function checkService(router: Router): Promise<Verdict | Verdict[]> {
  if (!isOpenWrt(router)) return skipped("This is not OpenWrt");
  if (!exists(router.root + INIT_SCRIPT)) {
    return failed("The service is not installed", "install the package, or run `deploy`");
  }
  const services = await router.bus.call("service", "list", { name: "ovsagent" });
  const { instances = {} } = (services.ovsagent ?? {}) as { instances?: Instances };
  const [managers, agents] = [true, false].map((isManager) =>
    Object.entries(instances).filter(([name]) => name.startsWith("manager-") === isManager)
  );
  return faultsOr([
    !isEnabled(router) &&
    failed("The service will not start at the next boot", `run \`${INIT_SCRIPT} enable\``),
    router.agent !== undefined && !agents.some(([, { running }]) => running) && warning(
      "The agent was not started by procd, so nothing restarts it",
      `stop it, and run \`${INIT_SCRIPT} start\``,
    ),
    ...managers.map(([name, { running }]) =>
      !running && warning(
        `The ${name.replace("-", " ")} is not running`,
        `read \`logread -e ${name.replace("manager", "ovsagent")}\``,
      )
    ),
  ], `It starts at boot${managers.length > 0 ? `, with ${managers.length} managers` : ""}`);
}

function isEnabled({ root }: Machine): boolean {
  const links = exists(`${root}/etc/rc.d`) ? [...Deno.readDirSync(`${root}/etc/rc.d`)] : [];
  return links.some(({ name }) => /^S\d+ovsagent$/.test(name));
}

export function checkAgent(router: Router): Verdict | Verdict[] {
  if (router.agent === undefined) {
    const { whyDown } = router;
    if (whyDown instanceof NoAnswer) {
      const fix = `ask again in a minute. If it is still stuck, ${restartIt(router)}`;
      return failed(`The agent is stuck or very busy: ${whyDown.message}`, fix);
    }
    const fix = isOpenWrt(router)
      ? `${restartIt(router)}. If it stops again, ${readTheLog(router)}`
      : "run `ovsagent serve`";
    return failed(`The agent is down: ${whyDown?.message}`, fix);
  }
  const { open } = statusOf<CheckpointStatus>(router, "checkpoint") ?? {};
  const when = open?.secondsLeft == null ? "" : ` in ${open.secondsLeft} s`;
  return faultsOr([
    open && warning(
        `A change is not confirmed, and will be undone${when}`,
        open.remote === null
          ? "run `ovsagent confirm` to keep it"
          : `wait for ${open.remote} to answer, or run \`ovsagent confirm\``,
      ) || undefined,
  ], `${VERSION} has run for ${router.agent.status.uptimeSeconds} s`);
}

/** The kinds of problem that mean lost rows, or protection that is not in force. */
const GRAVE_KINDS = ["restore", "persist", "enforce", "start"];

/** Reports the problems of `status` whose kind is not in `reportedElsewhere`. */
export function checkProblems(router: Router, reportedElsewhere: readonly string[]): Verdict[] {
  if (router.database === undefined) return [skipped("The rows cannot be read")];
  const rules = "`ovsagent flow dump` shows what became of each rule";
  const settings = "`ovsagent settings` shows why. Correct or delete the row, or start the service";
  const fixes: Record<string, string> = {
    forwards: settings,
    reservations: settings,
    restore: "`ovsagent psm list` shows the rows, and `ovsagent psm discard` removes them",
    persist: "make space on the flash, or make it writable",
    enforce: `correct the cause that is named. ${rules}`,
    tags: `correct the tag. ${rules}`,
    bridge: 'correct the rule, or "bridges" in the configuration',
    start: `correct the cause that is named, and ${restartIt(router)}`,
    log: `make space in ${router.config.runDir}`,
    remote: 'correct the Manager row, or "remotes" and "tls" in the configuration',
    opensync: "take OpenSync's own `psm --restore` out of its start scripts",
    bug: `${readTheLog(router)}, and send the error with this report`,
  };
  const unread = router.unreadTables?.join(", ");
  const verdicts = faultsOr(
    router.problems.filter(({ kind }) => !reportedElsewhere.includes(kind)).map(({ kind, text }) =>
      (GRAVE_KINDS.includes(kind) ? failed : warning)(
        capitalized(text),
        fixes[kind] ?? `correct the cause that is named, or ${readTheLog(router)}`,
      )
    ),
    router.agent
      ? "The agent reports no other problem"
      : `The ${unread ? "other " : ""}stored rows can be restored`,
  );
  if (!unread) return verdicts;
  return [skipped(`Only the agent checks this many rows of ${unread}`), ...verdicts];
}
