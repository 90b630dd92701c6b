/** A Worker's loop: sleep until a port has frames, run them through the pipeline, send them. @module */
import { errno } from "../../base/libc.ts";
import type { Bridge } from "../bridge.ts";
import type { Pipeline, Sink } from "../datapath/pipeline.ts";
import { Counter, PortCounter, portCountersAt } from "../tables/counters.ts";
import { ReceiveBatch, SendBatch } from "./batches.ts";
import { EAGAIN, ENETDOWN } from "../../base/linux.ts";
import { libc, monotonicSeconds } from "./linux.ts";

export interface Descriptors {
  /** The ports of all bridges, in order. */
  readonly ports: readonly number[];
  /** The main thread rings this after it has sent a message. */
  readonly bell: number;
  /** -1 for all Workers but one. */
  readonly linkWatch: number;
}

const POLLIN = 1;
/** In words: struct pollfd. The events that happened are the top half of EVENTS. */
const POLL_WORDS = 2, EVENTS = 1;

export class Forwarder implements Sink {
  readonly isLive = true;
  readonly #received = new ReceiveBatch();
  readonly #outgoing: readonly SendBatch[];
  readonly #bridgeOfPort: readonly Bridge[];
  readonly #polls: Int32Array;
  readonly #scratch = new Uint8Array(new ArrayBuffer(64));
  /** The batch in hand: its port, the selected frame, and how many there are. */
  #port = 0;
  #next = 0;
  #count = 0;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly bridges: readonly Bridge[],
    private readonly descriptors: Descriptors,
    private readonly onLinksChanged: () => void,
  ) {
    const { ports, bell, linkWatch } = descriptors;
    this.#bridgeOfPort = bridges.flatMap((bridge) => bridge.ports.map(() => bridge));
    this.#polls = Int32Array.from([...ports, bell, linkWatch].flatMap((fd) => [fd, POLLIN]));
    this.#outgoing = ports.map((fd, port) =>
      new SendBatch(fd, this.#received, pipeline.counters.subarray(portCountersAt(port)))
    );
  }

  /** Forwards until a message needs this thread: `hasMail` says so, or tables are on their way. */
  run(hasMail: () => boolean): void {
    if (!this.#forwardBatch()) return;
    const { ports, bell, linkWatch } = this.descriptors;
    while (!hasMail()) {
      if (libc.poll(this.#polls, ports.length + 2, -1) < 0) continue;
      this.pipeline.macs.advance(monotonicSeconds());
      for (let port = 0; port < ports.length; port++) {
        if (this.#isReady(port) && !this.#receiveAndForward(port)) return;
      }
      if (this.#isReady(ports.length)) libc.eventfd_read(bell, this.#scratch);
      if (this.#isReady(ports.length + 1)) {
        while (libc.recv(linkWatch, this.#scratch, 1n, 0) > 0);
        this.onLinksChanged();
      }
    }
  }

  send(bridge: number, port: number): void {
    const { ports, firstPort } = this.bridges[bridge];
    if (port >= 1 && port <= ports.length) this.#outgoing[firstPort + port - 1].add();
  }

  flush(): void {
    for (let port = 0; port < this.#outgoing.length; port++) this.#outgoing[port].flush();
  }

  #isReady(index: number): boolean {
    return this.#polls[index * POLL_WORDS + EVENTS] >>> 16 !== 0;
  }

  #receiveAndForward(port: number): boolean {
    const count = this.#received.receive(this.descriptors.ports[port]);
    if (count <= 0) {
      if (errno() !== EAGAIN && errno() !== ENETDOWN) {
        this.pipeline.counters[Counter.receiveErrors]++;
      }
      return true;
    }
    this.#port = port;
    this.#next = 0;
    this.#count = count;
    this.#received.select(0);
    return this.#forwardBatch();
  }

  /** False if it had to stop for new tables. It carries on from there when called again. */
  #forwardBatch(): boolean {
    const { pipeline } = this, { counters } = pipeline, { frame } = this.#received;
    // After the frames were received: so none that was sent after a commit meets older rules.
    if (!pipeline.classifier.refresh()) return false;
    const bridge = this.#bridgeOfPort[this.#port], at = portCountersAt(this.#port);
    while (this.#next < this.#count) {
      const { length } = frame;
      if (!pipeline.process(frame, bridge.index, this.#port - bridge.firstPort + 1, this)) break;
      counters[at + PortCounter.receivedPackets]++;
      counters[at + PortCounter.receivedBytes] += length;
      if (++this.#next < this.#count) this.#received.select(this.#next);
    }
    this.flush();
    return this.#next === this.#count;
  }
}
