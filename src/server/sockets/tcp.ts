/** Listens and dials with plain TCP. Errors have the texts of strerror(3). @module */
import { hostOf, portOf, socketAddress } from "../../base/internet_address.ts";
import { errno, libc } from "../../base/libc.ts";
import { checked, EINTR, SystemError } from "../../base/linux.ts";
import { EPOLLOUT, watch } from "../../base/poller.ts";
import { addressToBind, type Attempt, connectToAny } from "../../net/address_race.ts";
import { closeOn, withinSetupTime } from "../../net/setup_time.ts";
import type { InternetListener, ListenerEvents, SocketContext } from "../../net/sockets.ts";
import { formatTarget, type InternetTarget } from "../../net/target.ts";
import { openSocket, PolledListener } from "./polled_listener.ts";
import { isWithinShare, setDscp, setOption } from "./tcp_options.ts";
import { TcpStream } from "./tcp_stream.ts";

const EISCONN = 106;
const EALREADY = 114;
const EINPROGRESS = 115;

export interface TcpContext extends Pick<SocketContext, "name" | "logger" | "clock"> {
  readonly dscp?: number;
  /** Its peers have a role that confines them. */
  readonly isConfined?: boolean;
}

interface Connected {
  readonly fd: number;
  readonly host: string;
}

type TcpEvents = Omit<ListenerEvents<TcpStream>, "onBroken">;

export async function listenTcp(
  { host, port }: InternetTarget,
  context: TcpContext,
  events: TcpEvents,
): Promise<InternetListener> {
  const address = socketAddress(await addressToBind(host), port);
  const fd = openTcpSocket(address[0], context);
  try {
    setOption(fd, "SO_REUSEADDR", 1);
    setOption(fd, "IPV6_V6ONLY", 0);
    checked("bind", libc.bind(fd, address, address.length));
    checked("getsockname", libc.getsockname(fd, address, Int32Array.of(address.length)));
    return new TcpListener(fd, portOf(address), context, events);
  } catch (error) {
    libc.close(fd);
    throw error;
  }
}

/** Resolves to a stream that is not yet started. */
export async function dialTcp(
  target: InternetTarget,
  context: TcpContext,
  signal: AbortSignal,
): Promise<TcpStream> {
  const { name, clock } = context;
  signal.throwIfAborted();
  return await withinSetupTime(clock, signal, async (failed) => {
    const attempt = (host: string) => connect(host, target.port, context);
    const { fd, host } = await connectToAny(target.host, attempt, clock, failed);
    const stream = new TcpStream(fd, name, host, clock);
    closeOn(failed, () => stream.close());
    return stream;
  });
}

function openTcpSocket(family: number, { name, logger, dscp }: TcpContext): number {
  const fd = openSocket(family);
  setOption(fd, "TCP_NODELAY", 1);
  try {
    if (dscp !== undefined) setDscp(fd, dscp);
  } catch (error) {
    logger.warn(`${name}: cannot set the DSCP: ${(error as SystemError).message}`);
  }
  return fd;
}

function connect(host: string, port: number, context: TcpContext): Attempt<Connected> {
  const address = socketAddress(host, port);
  const fd = openTcpSocket(address[0], context);
  const { promise, resolve, reject } = Promise.withResolvers<Connected>();
  let events = 0;
  const waitFor = (wanted: number) => {
    watch(pollable, wanted, events);
    events = wanted;
  };
  const pollable = {
    fd,
    /** Calling `connect` again tells how the first call has fared. */
    onReady() {
      const code = libc.connect(fd, address, address.length) < 0 ? errno() : EISCONN;
      if ([EINPROGRESS, EALREADY, EINTR].includes(code)) return waitFor(EPOLLOUT);
      waitFor(0);
      if (code === EISCONN) resolve({ fd, host });
      else reject(new SystemError("connect", code));
    },
  };
  pollable.onReady();
  return {
    connected: promise,
    close() {
      waitFor(0);
      libc.close(fd);
    },
  };
}

class TcpListener extends PolledListener implements InternetListener {
  constructor(
    fd: number,
    readonly port: number,
    private readonly context: TcpContext,
    private readonly events: TcpEvents,
  ) {
    super(fd, context.clock);
  }

  protected admit(fd: number, address: Uint8Array): void {
    const { clock, isConfined } = this.context;
    const host = hostOf(address);
    const name = formatTarget({ transport: "tcp", passive: false, host, port: portOf(address) });
    if (isWithinShare(fd, isConfined)) {
      return this.events.onStream(new TcpStream(fd, name, host, clock));
    }
    libc.close(fd);
    this.#report(`refused ${name}`, "out of file descriptors");
  }

  protected reportFailure(reason: string): void {
    this.#report("cannot accept", reason);
  }

  #report(what: string, reason: string): void {
    this.context.logger.warn(`${this.context.name}: ${what}: ${reason}`);
    this.events.onRefusal(reason);
  }
}
