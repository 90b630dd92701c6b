/**
 * Tells its users that a file has changed, appeared or gone. It does not say which: a user looks at
 * the file again, so a lost notice needs no special case.
 *
 * All users share one inotify descriptor, which is open only while there are any. `Deno.watchFs`
 * would add a thread, and cannot wait for a file whose folder is missing.
 * @module
 */
import { leanClock, Timer } from "./clock.ts";
import { errno, libc } from "./libc.ts";
import { CLOEXEC, ENOENT, NONBLOCK, O_RDONLY } from "./linux.ts";
import { folderOf, resolvePath } from "./paths.ts";
import { EPOLLIN, EPOLLPRI, forget, type Pollable, watch } from "./poller.ts";
import { encodeUtf8 } from "./text.ts";

const IN_MODIFY = 0x2;
/** Includes the number of links, so it also reports that an open file is deleted or replaced. */
const IN_ATTRIB = 0x4;
const IN_MOVED_TO = 0x80;
const IN_CREATE = 0x100;
const IN_DELETE = 0x200;
const IN_MOVE_SELF = 0x800;
const IN_DONT_FOLLOW = 0x2000000;
const IN_MASK_ADD = 0x20000000;
const FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF;
const FOLDER_EVENTS = IN_CREATE | IN_MOVED_TO | IN_MOVE_SELF;

/** The watch of a path that cannot be watched, and of the notice that the queue has overflowed. */
const NO_WATCH = -1;
/** A `struct inotify_event` without its name, and the place of the name's length, in 32-bit words. */
const EVENT_WORDS = 4;
const NAME_BYTES = 3;
/** How often the user of a path that cannot be watched is woken instead. */
const POLL_MS = 2000;

interface Watch {
  /** inotify's number for the file, or for the nearest folder while the file is absent. */
  readonly id: number;
  readonly isOfFile: boolean;
  /** That folder's parent, since a folder that is open does not report its own removal. */
  readonly parentId?: number;
  /** The folders and links on the way, whose changes may lead the path elsewhere. */
  readonly outerIds: readonly number[];
}

const users = new Set<{ readonly path: string; wake(): void; watch: Watch }>();
let inotify: Pollable | undefined;
/** A mount can hide a watched file, and inotify says nothing of that. */
let mounts: Pollable | undefined;
const pollTimer = new Timer(leanClock);
const events = new Int32Array(256);

/**
 * Calls `wake` after the file at the absolute `path` is written, created, replaced, moved, deleted
 * or hidden by a mount, until the returned function is called. Neither the file nor its folder need
 * exist. There is no delay, so a write may still be under way, and will then cause another call. A
 * call may be spurious. `wake` must not throw.
 *
 * Call this before you first read the file, so that no change falls between the two. If the kernel
 * refuses, as it does past `fs.inotify.max_user_instances`, `wake` is called every 2 s.
 */
export function watchFile(path: string, wake: () => void): () => void {
  const user = { path, wake, watch: addWatch(path) };
  users.add(user);
  pollIfNeeded();
  return () => {
    if (!users.delete(user)) return;
    release(user.watch);
    if (users.size === 0) close();
  };
}

/** Returns the same watch as before if the path still leads to the same file or folder. */
function addWatch(path: string, isOfFile = true): Watch {
  const wanted = isOfFile ? FILE_EVENTS : FOLDER_EVENTS;
  let id = add(path, wanted);
  if (id < 0 && errno() === ENOENT) {
    const target = linkTarget(path);
    const nearest = target ? addWatch(target, isOfFile) : addWatch(folderOf(path), false);
    // The path may have appeared before its folder was watched.
    id = add(path, wanted);
    if (id < 0 && !target) return nearest;
    if (id < 0) return { ...nearest, outerIds: [...nearest.outerIds, ...addSteps(path)] };
    if (id !== nearest.id) release(nearest);
  }
  if (isOfFile) return { id, isOfFile, outerIds: addSteps(path) };
  const parentId = add(`${path}/..`, IN_DELETE | IN_MOVED_TO);
  return { id, isOfFile, parentId, outerIds: [parentId, ...addSteps(path)] };
}

/** Watches each step of a path for being moved, and a link among them for being replaced too. */
function addSteps(path: string): number[] {
  const ids = [];
  for (let step = path; step !== "/"; step = folderOf(step)) {
    ids.push(add(step, IN_MOVE_SELF), add(step, IN_MOVE_SELF | IN_DONT_FOLLOW));
  }
  return ids;
}

function add(path: string, wanted: number): number {
  return libc.inotify_add_watch(open(), encodeUtf8(`${path}\0`), wanted | IN_MASK_ADD);
}

function linkTarget(path: string): string | undefined {
  try {
    return resolvePath(folderOf(path), Deno.readLinkSync(path));
  } catch {
    return undefined;
  }
}

/**
 * A folder that others still need as an outer one is removed too, or it would go on reporting each
 * new file. The removal is a notice for them, on which they add it again.
 */
function release({ id, parentId = NO_WATCH, outerIds }: Watch): void {
  const needed = new Set([...users].flatMap(({ watch }) => [watch.id, watch.parentId]));
  const neededAsOuter = [...users].flatMap(({ watch }) => watch.outerIds);
  for (const each of [id, parentId, ...outerIds.filter((it) => !neededAsOuter.includes(it))]) {
    if (each !== NO_WATCH && !needed.has(each)) libc.inotify_rm_watch(inotify!.fd, each);
  }
}

/** Returns -1 if the kernel refuses. */
function open(): number {
  if (inotify !== undefined) return inotify.fd;
  const fd = libc.inotify_init1(NONBLOCK | CLOEXEC);
  if (fd < 0) return fd;
  inotify = { fd, onReady: () => wakeUsers(drain(fd)) };
  watch(inotify, EPOLLIN, 0);
  watchMounts();
  return fd;
}

function watchMounts(): void {
  const fd = libc.open(encodeUtf8("/proc/self/mounts\0"), O_RDONLY | CLOEXEC, 0);
  if (fd < 0) return;
  mounts = { fd, onReady: wakeAll };
  watch(mounts, EPOLLPRI, 0);
}

function close(): void {
  pollTimer.cancel();
  for (const each of [inotify, mounts]) {
    if (each === undefined) continue;
    forget(each);
    libc.close(each.fd);
  }
  inotify = mounts = undefined;
}

/** Discards the waiting notices, and returns their watches. */
function drain(fd: number): Set<number> {
  const ids = new Set<number>();
  while (true) {
    const words = libc.read(fd, events, events.byteLength) / 4;
    if (words <= 0) return ids;
    for (let i = 0; i < words; i += EVENT_WORDS + events[i + NAME_BYTES] / 4) ids.add(events[i]);
  }
}

function wakeUsers(ids: ReadonlySet<number>): void {
  for (const user of [...users]) {
    const before = user.watch;
    const isHit = ids.has(before.id) || ids.has(NO_WATCH);
    if (!users.has(user) || !(isHit || before.outerIds.some((id) => ids.has(id)))) continue;
    const after = user.watch = addWatch(user.path);
    release(before);
    // Other files that appear in a folder are no news.
    const isAboutFile = before.isOfFile || after.isOfFile || after.id === NO_WATCH;
    if (isAboutFile && (isHit || after.id !== before.id)) user.wake();
  }
  pollIfNeeded();
}

function wakeAll(): void {
  wakeUsers(new Set([NO_WATCH]));
}

function pollIfNeeded(): void {
  if (pollTimer.isRunning || ![...users].some((user) => user.watch.id === NO_WATCH)) return;
  pollTimer.start(POLL_MS, wakeAll);
}
