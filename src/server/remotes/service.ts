/**
 * Keeps the remotes in step with the settings and the rows, and writes their state back. It loads
 * nothing for TCP or TLS, and sets no timer, until a remote needs it.
 * @module
 */
import { systemClock } from "../../base/clock.ts";
import { command, type ControlCommand } from "../../base/control_command.ts";
import { messageOf, UserError } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import type { Json } from "../../json/json.ts";
import type { Server } from "../server.ts";
import { Dialer } from "./dialer.ts";
import type { Endpoint, EndpointContext } from "./endpoint.ts";
import { Listening } from "./listening.ts";
import type { RemoteOptions } from "./manager_row.ts";
import { checkRemote, checkTlsSettings, Plan, type PlannedRemote } from "./plan.ts";
import type { RemoteStatus } from "./status_text.ts";
import { isLoopback } from "../../net/target.ts";
import type { CredentialFiles, Credentials } from "../../net/tls_credentials.ts";
import type { TlsSettings } from "../../net/tls_settings.ts";

/** Changes within this time share one write, so a burst of connections costs few commits. */
const STATUS_DELAY_MS = 100;
/** How often the seconds in `status` are brought up to date. */
const STATUS_REFRESH_MS = 5000;

export interface RemotesOptions {
  readonly server: Server;
  /** In the syntax of ovsdb-server's `--remote`. */
  readonly remotes: readonly string[];
  readonly tls?: TlsSettings;
  readonly logger: Logger;
  /** Where relative socket paths start. */
  readonly runDir: string;
}

export interface RemotesService {
  readonly commands: ControlCommand[];
  /** A RemoteStatus for each remote. */
  status(): Json;
  /**
   * Call after adding or removing a database. Resolves once each listener is bound, or has failed
   * and will be tried again.
   */
  refresh(): Promise<void>;
  stop(): void;
}

/** Opens nothing until `refresh`. Throws a UserError for a setting that could never work. */
export function prepareRemotes(options: RemotesOptions): RemotesService {
  const { server, remotes, tls = {} } = options;
  for (const spec of remotes) checkRemote(spec, tls, server.databases);
  checkTlsSettings(tls, server.databases);
  return new Remotes(options);
}

/** `prepareRemotes`, and then `refresh`. */
export async function startRemotes(options: RemotesOptions): Promise<RemotesService> {
  const remotes = prepareRemotes(options);
  await remotes.refresh();
  return remotes;
}

class Remotes implements RemotesService {
  readonly commands: ControlCommand[] = [
    command("ovsdb-server/list-remotes", "", () => {
      return [...this.#specs].sort().map((spec) => `${spec}\n`).join("");
    }),
    command("ovsdb-server/add-remote", "REMOTE", ([spec]) => {
      checkRemote(spec, this.options.tls ?? {}, this.options.server.databases);
      this.#specs.add(spec);
      return this.refresh();
    }),
    command("ovsdb-server/remove-remote", "REMOTE", ([spec]) => {
      if (!this.#specs.delete(spec)) throw new UserError("no such remote");
      return this.refresh();
    }),
  ];
  readonly #specs: Set<string>;
  readonly #running = new Map<string, { endpoint: Endpoint; options: RemoteOptions }>();
  #plan?: Plan;
  #credentialFiles?: CredentialFiles;
  #stopObserving: (() => void)[] = [];
  #refreshTimer?: ReturnType<typeof setTimeout>;
  #statusSoonTimer?: ReturnType<typeof setTimeout>;
  #statusLaterTimer?: ReturnType<typeof setTimeout>;
  #stopped = false;

  constructor(private readonly options: RemotesOptions) {
    this.#specs = new Set(options.remotes);
  }

  status(): Json {
    const running = [...this.#running].map(([target, { endpoint }]): RemoteStatus => {
      const { connections, state, listening, boundPort, lastError } = endpoint.status();
      const shown = state ?? (listening ? "LISTENING" : "BACKOFF");
      return { target, state: shown, connections, boundPort, lastError };
    });
    const refused = [...this.#plan?.problems ?? []].map((lastError): RemoteStatus => {
      return { state: "REFUSED", connections: 0, lastError };
    });
    return [...running, ...refused];
  }

  async refresh(): Promise<void> {
    if (this.#stopped) return;
    clearTimeout(this.#refreshTimer);
    this.#refreshTimer = undefined;
    const { server, tls = {}, runDir, logger } = this.options;
    const previous = this.#plan;
    const plan = this.#plan = new Plan(this.#specs, tls, server.databases, runDir);
    for (const problem of plan.problems) if (!previous?.problems.has(problem)) logger.warn(problem);
    this.#observe(plan);
    this.#carryOut(plan, JSON.stringify(plan.tls) !== JSON.stringify(previous?.tls));
    this.#writeStatusSoon();
    await Promise.all([...this.#running.values()].map(({ endpoint }) => endpoint.started));
  }

  stop(): void {
    this.#stopped = true;
    [this.#refreshTimer, this.#statusSoonTimer, this.#statusLaterTimer].forEach(clearTimeout);
    for (const stopObserving of this.#stopObserving) stopObserving();
    for (const { endpoint } of this.#running.values()) endpoint.stop();
    this.#running.clear();
  }

  #observe({ tables, problems }: Plan): void {
    for (const stopObserving of this.#stopObserving.splice(0)) stopObserving();
    if (tables.size === 0 && problems.size === 0) return;
    // Later, so that a peer that removes its own remote still gets its reply.
    const refreshSoon = () => this.#refreshTimer ??= setTimeout(() => this.refresh(), 0);
    this.#stopObserving = [...this.options.server.databases.values()].map((database) =>
      database.observe({
        committed: ({ changes }) => changes.some(({ table }) => tables.has(table)) && refreshSoon(),
        converted: refreshSoon,
      })
    );
  }

  #carryOut({ remotes }: Plan, tlsChanged: boolean): void {
    for (const [name, { endpoint, options }] of this.#running) {
      const wanted = remotes.get(name)?.options;
      // A session keeps the rights that it began with, so new rights need new sessions.
      if (wanted?.readOnly === options.readOnly && wanted.dscp === options.dscp) continue;
      this.options.logger.info(`${name}: ${wanted ? "its options changed" : "no longer wanted"}`);
      endpoint.stop();
      this.#running.delete(name);
    }
    for (const [name, remote] of remotes) {
      const endpoint = this.#running.get(name)?.endpoint ?? this.#open(name, remote);
      this.#running.set(name, { endpoint, options: remote.options });
      endpoint.setTiming(remote.options);
      if (tlsChanged && remote.target.transport === "ssl") endpoint.retryNow();
    }
  }

  #open(name: string, { target, options: { readOnly, dscp } }: PlannedRemote): Endpoint {
    const { server, logger } = this.options;
    if (target.transport === "tcp" && !isLoopback(target.host)) {
      logger.warn(`${name}: plain TCP beyond loopback has no authentication and no encryption`);
    }
    const context: EndpointContext = {
      name,
      dscp,
      clock: systemClock,
      logger,
      accept: (stream) => server.accept(stream, { readOnly }),
      credentials: () => this.#credentials(),
      onChange: () => this.#writeStatusSoon(),
    };
    return target.passive ? new Listening(target, context) : new Dialer(target, context);
  }

  async #credentials(): Promise<Credentials> {
    const { CredentialFiles } = await import("../../net/tls_credentials.ts");
    this.#credentialFiles ??= new CredentialFiles(this.options.logger);
    return this.#credentialFiles.read(this.#plan!.tls);
  }

  #writeStatusSoon(): void {
    if (this.#stopped || this.#plan!.rows.length === 0) return;
    this.#statusSoonTimer ??= setTimeout(() => this.#writeStatus(), STATUS_DELAY_MS);
  }

  #writeStatus(): void {
    [this.#statusSoonTimer, this.#statusLaterTimer].forEach(clearTimeout);
    this.#statusSoonTimer = undefined;
    // A row may have a new target by now, which must not get the state of the old one.
    if (this.#refreshTimer !== undefined) this.refresh();
    let isDue = false;
    for (const { row, name = "", refusal } of this.#plan!.rows) {
      const status = this.#running.get(name)?.endpoint.status() ??
        { connections: 0, lastError: refusal };
      isDue ||= status.connectedAtMs !== undefined;
      try {
        row.writeStatus(status);
      } catch (error) {
        isDue = true;
        this.options.logger.warn(messageOf(error));
      }
    }
    if (isDue) this.#statusLaterTimer = setTimeout(() => this.#writeStatus(), STATUS_REFRESH_MS);
  }
}
