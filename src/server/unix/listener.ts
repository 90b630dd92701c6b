/** Listens on a Unix socket that only this user can reach. @module */
import { reasonOf, UserError } from "../../base/errors.ts";
import { describeErrno, errno } from "../../base/libc.ts";
import * as linux from "../../base/linux.ts";
import { type Logger, silentLogger } from "../../base/logger.ts";
import { encodeUtf8 } from "../../base/text.ts";
import type { Bytes } from "../../base/bytes.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import type { Acceptor, Listener } from "../stream.ts";
import { type Pollable, watch } from "./poller.ts";
import * as sys from "./syscalls.ts";
import { UnixStream } from "./unix_stream.ts";

const { libc } = sys;
const MAX_PATH_BYTES = 107;
const BACKLOG = 1024, ACCEPTS_PER_TURN = 16, ACCEPT_AGAIN_MS = 100;
/** Descriptors that clients may not take, so that commits can still open their files. */
const RESERVED_DESCRIPTORS = 16;
const FLAGS = linux.NONBLOCK | linux.CLOEXEC;
const S_IFMT = 0o170000, S_IFSOCK = 0o140000;

export function addressOf(path: string): Bytes {
  const name = encodeUtf8(path), address = new Uint8Array(2 + MAX_PATH_BYTES + 1);
  if (name.length > MAX_PATH_BYTES) {
    throw new Error(`a socket's path may have at most ${MAX_PATH_BYTES} bytes`);
  }
  address[0] = linux.AF_UNIX;
  address.set(name, 2);
  return address;
}

/** Throws unless `path` is free, or is a socket that nothing listens on, which it then removes. */
function clearSocketPath(path: string): void {
  const address = addressOf(path);
  let mode: number;
  try {
    mode = Deno.lstatSync(path).mode!;
  } catch {
    return; // If it is anything but absent, binding says so.
  }
  if ((mode & S_IFMT) !== S_IFSOCK) throw new Error("it exists and is not a socket");
  const probe = linux.checked("socket", libc.socket(linux.AF_UNIX, linux.SOCK_STREAM | FLAGS, 0));
  const stale = libc.connect(probe, address, address.length) < 0 && errno() === linux.ECONNREFUSED;
  libc.close(probe);
  if (!stale) throw new Error("another server is listening there");
  Deno.removeSync(path);
}

/** Replaces a stale socket file, and removes its own on `close`. Throws a UserError. */
export function listenUnix(path: string, acceptor: Acceptor, logger = silentLogger): Listener {
  let fd = -1;
  try {
    clearSocketPath(path);
    const address = addressOf(path);
    fd = linux.checked("socket", libc.socket(linux.AF_UNIX, linux.SOCK_STREAM | FLAGS, 0));
    linux.checked("bind", libc.bind(fd, address, address.length));
    Deno.chmodSync(path, 0o600); // Nobody can connect before `listen`.
    linux.checked("listen", libc.listen(fd, BACKLOG));
    return new UnixListener(fd, Deno.realPathSync(path), acceptor, logger);
  } catch (cause) {
    if (fd >= 0) libc.close(fd);
    const reason = cause instanceof linux.SystemError ? cause.reason : reasonOf(cause);
    throw new UserError(`cannot listen on ${path}: ${reason}`, 1, { cause });
  }
}

class UnixListener implements Listener, Pollable {
  #events = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #closed = false;
  #descriptorLimit = libc.getdtablesize();

  constructor(
    readonly fd: number,
    private readonly path: string,
    private readonly acceptor: Acceptor,
    private readonly logger: Logger,
  ) {
    this.#watch(sys.EPOLLIN);
  }

  onReady(): void {
    for (let i = 0; i < ACCEPTS_PER_TURN; i++) {
      const fd = libc.accept4(this.fd, null, null, FLAGS);
      if (fd < 0) return this.#acceptFailed(errno());
      if (fd < this.#descriptorLimit - RESERVED_DESCRIPTORS) new UnixStream(fd, this.acceptor);
      else this.#refuse(fd);
    }
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#watch(0);
    try {
      Deno.removeSync(this.path);
    } catch {
      // Whoever removed it first has done the job.
    }
    libc.close(this.fd);
  }

  #watch(events: number): void {
    watch(this, events, this.#events);
    this.#events = events;
  }

  #refuse(fd: number): void {
    const details = `out of file descriptors (ulimit -n is ${this.#descriptorLimit})`;
    const error = new OvsdbError("resources exhausted", details);
    const message = encodeUtf8(JSON.stringify({ id: null, result: null, error })) as Bytes;
    libc.send(fd, message, message.length, sys.MSG_NOSIGNAL);
    libc.close(fd);
    this.logger.warn(`${this.path}: connection refused: ${details}`);
    this.#descriptorLimit = libc.getdtablesize(); // An operator may have raised it.
  }

  #acceptFailed(code: number): void {
    if (code === linux.EAGAIN || code === linux.EINTR || code === linux.ECONNABORTED) return;
    // The connection stays queued, so trying again at once would only spin.
    this.logger.warn(`${this.path}: cannot accept: ${describeErrno(code)}`);
    this.#watch(0);
    this.#timer = setTimeout(() => this.#watch(sys.EPOLLIN), ACCEPT_AGAIN_MS);
  }
}
