/**
 * Keeps the rules in force on the kernel bridges. It follows their ports by netlink, publishes each
 * commit to the BPF program, and knows why a bridge's rules are not in force. No frame passes
 * through it.
 * @module
 */
import type { Clock } from "../../base/clock.ts";
import { ENOSYS, EPERM, isExpected } from "../../base/linux.ts";
import { INTERNAL_ERROR, type Logger } from "../../base/logger.ts";
import { Backoff } from "../../base/retry.ts";
import type { Problem } from "../../manager/manager.ts";
import type { Bridge } from "../bridge.ts";
import type { Datapath, PortAddress, PortTraffic, TableStatistics } from "../datapath.ts";
import type { PortStatus } from "../status.ts";
import { PORT } from "../packet/key.ts";
import { type LinkInfo, readLinks } from "../../base/netlink/links.ts";
import { Netlink } from "../../base/netlink/socket.ts";
import { watchNetlink } from "../../base/netlink/watcher.ts";
import type { Rule } from "../rule_set.ts";
import type { ClassifierWriter } from "../tables/classifier_writer.ts";
import { Attachments, detachEverywhere, without } from "./attachments.ts";
import { hasCode } from "./bpf.ts";
import { Demands } from "./demands.ts";
import type { KernelGate } from "./gate/gate.ts";
import type { Place } from "./hooks.ts";
import { findPorts, type KernelPort, readLearntAddresses, statusOf } from "./ports.ts";
import type { Program } from "./program.ts";
import { isOurProgram, programName } from "./program_name.ts";
import { Publisher } from "./publisher.ts";

export interface KernelOptions {
  /** All bridges, the Workers' too. */
  readonly bridges: readonly Bridge[];
  readonly stateDir: string;
  readonly runDir: string;
  readonly logger: Logger;
  readonly clock: Clock;
  /** Undefined unless devices are followed. The datapath opens and closes it. */
  readonly gate?: KernelGate;
  /** Called when `failureOf` a bridge has changed. */
  onFailureChanged(bridge: Bridge): void;
}

/**
 * The back-off for rechecks. They retry what has failed, and also find a tcx program that someone
 * has detached, for which netlink sends no notice.
 */
const RECHECK = { firstMs: 1000, maxMs: 30_000 };
/** In older kernels, a BPF array's value cannot be large enough for a large image. */
const MIN_LINUX = 6;
const NO_TRAFFIC = {
  receivedPackets: 0,
  receivedBytes: 0,
  sentPackets: 0,
  sentBytes: 0,
  sendErrors: 0,
};

export class KernelDatapath implements Datapath {
  readonly publisher: Publisher;
  readonly gate: KernelGate | undefined;
  /** The ports of all kernel bridges. */
  ports: readonly KernelPort[] = [];
  #links: readonly LinkInfo[] = [];
  readonly #bridges: readonly Bridge[];
  readonly #demands: Demands;
  readonly #name: string;
  readonly #recheck: Backoff;
  readonly #requests = new Netlink();
  #stopWatching: (() => void) | undefined;
  #attachments: Attachments | undefined;
  #state: "new" | "running" | "detached" = "new";
  /**
   * Where the program should be attached. Undefined until an earlier run's leftover programs have
   * been removed.
   */
  #places: Place[] | undefined;
  /** A failure that keeps the rules of every bridge from being in force. */
  #failure: string | undefined;
  /** The id of the program that each port was last seen to have, by interface index. */
  #programIds = new Map<number, number>();
  readonly #portFailures = new Map<KernelPort, string>();
  readonly #reported = new Map<Bridge, string | undefined>();

  constructor(classifier: ClassifierWriter, private readonly options: KernelOptions) {
    this.#name = programName(options.stateDir);
    this.gate = options.gate;
    this.#bridges = options.bridges.filter((bridge) => bridge.kernel);
    this.publisher = new Publisher(classifier, this.#bridges);
    this.#demands = new Demands(classifier, options.runDir);
    this.#recheck = new Backoff(options.clock, RECHECK);
  }

  /** Replaces the rules that an earlier run left in the kernel, so commit the new rules first. */
  start(): void {
    this.#state = "running";
    const forGate = this.gate ? ["addresses" as const] : [];
    this.#stopWatching = watchNetlink(["links", "tc", ...forGate], () => this.#refresh());
    this.#refresh();
  }

  /** Puts the classifier's last commit in force. `outcomes` are those of that commit. */
  publish(outcomes: readonly Rule[]): void {
    const hasNewDemands = this.#demands.follow(outcomes);
    if (this.#state !== "running") return;
    if (hasNewDemands) this.#demands.apply(this.#links, true);
    this.publisher.publish();
    const { needsLoad } = this.publisher;
    const hasFailed = this.#failure !== undefined;
    const isInForce = !needsLoad && !hasFailed;
    // A load is slow, so after a failure the next attempt is left to the back-off.
    const awaitsRetry = needsLoad && hasFailed;
    if (isInForce || awaitsRetry) return;
    // Either the program must be resized, or the rules fit again and the failure may be over.
    this.#recheck.reset();
    this.#refresh();
  }

  /** Detaches the program until the agent restarts. Returns the interfaces that had it. */
  detach(): string[] {
    this.#state = "detached";
    this.#recheck.cancel();
    this.#portFailures.clear();
    const done = this.gate ? "freed every device and taken the rules off" : "taken the rules off";
    this.#failure = `\`flow detach\` has ${done} until the agent next starts`;
    this.#demands.apply(this.#links, false);
    this.#report();
    return detachEverywhere(isOurProgram);
  }

  /** Stops following the bridges. The program stays attached, so the rules stay in force. */
  stop(): void {
    this.#stopWatching?.();
    this.#recheck.cancel();
    this.#requests.close();
    this.publisher.close();
    this.gate?.close();
  }

  portsOf(bridge: Bridge): KernelPort[] {
    return this.ports.filter((port) => port.bridge === bridge);
  }

  /** Why the bridge's rules are not in force on all of its ports, if they are not. */
  failureOf(bridge: Bridge): string | undefined {
    if (this.#failure !== undefined) return this.#failure;
    const link = this.#linkOf(bridge);
    if (link === undefined) return `bridge ${bridge.name} does not exist (yet)`;
    if (link.kind !== "bridge") return `${link.name} is not a Linux bridge`;
    return [...this.#portFailures].find(([port]) => port.bridge === bridge)?.[1];
  }

  /**
   * Why a frame could skip the program, if one could. None can on a bridge that is absent, as a guest
   * network's is while its radio is off.
   */
  failureOfAny(): string | undefined {
    const present = this.#bridges.filter((bridge) => !this.#isOnlyAbsent(bridge));
    const bridges = present.length > 0 ? present : this.#bridges;
    return bridges.map((bridge) => this.failureOf(bridge)).find(Boolean);
  }

  problems(): Problem[] {
    return this.#bridges.flatMap((bridge): Problem[] => {
      const failure = this.failureOf(bridge);
      if (failure === undefined) return [];
      if (this.#isOnlyAbsent(bridge)) return [{ kind: "bridge", text: failure }];
      return [{ kind: "enforce", text: notInForce(bridge, failure) }];
    });
  }

  /** See Demands.limitations. */
  limitations(): (rule: Rule) => string[] {
    return this.#demands.limitations(this.#links);
  }

  /** The only rules that can have `limitations`. */
  demandingRules(): Iterable<Rule> {
    return this.#demands.rules();
  }

  counterArrays(): Float64Array[] {
    return [this.publisher.counters()];
  }

  portStatuses(): PortStatus[] {
    return this.#listedPorts().map((port) => statusOf(port, this.#portFailures.get(port)));
  }

  /** Uses the interfaces' own counters, so the BPF program need not count for each port. */
  portTraffic(): PortTraffic[] {
    const links = this.readLinks();
    return this.#listedPorts().map((port) => ({
      ...statusOf(port, this.#portFailures.get(port)),
      ...links.find(({ index }) => index === port.linkIndex)?.counters ?? NO_TRAFFIC,
      queueDrops: 0,
    }));
  }

  addresses(bridge: Bridge): PortAddress[] {
    return readLearntAddresses(this.portsOf(bridge));
  }

  tableStatistics(): TableStatistics[] {
    return [];
  }

  /** Reads the interfaces, with their current counters. */
  readLinks(): LinkInfo[] {
    return readLinks(this.#requests);
  }

  #linkOf(bridge: Bridge): LinkInfo | undefined {
    return this.#links.find(({ name }) => name === bridge.name);
  }

  /** This is no fault of ours, and it is usual at boot, when netifd has yet to make the bridge. */
  #isOnlyAbsent(bridge: Bridge): boolean {
    return this.#failure === undefined && this.#linkOf(bridge) === undefined;
  }

  /** Reports leave out each bridge's own device. */
  #listedPorts(): KernelPort[] {
    return this.ports.filter(({ number }) => number !== PORT.local);
  }

  #refresh(): void {
    const readFailure = this.#failureOfStep(
      "the network interfaces cannot be read",
      () => this.#readPorts(),
    );
    if (this.#state === "detached") return;
    const { publisher, gate } = this;
    const gateFailure = gate && this.#failureOfStep(
      "the devices' access cannot be set up",
      () => this.#prepare(gate),
    );
    const loadFailure = this.#failureOfStep("the BPF program cannot be loaded", () => {
      publisher.publish();
      // A program without the gate would free the devices that an earlier run's program stops.
      if (gate?.isReady ?? true) publisher.load(this.#name, gate?.maps);
    });
    // With no ports known, an earlier run's programs would all be taken for leftovers.
    const knowsPorts = readFailure === undefined || this.#places !== undefined;
    // If a larger program could not be loaded, attach the earlier one: old rules are better than
    // none.
    const attachFailure = this.#failureOfStep("the BPF program cannot be attached", () => {
      if (knowsPorts && publisher.program !== undefined) this.#attach(publisher.program);
    });
    publisher.retire();
    if (readFailure === undefined) this.#demands.apply(this.#links, true);
    this.#failure = readFailure ?? gateFailure ?? loadFailure ?? attachFailure;
    this.#recheck.wait(() => this.#refresh());
    this.#report();
  }

  #readPorts(): void {
    this.#links = this.readLinks();
    const ports = this.#bridges.flatMap((bridge) =>
      findPorts(bridge, this.#links, this.options.bridges)
    );
    if (JSON.stringify(ports) === JSON.stringify(this.ports)) return;
    for (const { bridge, name, number, linkIndex, isMember } of ports) {
      const wasMember = this.ports.some((it) => it.linkIndex === linkIndex && it.isMember);
      if (!isMember || wasMember || number === PORT.local) continue;
      this.options.logger.info(`bridge ${bridge.name}: ${name} is port ${number}`);
    }
    this.ports = ports;
    this.publisher.setPorts(ports);
  }

  #prepare(gate: KernelGate): void {
    if (gate.maps === undefined) gate.open(this.#earlierProgramId());
    gate.follow(this.#links, this.#requests);
  }

  /** Finds the program that an earlier run left on the bridges. */
  #earlierProgramId(): number | undefined {
    const attachments = this.#attachments ??= new Attachments(this.#requests);
    return this.ports.filter((port) => port.isMember)
      .flatMap((port) => attachments.find(port.linkIndex, (name) => name === this.#name))[0]?.id;
  }

  #attach(program: Program): void {
    const attachments = this.#attachments ??= new Attachments(this.#requests);
    const { routerGuard } = program;
    const members = this.ports.filter((port) => port.isMember);
    const earlierIds = this.#programIds;
    this.#programIds = new Map();
    this.#portFailures.clear();
    const places = members.map(placeOf);
    for (const port of members) {
      const { bridge, name, linkIndex } = port;
      const failure = this.#failureOfStep(`the BPF program cannot be attached to ${name}`, () => {
        if (port.number === PORT.local) {
          const place: Place = { linkIndex, direction: "ingress" };
          places.push(place);
          // An agent with another `stateDir` may have left a guard, with a policy that never changes.
          if (routerGuard === undefined) attachments.remove(place, isOurProgram);
          else attachments.ensure(place, routerGuard);
        }
        const wasMissing = attachments.ensure(placeOf(port), program);
        this.#programIds.set(linkIndex, program.id);
        if (!wasMissing || earlierIds.get(linkIndex) !== program.id) return;
        this.options.logger.warn(
          `bridge ${bridge.name}: something took the rules off ${name}, and they are now back`,
        );
      });
      if (failure !== undefined) this.#portFailures.set(port, failure);
    }
    const isMine = (name: string) => name === this.#name;
    if (this.#places === undefined) attachments.sweep(isMine, places);
    for (const place of without(this.#places ?? [], places)) attachments.remove(place, isMine);
    this.#places = places;
  }

  /** Runs `step`. If it throws, returns `what` followed by the cause. */
  #failureOfStep(what: string, step: () => void): string | undefined {
    try {
      step();
      return undefined;
    } catch (error) {
      if (isExpected(error)) return `${what}: ${explain(error)}`;
      this.options.logger.bug("the kernel datapath", error);
      return `${what}: ${INTERNAL_ERROR}`;
    }
  }

  #report(): void {
    const { logger, onFailureChanged } = this.options;
    for (const bridge of this.#bridges) {
      const failure = this.failureOf(bridge);
      if (failure === this.#reported.get(bridge)) continue;
      this.#reported.set(bridge, failure);
      if (failure === undefined) {
        logger.info(`the rules of bridge ${bridge.name} are in force again`);
      } else if (this.#isOnlyAbsent(bridge)) logger.warn(failure);
      else logger.error(notInForce(bridge, failure));
      onFailureChanged(bridge);
    }
  }
}

function placeOf({ linkIndex, number }: KernelPort): Place {
  return { linkIndex, direction: number === PORT.local ? "egress" : "ingress" };
}

function notInForce({ name }: Bridge, failure: string): string {
  return `the rules of bridge ${name} are not in force: ${failure}`;
}

function explain(error: Error): string {
  const cause = error.message;
  if (hasCode(error, EPERM)) return `${cause}; a kernel bridge needs root`;
  if (!hasCode(error, ENOSYS) && parseFloat(Deno.osRelease()) >= MIN_LINUX) return cause;
  const need = `Linux ${MIN_LINUX} with bpf(2)`;
  return `${cause}; a kernel bridge needs ${need}, but one with "ports" does not`;
}
