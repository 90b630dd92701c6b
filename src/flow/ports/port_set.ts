/**
 * The main thread opens and closes the ports' sockets, so they outlive a Worker. Each Worker has a
 * fixed descriptor for each port, onto which sockets are swapped: a Worker can therefore never
 * write to a descriptor that was closed and then given to someone else.
 * @module
 */
import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import type { Bridge } from "../bridge.ts";
import { checked, CLOEXEC, EPERM, SystemError } from "../../base/linux.ts";
import { libc, openBell } from "./linux.ts";
import {
  boundLinkIndex,
  openLinkWatch,
  openPacketSockets,
  readLink,
  takeQueueDrops,
} from "./packet_socket.ts";

export type PortState = "up" | "down" | "absent" | "failed";

export interface Port {
  readonly bridge: Bridge;
  readonly number: number;
  readonly name: string;
  /** One for each Worker. */
  readonly descriptors: readonly number[];
  state?: PortState;
  /** Why the state is `failed`. */
  problem?: string;
  hasSockets: boolean;
  queueDrops: number;
}

const STATE_MESSAGES = { up: "is up", down: "is down", absent: "does not exist (yet)" };

export class PortSet {
  readonly ports: readonly Port[];
  /** Readable when `refresh` is due. -1 if there are no ports. */
  readonly linkWatch: number;

  constructor(bridges: readonly Bridge[], workers: number, private readonly logger: Logger) {
    this.ports = bridges.flatMap((bridge) =>
      bridge.ports.map((name, index) => {
        const descriptors = Array.from({ length: workers }, openBell);
        return { bridge, number: index + 1, name, descriptors, hasSockets: false, queueDrops: 0 };
      })
    );
    this.linkWatch = this.ports.length > 0 ? openLinkWatch() : -1;
  }

  /** Catches up with the interfaces. Gives the ports that have lost their link or their sockets. */
  refresh(): Port[] {
    return this.ports.filter((port) => {
      const wasUp = port.state === "up";
      let state: PortState, problem: string | undefined, wasReplaced = false;
      try {
        const link = readLink(this.linkWatch, port.name);
        wasReplaced = port.hasSockets && boundLinkIndex(port.descriptors[0]) !== link?.index;
        if (wasReplaced) this.#detach(port);
        if (link?.isEthernet === false) throw new Error("it is not an Ethernet interface");
        // The kernel forms a fan-out group only on an interface that is up.
        if (link?.isUp && !port.hasSockets) this.#attach(port, link.index);
        state = link === undefined ? "absent" : link.isUp && link.hasCarrier ? "up" : "down";
      } catch (error) {
        state = "failed";
        problem = error instanceof SystemError && error.code === EPERM
          ? "no permission for packet sockets; run as root or with CAP_NET_RAW"
          : messageOf(error);
      }
      this.#setState(port, state, problem);
      return wasReplaced || (wasUp && state !== "up");
    });
  }

  /** Brings `queueDrops` up to date. */
  countQueueDrops(port: Port): void {
    if (port.hasSockets) {
      for (const fd of port.descriptors) {
        port.queueDrops += takeQueueDrops(fd);
      }
    }
  }

  /** The Workers must have stopped. */
  close(): void {
    for (const fd of this.ports.flatMap((port) => port.descriptors)) libc.close(fd);
    if (this.linkWatch >= 0) libc.close(this.linkWatch);
  }

  #attach(port: Port, linkIndex: number): void {
    const sockets = openPacketSockets(linkIndex, port.descriptors.length);
    sockets.forEach((socket, worker) => moveDescriptor(socket, port.descriptors[worker]));
    port.hasSockets = true;
  }

  #detach(port: Port): void {
    this.countQueueDrops(port);
    port.hasSockets = false;
    for (const fd of port.descriptors) moveDescriptor(openBell(), fd);
  }

  #setState(port: Port, state: PortState, problem: string | undefined): void {
    if (state === port.state && problem === port.problem) return;
    port.state = state;
    port.problem = problem;
    const name = `bridge ${port.bridge.name}: port ${port.name}`;
    if (state === "failed") this.logger.error(`${name} cannot forward: ${problem}`);
    else this.logger[state === "absent" ? "warn" : "info"](`${name} ${STATE_MESSAGES[state]}`);
  }
}

function moveDescriptor(from: number, to: number): void {
  checked("dup3", libc.dup3(from, to, CLOEXEC));
  libc.close(from);
}
