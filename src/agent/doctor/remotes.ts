/** Checks of the controllers, and of the certificates with which the router meets them. @module */
import { leanClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { silentLogger } from "../../base/logger.ts";
import { describeFailure } from "../../net/failure.ts";
import { loadCredentials, loadSockets } from "../../net/loaders.ts";
import { isLoopback, type Target } from "../../net/target.ts";
import { hasTls } from "../../net/tls_settings.ts";
import { RENEWAL_SECONDS } from "../../server/remotes/remotes.ts";
import type { RemoteStatus } from "../../server/remotes/status_text.ts";
import { WantedRemotes } from "../../server/remotes/wanted_remotes.ts";
import { failed, faultsOr, ok, skipped, type Verdict, warning } from "./finding.ts";
import { type Router, statusOf } from "./router.ts";

const DIAL_MS = 4000;
const NO_ROWS = "It needs the rows, which cannot be read";

function wantedRemotes({ config, database }: Router): WantedRemotes | undefined {
  if (database === undefined) return undefined;
  const { peerName: _, ...tls } = config.tls ?? {};
  const databases = new Map([[database.schema.name, database]]);
  const defaults = { runDir: config.runDir, isStrict: true };
  return new WantedRemotes(config.remotes, tls, databases, defaults, silentLogger);
}

export async function checkControllers(router: Router): Promise<Verdict | Verdict[]> {
  const wanted = wantedRemotes(router);
  if (wanted === undefined) return skipped(NO_ROWS);
  const statuses = statusOf<RemoteStatus[]>(router, "remotes") ?? [];
  const verdicts = await Promise.all(
    Array.from(wanted.remotes, async ([name, { target }]) => {
      const status = statuses.find((it) => it.target === name);
      const isOpen = target.transport === "tcp" && !isLoopback(target.host);
      return [
        status ? judge(name, status) : await tryToReach(name, target),
        ...!isOpen ? [] : [
          warning(`${name} has no authentication and no encryption`, "use ssl: or pssl: instead"),
        ],
      ];
    }),
  );
  return verdicts.length === 0 ? skipped("No controller is set") : verdicts.flat();
}

function judge(name: string, { state, connections, lastError }: RemoteStatus): Verdict {
  if (state === "ACTIVE" || state === "IDLE") return ok(`${name} is connected`);
  if (state === "LISTENING") return ok(`${name} is listening, with ${connections} connected`);
  if (lastError === undefined) return warning(`${name} is still connecting`, "ask again shortly");
  return failed(`${name} is not connected: ${lastError}`, fixFor(lastError));
}

/** With the agent down, a plain TCP connection shows whether the controller is within reach. */
async function tryToReach(name: string, target: Target): Promise<Verdict> {
  if (target.passive) return skipped(`${name} listens only while the agent runs`);
  const { dial } = await loadSockets();
  const plain = target.transport === "ssl" ? { ...target, transport: "tcp" as const } : target;
  const credentials = () => Promise.reject(new Error("plain TCP needs no credentials"));
  const context = { name, logger: silentLogger, clock: leanClock, credentials };
  const signal = AbortSignal.timeout(DIAL_MS);
  try {
    (await dial(plain, context, signal)).close();
    return ok(`${name} is within reach`);
  } catch (error) {
    const reason = signal.aborted ? "Connection timed out" : describeFailure(error);
    return failed(`${name} is out of reach: ${reason}`, fixFor(reason));
  }
}

function fixFor(reason: string): string {
  if (/name resolution|not known|lookup/i.test(reason)) {
    return "check its name, and the router's DNS";
  }
  if (/certificate|private key|peerName/i.test(reason)) {
    return 'check the clock, "tls" in the configuration, and the CA that the controller trusts';
  }
  if (/refused|No such file/.test(reason)) return "start the controller, or correct its target";
  if (/in use|assign/.test(reason)) {
    return "stop the program that has the port, or correct the target";
  }
  return "check the WAN, and that no firewall on the way blocks the port";
}

export async function checkCertificates(router: Router): Promise<Verdict | Verdict[]> {
  if (router.config.tls === undefined) return skipped('The configuration has no "tls"');
  if (!hasTls()) return skipped("This runtime has no TLS");
  const wanted = wantedRemotes(router);
  if (wanted === undefined) return skipped(NO_ROWS);
  const { CredentialFiles } = await loadCredentials();
  const { parseCertificates } = await import("../../net/pem.ts");
  let credentials;
  try {
    credentials = new CredentialFiles(silentLogger).read(wanted.tls);
  } catch (error) {
    // A router may get its keys after its first start, so they matter only once a remote needs them.
    const isNeeded = [...wanted.remotes.values()].some(({ target }) => target.transport === "ssl");
    return (isNeeded ? failed : warning)(
      `TLS cannot be used: ${messageOf(error)}`,
      'put the key, its certificate and the CA where "tls" names them',
    );
  }
  const [own] = parseCertificates(credentials.options.cert);
  // A file may keep an old CA beside its successor, so the one that lasts longest counts.
  const authority = credentials.authorities
    .reduce((best, it) => Date.parse(it.validTo) > Date.parse(best.validTo) ? it : best);
  return faultsOr(
    [checkDates("The router's certificate", own), checkDates("The CA", authority)],
    `The router's certificate lasts until ${day(own.validTo)}, and the CA until ${
      day(authority.validTo)
    }`,
  );
}

function checkDates(
  what: string,
  { validFrom, validTo }: { validFrom: string; validTo: string },
): Verdict | undefined {
  const secondsLeft = (Date.parse(validTo) - Date.now()) / 1000;
  const renew = "replace its file. The agent uses the new one for its next connection";
  if (Date.parse(validFrom) > Date.now()) {
    return failed(`${what} is not valid until ${day(validFrom)}`, "set the router's clock");
  }
  if (secondsLeft <= 0) return failed(`${what} expired on ${day(validTo)}`, renew);
  if (secondsLeft < RENEWAL_SECONDS) return warning(`${what} expires on ${day(validTo)}`, renew);
}

function day(date: string): string {
  return new Date(date).toISOString().slice(0, 10);
}
