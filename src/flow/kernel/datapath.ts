/**
 * Keeps the rules in force on the kernel bridges. It follows their ports by netlink, gives the BPF
 * program each commit, and knows why a bridge's rules are not in force. No frame passes through it.
 * @module
 */
import type { Clock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { EPERM } from "../../base/linux.ts";
import type { Logger } from "../../base/logger.ts";
import { Backoff } from "../../base/retry.ts";
import type { Problem } from "../../manager/manager.ts";
import { watch } from "../../server/unix/poller.ts";
import { EPOLLIN } from "../../server/unix/syscalls.ts";
import type { Bridge } from "../bridge.ts";
import { PORT } from "../datapath/key.ts";
import { type LinkInfo, readLinks } from "../netlink/links.ts";
import { Netlink, RTMGRP_LINK, RTMGRP_TC } from "../netlink/socket.ts";
import type { ClassifierWriter } from "../tables/classifier_writer.ts";
import { COUNTER_COUNT, createCounters, ruleCountersAt } from "../tables/counters.ts";
import { VERSION } from "../tables/layout.ts";
import { Attachments, detachEverywhere, without } from "./attachments.ts";
import { hasCode } from "./bpf.ts";
import type { Place } from "./hooks.ts";
import { type Image, ImagePacker } from "./image.ts";
import { findPorts, type KernelPort } from "./ports.ts";
import { Program } from "./program.ts";
import { isOurProgram, programName } from "./program_name.ts";

export interface KernelOptions {
  readonly bridges: readonly Bridge[];
  readonly stateDir: string;
  readonly logger: Logger;
  readonly clock: Clock;
  /** Called when `failureOf` a bridge has changed. */
  onFailureChanged(bridge: Bridge): void;
}

/** What has failed is tried again. And no notice comes when someone detaches a tcx program. */
const RECHECK = { firstMs: 1000, maxMs: 30_000 };
const ENOSYS = 38;

export class KernelDatapath {
  /** The counts of replayed frames, and of programs that have been replaced. */
  readonly pastCounters = createCounters(0);
  /** Of all the bridges. */
  ports: readonly KernelPort[] = [];
  #links: readonly LinkInfo[] = [];
  readonly #name: string;
  readonly #packer: ImagePacker;
  readonly #recheck: Backoff;
  readonly #requests = new Netlink();
  readonly #notices = new Netlink(RTMGRP_LINK | RTMGRP_TC);
  readonly #pollable = { fd: this.#notices.fd, onReady: () => this.#onNotice() };
  #attachments: Attachments | undefined;
  #program: Program | undefined;
  #state: "new" | "running" | "detached" = "new";
  /** The classifier's version that the program has. Undefined if its image is out of date anyway. */
  #version: number | undefined;
  /** Where the program should be. Undefined until what an earlier run left has been cleared. */
  #places: Place[] | undefined;
  #failure: string | undefined;
  readonly #portFailures = new Map<KernelPort, string>();
  readonly #reported = new Map<Bridge, string | undefined>();

  constructor(
    private readonly classifier: ClassifierWriter,
    private readonly options: KernelOptions,
  ) {
    this.#name = programName(options.stateDir);
    this.#packer = new ImagePacker(classifier, options.bridges);
    this.#recheck = new Backoff(options.clock, RECHECK);
  }

  /** Commit the rules first: this puts them in the place of those that an earlier run left. */
  start(): void {
    this.#state = "running";
    watch(this.#pollable, EPOLLIN, 0);
    this.#refresh();
  }

  /** Puts the classifier's last commit in force. */
  publish(): void {
    if (this.#state !== "running" || this.#isCurrent()) return;
    const image = this.#packer.pack();
    const program = this.#program;
    const fits = program !== undefined && program.holds(image);
    if (fits) this.#give(program, image);
    // A load is slow, so one that has failed is left to the back-off.
    const shouldRefresh = this.#failure === undefined
      ? !fits || program.isOversizedFor(image)
      : fits;
    if (!shouldRefresh) return;
    this.#version = undefined;
    this.#recheck.reset();
    this.#refresh();
  }

  /** Takes the rules off, and leaves them off. Gives the interfaces that had them. */
  detach(): string[] {
    this.#state = "detached";
    this.#recheck.cancel();
    this.#portFailures.clear();
    this.#failure = "`flow detach` has taken the rules off until the agent next starts";
    this.#report();
    return detachEverywhere(isOurProgram);
  }

  /** The rules stay in force. */
  stop(): void {
    if (this.#state !== "new") watch(this.#pollable, 0, EPOLLIN);
    this.#recheck.cancel();
    this.#notices.close();
    this.#requests.close();
    this.#program?.close();
    this.#program = undefined;
  }

  portsOf(bridge: Bridge): KernelPort[] {
    return this.ports.filter((port) => port.bridge === bridge);
  }

  /** Why the bridge's rules are not in force on all of its ports, if they are not. */
  failureOf(bridge: Bridge): string | undefined {
    if (this.#failure !== undefined) return this.#failure;
    const link = this.#links.find(({ name }) => name === bridge.name);
    if (link !== undefined && link.kind !== "bridge") return `${link.name} is not a Linux bridge`;
    const [port, cause] = [...this.#portFailures].find(([it]) => it.bridge === bridge) ?? [];
    return port && `the BPF program cannot be attached to ${port.name}: ${cause}`;
  }

  failureOfPort(port: KernelPort): string | undefined {
    return this.#portFailures.get(port);
  }

  problems(): Problem[] {
    return this.options.bridges.flatMap((bridge): Problem[] => {
      const failure = this.failureOf(bridge);
      if (failure !== undefined) return [{ kind: "enforce", text: notInForce(bridge, failure) }];
      if (this.portsOf(bridge).some(({ number }) => number === PORT.local)) return [];
      return [{ kind: "bridge", text: `bridge ${bridge.name} does not exist (yet)` }];
    });
  }

  /** Packets and bytes. */
  ruleCounters(slot: number): [number, number] {
    const [packets, bytes] = this.#program?.ruleCounters(slot) ?? [0, 0];
    const at = ruleCountersAt(slot);
    return [this.pastCounters[at] + packets, this.pastCounters[at + 1] + bytes];
  }

  /** By `Counter`. */
  counters(): Float64Array {
    const live = this.#program?.counters();
    return this.pastCounters.slice(0, COUNTER_COUNT).map((past, at) => past + (live?.[at] ?? 0));
  }

  /** The interfaces, with their counters as of now. */
  readLinks(): LinkInfo[] {
    return readLinks(this.#requests);
  }

  #onNotice(): void {
    this.#notices.drain();
    this.#refresh();
  }

  #refresh(): void {
    try {
      this.#readPorts();
      if (this.#state === "detached") return;
      this.#enforce();
      this.#failure = undefined;
    } catch (error) {
      if (this.#state === "detached") return;
      this.#failure = `the BPF program cannot be loaded: ${explain(error)}`;
    }
    this.#recheck.wait(() => this.#refresh());
    this.#report();
  }

  #readPorts(): void {
    this.#links = this.readLinks();
    const ports = this.options.bridges.flatMap((bridge) => findPorts(bridge, this.#links));
    if (JSON.stringify(ports) === JSON.stringify(this.ports)) return;
    for (const { bridge, name, number, linkIndex, isMember } of ports) {
      const wasMember = this.ports.some((it) => it.linkIndex === linkIndex && it.isMember);
      if (!isMember || wasMember || number === PORT.local) continue;
      this.options.logger.info(`bridge ${bridge.name}: ${name} is port ${number}`);
    }
    this.ports = ports;
    this.#packer.setPorts(ports);
    this.#version = undefined;
  }

  /** Throws if there is no program for the rules. The one that there is keeps its ports. */
  #enforce(): void {
    const old = this.#program;
    try {
      if (!this.#isCurrent()) this.#updateProgram(this.#packer.pack());
    } finally {
      if (this.#program !== undefined) this.#attach(this.#program);
      if (old !== undefined && old !== this.#program) this.#retire(old);
    }
  }

  #updateProgram(image: Image): void {
    const program = this.#program;
    if (program?.holds(image)) {
      this.#give(program, image);
      if (!program.isOversizedFor(image)) return;
    }
    this.#program = new Program(this.#name, image);
    this.#version = this.classifier.memory[VERSION];
  }

  #give(program: Program, image: Image): void {
    program.publish(image);
    this.#version = this.classifier.memory[VERSION];
  }

  #isCurrent(): boolean {
    return this.#version === this.classifier.memory[VERSION];
  }

  #attach(program: Program): void {
    const attachments = this.#attachments ??= new Attachments(this.#requests);
    const members = this.ports.filter((port) => port.isMember);
    this.#portFailures.clear();
    for (const port of members) {
      try {
        attachments.ensure(placeOf(port), program);
      } catch (error) {
        this.#portFailures.set(port, explain(error));
      }
    }
    const places = members.map(placeOf);
    const isMine = (name: string) => name === this.#name;
    if (this.#places === undefined) attachments.sweep(isMine, places);
    for (const place of without(this.#places ?? [], places)) attachments.remove(place, isMine);
    this.#places = places;
  }

  #retire(program: Program): void {
    const { pastCounters } = this;
    program.counters().forEach((count, at) => pastCounters[at] += count);
    for (let slot = 1; slot <= program.highestSlot; slot++) {
      const [packets, bytes] = program.ruleCounters(slot);
      pastCounters[ruleCountersAt(slot)] += packets;
      pastCounters[ruleCountersAt(slot) + 1] += bytes;
    }
    program.close();
  }

  #report(): void {
    const { bridges, logger, onFailureChanged } = this.options;
    for (const bridge of bridges) {
      const failure = this.failureOf(bridge);
      if (failure === this.#reported.get(bridge)) continue;
      this.#reported.set(bridge, failure);
      if (failure === undefined) {
        logger.info(`the rules of bridge ${bridge.name} are in force again`);
      } else logger.error(notInForce(bridge, failure));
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

function explain(error: unknown): string {
  if (hasCode(error, EPERM)) return `${messageOf(error)}; a kernel bridge needs root`;
  if (hasCode(error, ENOSYS)) return 'this kernel has no bpf(2); a bridge with "ports" needs none';
  return messageOf(error);
}
