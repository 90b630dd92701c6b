/**
 * Waits for sockets with epoll. While requests keep coming, it waits on the main thread, which is
 * far quicker than the runtime's promise per read, and yields to timers and other I/O every few
 * milliseconds. Once they stop, another thread waits, and nothing runs until a socket is ready.
 * @module
 */
import { Stopwatch } from "./clock.ts";
import { libc } from "./libc.ts";
import { checked, CLOEXEC } from "./linux.ts";

export interface Pollable {
  readonly fd: number;
  /** Called when epoll reports the descriptor. The call may be spurious. */
  onReady(): void;
}

export const EPOLLIN = 1;
export const EPOLLPRI = 2;
export const EPOLLOUT = 4;
const EPOLL_CTL_ADD = 1;
const EPOLL_CTL_DEL = 2;
const EPOLL_CTL_MOD = 3;
/** The size of `struct epoll_event` and the offset of its data, in 32-bit words. x86-64 packs it. */
const [EVENT_WORDS, EVENT_DATA] = Deno.build.arch === "x86_64" ? [3, 1] : [4, 2];

const MAX_EVENTS = 64;
/** How long the main thread waits for the next request. */
const LINGER_MS = 1;
/** How long the main thread may keep the runtime's timers and I/O waiting. */
const SLICE_MS = 5;

const ready = new Int32Array(MAX_EVENTS * EVENT_WORDS);
const readyBytes = new Uint8Array(ready.buffer);
const request = new Int32Array(EVENT_WORDS);
const requestBytes = new Uint8Array(request.buffer);
const watched = new Map<number, Pollable>();
let epoll = -1;
/** An eventfd that is always readable. Adding it to the epoll set ends the other thread's wait. */
let wakeFd = -1;
let running = false;
/** Set when a descriptor is paused. Its user then waits for a promise or a timer, which must run. */
let endsSlice = false;
/** How many descriptors of the current round have yet to be served. */
let readyCount = 0;

function control(operation: number, fd: number, events: number): void {
  request[0] = events;
  request[EVENT_DATA] = fd;
  libc.epoll_ctl(epoll, operation, fd, requestBytes);
}

function open(): void {
  if (epoll < 0) epoll = checked("epoll_create1", libc.epoll_create1(CLOEXEC));
  wakeFd = checked("eventfd", libc.eventfd(1, CLOEXEC));
}

/** Changes the events that `pollable` is watched for, from `previous` to `events`. */
export function watch(pollable: Pollable, events: number, previous: number): void {
  if (events === previous) return;
  if (wakeFd < 0) open();
  // A descriptor with no events must leave the set, or a hang-up would be reported endlessly.
  if (events === 0) {
    control(EPOLL_CTL_DEL, pollable.fd, events);
    endsSlice = true;
    return forget(pollable);
  }
  control(previous === 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, pollable.fd, events);
  watched.set(pollable.fd, pollable);
  if (!running) run();
}

/**
 * Stops watching a descriptor that is about to be closed. Closing removes it from the epoll set.
 */
export function forget(pollable: Pollable): void {
  watched.delete(pollable.fd);
  if (watched.size === 0) control(EPOLL_CTL_ADD, wakeFd, EPOLLIN);
}

/** Whether another descriptor will be served before any microtask runs. */
export function isAnotherReady(): boolean {
  return readyCount > 0;
}

async function run(): Promise<void> {
  running = true;
  const first = new Int32Array(EVENT_WORDS);
  const firstBytes = new Uint8Array(first.buffer);
  while (watched.size > 0) {
    const count = await libc.epollWaitOffThread(epoll, firstBytes, 1, -1);
    // The kernel reports a change of the mounts only once, so `dispatch` would miss it.
    if (count > 0 && first[0] & EPOLLPRI) watched.get(first[EVENT_DATA])?.onReady();
    const slice = new Stopwatch();
    endsSlice = false;
    while (dispatch() && !endsSlice && slice.elapsedMs < SLICE_MS) {
      await undefined; // Lets promises settle before the thread blocks.
    }
  }
  running = false;
}

/** Returns whether any socket was ready. */
function dispatch(): boolean {
  const count = libc.epoll_wait(epoll, readyBytes, MAX_EVENTS, LINGER_MS);
  for (let i = 0; i < count; i++) {
    const fd = ready[i * EVENT_WORDS + EVENT_DATA];
    readyCount = count - i - 1;
    if (fd === wakeFd) control(EPOLL_CTL_DEL, wakeFd, 0);
    else watched.get(fd)?.onReady();
  }
  return count > 0;
}
