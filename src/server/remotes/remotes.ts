/**
 * The remotes of one server, kept in step with the settings and with the rows of its databases.
 * Nothing is loaded for TCP or TLS, and no timer is set, until a remote needs it.
 * @module
 */
import type { Clock } from "../../base/clock.ts";
import { command, type ControlCommand } from "../../base/control_command.ts";
import { messageOf, UserError } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import type { ManagerDatabase, Problem } from "../../manager/manager.ts";
import { loadCredentials } from "../../net/loaders.ts";
import { requiredNames } from "../../net/peer_names.ts";
import { isLoopback, type Target } from "../../net/target.ts";
import type { CredentialFiles } from "../../net/tls_credentials.ts";
import type { TlsSettings } from "../../net/tls_settings.ts";
import type { Server } from "../server.ts";
import type { Controller } from "./controllers.ts";
import { Dialer } from "./dialer.ts";
import type { Endpoint, EndpointContext, EndpointStatus } from "./endpoint.ts";
import { Listening } from "./listening.ts";
import type { ManagerRow, RemoteOptions } from "./manager_row.ts";
import type { RemoteStatus } from "./status_text.ts";
import {
  checkRemote,
  checkRemoteSettings,
  type WantedRemote,
  WantedRemotes,
} from "./wanted_remotes.ts";

/** Our certificate is a problem for this long before it expires. */
export const RENEWAL_SECONDS = 30 * 86_400;

export interface RemotesOptions {
  readonly server: Server;
  /** In the syntax of ovsdb-server's `--remote`. */
  readonly remotes: readonly string[];
  readonly tls?: TlsSettings;
  /** Without this the CA alone decides who is admitted, as in Open vSwitch. */
  readonly names?: { readonly peerName?: string };
  /** Where relative socket paths start. */
  readonly runDir: string;
  /** Returns why the program cannot serve a target that is otherwise valid. */
  readonly whyRefused?: (target: Target) => string | undefined;
  /** Of the files of Unix sockets, less the umask. Default: 0o600. */
  readonly socketMode?: number;
  readonly clock: Clock;
  readonly logger: Logger;
  /** A control command has changed `specs`. */
  onSpecsChanged?(): void;
}

export class Remotes {
  readonly commands: ControlCommand[] = [
    command("ovsdb-server/list-remotes", "", () => {
      return [...this.specs].sort().map((spec) => `${spec}\n`).join("");
    }),
    command("ovsdb-server/add-remote", "REMOTE", ([spec]) => {
      checkRemote(spec, this.#tls, this.#databases);
      this.specs.add(spec);
      this.options.onSpecsChanged?.();
      return this.refresh();
    }),
    command("ovsdb-server/remove-remote", "REMOTE", ([spec]) => {
      if (!this.specs.delete(spec)) throw new UserError("no such remote");
      this.options.onSpecsChanged?.();
      return this.refresh();
    }),
  ];
  readonly specs: Set<string>;
  readonly #tls: TlsSettings;
  readonly #databases = new Map<string, ManagerDatabase>();
  readonly #statusListeners = new Set<() => void>();
  readonly #running = new Map<string, { endpoint: Endpoint; options: RemoteOptions }>();
  #wanted?: WantedRemotes;
  #credentialFiles?: CredentialFiles;
  #isStale = true;
  #isStopped = false;

  /** Opens nothing until `refresh`. */
  constructor(private readonly options: RemotesOptions) {
    this.specs = new Set(options.remotes);
    this.#tls = options.tls ?? {};
  }

  /** Lets `db:` settings name the database. Returns the function that undoes this. */
  addDatabase(db: ManagerDatabase, onStatusChange: () => void): () => void {
    const { name } = db.schema;
    this.#databases.set(name, db);
    this.#statusListeners.add(onStatusChange);
    return () => {
      this.#databases.delete(name);
      this.#statusListeners.delete(onStatusChange);
    };
  }

  /** Throws a UserError for a setting that could never work. */
  checkSettings(): void {
    checkRemoteSettings(this.specs, this.#tls, this.#databases);
  }

  /** The tables of `db` that the remotes depend on. */
  tablesOf(db: ManagerDatabase): readonly string[] {
    return this.#wanted?.tables.get(db) ?? [];
  }

  /** The rows have changed, and the connections do not follow them yet. */
  get isStale(): boolean {
    return this.#isStale;
  }

  /** One of those tables has changed. */
  markStale(): void {
    this.#isStale = true;
  }

  /** Resolves once each listener is bound, or has failed and will be tried again. */
  async refresh(): Promise<void> {
    this.markStale();
    this.refreshIfStale();
    await Promise.all([...this.#running.values()].map(({ endpoint }) => endpoint.started));
    if (this.#wanted?.tls.certificate !== undefined || this.#usesTls) {
      await this.#loadCredentialFiles();
    }
  }

  refreshIfStale(): void {
    if (!this.#isStale || this.#isStopped) return;
    this.#isStale = false;
    const { runDir, whyRefused, logger, server: { isStrict } } = this.options;
    const defaults = { runDir, isStrict, whyRefused };
    const previous = this.#wanted;
    const wanted = new WantedRemotes(this.specs, this.#tls, this.#databases, defaults, logger);
    this.#wanted = wanted;
    for (const refusal of wanted.refusals) {
      if (!previous?.refusals.has(refusal)) logger.warn(refusal);
    }
    this.#closeUnwanted(wanted);
    this.#openWanted(wanted, JSON.stringify(wanted.tls) !== JSON.stringify(previous?.tls));
    this.#announceStatus();
  }

  /** The rows of `db` that describe remotes, each with the state of its remote. */
  rowsOf(db: ManagerDatabase): { row: ManagerRow; status: EndpointStatus }[] {
    const outcomes = this.#wanted?.rows.filter(({ row }) => row.db === db) ?? [];
    return outcomes.map(({ row, name = "", refusal }) => {
      const status = this.#running.get(name)?.endpoint.status();
      return { row, status: status ?? { connections: 0, lastError: refusal } };
    });
  }

  /** A remote that may change little or nothing could not fix a bad change, so it is no controller. */
  controller(name: string): Controller | undefined {
    const { endpoint, options } = this.#running.get(name) ?? {};
    return endpoint instanceof Dialer && !options!.role && !options!.readOnly
      ? endpoint
      : undefined;
  }

  status(): RemoteStatus[] {
    const running = [...this.#running].map(([target, { endpoint }]): RemoteStatus => {
      const { connections, state, listening, boundPort, lastError } = endpoint.status();
      const shown = state ?? (listening ? "LISTENING" : "BACKOFF");
      return { target, state: shown, connections, boundPort, lastError };
    });
    const refused = [...this.#wanted?.refusals ?? []].map((lastError): RemoteStatus => {
      return { state: "REFUSED", connections: 0, lastError };
    });
    return [...running, ...refused];
  }

  /** Returns the faults on our side. A controller that is down is not a problem of the router's. */
  problems(): Problem[] {
    const texts = [...this.#wanted?.refusals ?? []];
    for (const [name, { endpoint }] of this.#running) {
      const { listening, lastError, isCertificateRefused } = endpoint.status();
      if (listening === false && lastError) texts.push(`${name} cannot listen: ${lastError}`);
      if (isCertificateRefused) texts.push(`${name} cannot connect: ${lastError}`);
      if (this.#requiredNames(name)?.length === 0) {
        texts.push(`${name} admits nobody, since another remote has a role: set tls.peerName`);
      }
    }
    const files = this.#usesTls ? this.#credentialFiles : undefined;
    try {
      files?.read(this.#wanted!.tls);
      if (files?.whyStale !== undefined) texts.push(files.whyStale);
    } catch (error) {
      texts.push(`TLS remotes cannot be served: ${messageOf(error)}`);
    }
    return [...texts.map((text) => ({ kind: "remote", text })), ...this.#expiryProblems()];
  }

  /** Returns when our own certificate expires, in Unix seconds, or undefined if there is none. */
  certificateExpiry(): number | undefined {
    const certificate = this.#wanted?.tls.certificate;
    if (certificate === undefined) return undefined;
    if (this.#credentialFiles === undefined) this.#loadCredentialFiles();
    return this.#credentialFiles?.expiryOf(certificate);
  }

  stop(): void {
    this.#isStopped = true;
    for (const { endpoint } of this.#running.values()) endpoint.stop();
    this.#running.clear();
  }

  get #usesTls(): boolean {
    const remotes = [...this.#wanted?.remotes.values() ?? []];
    return remotes.some(({ target }) => target.transport === "ssl");
  }

  #expiryProblems(): Problem[] {
    const expiry = this.certificateExpiry() ?? Infinity;
    const secondsLeft = expiry - Date.now() / 1000;
    if (secondsLeft > RENEWAL_SECONDS) return [];
    const day = new Date(expiry * 1000).toISOString().split("T")[0];
    const text = `the router's certificate ${secondsLeft < 0 ? "expired" : "expires"} on ${day}`;
    return [{ kind: "certificate", text: `${text}: renew it` }];
  }

  /** Returns the names of which a remote's peer must have one, or undefined if any will do. */
  #requiredNames(name: string): string[] | undefined {
    const { names } = this.options;
    const { remotes, rows } = this.#wanted!;
    const remote = remotes.get(name);
    if (names === undefined || remote?.target.transport !== "ssl") return undefined;
    // A role counts even while its remote is refused: its certificates have been given out.
    const outranksRoles = !remote.options.role && rows.some(({ row }) => row.target && row.role);
    return requiredNames(remote.target, { ...names, outranksRoles });
  }

  #closeUnwanted({ remotes }: WantedRemotes): void {
    for (const [name, { endpoint, options }] of this.#running) {
      const wanted = remotes.get(name)?.options;
      if (wanted !== undefined && suitsOpenConnections(wanted, options)) continue;
      this.options.logger.info(`${name}: ${wanted ? "its options changed" : "no longer wanted"}`);
      endpoint.stop();
      this.#running.delete(name);
    }
  }

  #openWanted({ remotes }: WantedRemotes, tlsChanged: boolean): void {
    for (const [name, remote] of remotes) {
      const endpoint = this.#running.get(name)?.endpoint ?? this.#open(name, remote);
      this.#running.set(name, { endpoint, options: remote.options });
      endpoint.setTiming(remote.options);
      if (tlsChanged && remote.target.transport === "ssl") endpoint.retryNow();
      if (endpoint instanceof Listening) endpoint.closeUnwelcome();
    }
  }

  #open(name: string, { target, options }: WantedRemote): Endpoint {
    const { server, clock, logger, socketMode } = this.options;
    const { readOnly, role, dscp } = options;
    if (target.transport === "tcp" && !isLoopback(target.host)) {
      logger.warn(`${name}: plain TCP beyond loopback has no authentication and no encryption`);
    }
    if (target.transport === "ssl") this.#loadCredentialFiles(); // So that `problems` can try them.
    const context: EndpointContext = {
      name,
      clock,
      logger,
      dscp,
      socketMode,
      isConfined: server.isStrict && role !== undefined,
      accept(stream) {
        const remote = { name, commonName: stream.commonName, isDialled: !target.passive, role };
        return server.accept(stream, { readOnly, remote });
      },
      credentials: async () => (await this.#loadCredentialFiles()).read(this.#wanted!.tls),
      presentCredentials: async () =>
        (await this.#loadCredentialFiles()).readPresent(this.#wanted!.tls),
      requiredNames: () => this.#requiredNames(name),
      onChange: () => this.#announceStatus(),
    };
    return target.passive ? new Listening(target, context) : new Dialer(target, context);
  }

  async #loadCredentialFiles(): Promise<CredentialFiles> {
    const { CredentialFiles } = await loadCredentials();
    this.#credentialFiles ??= new CredentialFiles(this.options.logger);
    return this.#credentialFiles;
  }

  #announceStatus(): void {
    for (const listener of this.#statusListeners) listener();
  }
}

/** A connection keeps the rights and the DSCP that it began with. */
function suitsOpenConnections(wanted: RemoteOptions, present: RemoteOptions): boolean {
  return wanted.readOnly === present.readOnly && wanted.role === present.role &&
    wanted.dscp === present.dscp;
}
