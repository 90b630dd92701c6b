/** Makes and takes connections through node:net, which is loaded only once one is needed. @module */
import type { AddressInfo, Socket } from "node:net";
import { messageOf } from "../../base/errors.ts";
import type { Listener } from "../stream.ts";
import { AF_UNIX, SOCK_STREAM } from "../../base/linux.ts";
import { libc } from "../unix/syscalls.ts";
import { setDscp } from "./dscp.ts";
import type { EndpointContext } from "./endpoint.ts";
import { describeFailure } from "../../net/failure.ts";
import { SocketStream } from "./socket_stream.ts";
import { formatTarget, type InternetTarget, type Target } from "../../net/target.ts";

const net = await import("node:net");

/** For connecting and for the TLS handshake. A cellular uplink can need several seconds. */
const SETUP_MS = 10_000;
/** Unfinished handshakes of one listener. The oldest makes room, so idlers lock nobody out. */
const MAX_HANDSHAKES = 32;
/** As ovsdb-server's. The runtime accepts a whole backlog before we can refuse any of it. */
const BACKLOG = 64;

export interface ListenerEvents {
  /** A connection that is not yet started. A TLS peer has been verified. */
  onStream(stream: SocketStream): void;
  onRefusal(reason: string): void;
  /** The listener accepts no more, and must be replaced. */
  onBroken(error: Error): void;
}

export interface InternetListener extends Listener {
  readonly port: number;
}

/** Resolves to a stream that is not yet started. */
export async function dial(
  target: Target,
  context: EndpointContext,
  signal: AbortSignal,
): Promise<SocketStream> {
  const credentials = target.transport === "ssl" ? await context.credentials() : undefined;
  const tls = credentials && await import("../../net/tls_handshake.ts");
  signal.throwIfAborted();
  const address = target.transport === "unix"
    ? { path: target.path }
    : { host: target.host, port: target.port };
  const socket = net.connect({ ...address, allowHalfOpen: true });
  const setUp = async () => {
    await new Promise((resolve) => socket.once("connect", resolve));
    if (target.transport === "unix") return socket;
    socket.setNoDelay(true);
    mark(socket, context);
    return tls ? await tls.secureAsClient(socket, target.host, credentials!) : socket;
  };
  return new SocketStream(context.name, await withinSetupTime(socket, signal, setUp()), socket);
}

export async function listen(
  target: InternetTarget,
  context: EndpointContext,
  { onStream, onRefusal, onBroken }: ListenerEvents,
): Promise<InternetListener> {
  const handshakes = new Set<AbortController>();
  const refuse = (name: string, reason: string) => {
    context.logger.warn(`${context.name}: refused ${name}: ${reason}`);
    onRefusal(reason);
  };
  const admit = async (socket: Socket) => {
    const { remoteAddress: host = "", remotePort: port = 0 } = socket;
    const name = formatTarget({ transport: target.transport, passive: false, host, port });
    // Peers on the network get half of the descriptors, so that flash and local clients have some.
    const descriptor = lowestFreeDescriptor();
    if (descriptor > libc.getdtablesize() / 2) {
      socket.destroy();
      // Once its accept has failed for want of one, the runtime never tries again, nor says so.
      if (descriptor === Infinity) onBroken(new Error("Too many open files"));
      return refuse(name, "out of file descriptors");
    }
    socket.setNoDelay(true);
    if (target.transport === "tcp") return onStream(new SocketStream(name, socket));

    const handshake = new AbortController();
    const [oldest] = handshakes.add(handshake);
    if (handshakes.size > MAX_HANDSHAKES) {
      handshakes.delete(oldest);
      oldest.abort(new Error(`more than ${MAX_HANDSHAKES} TLS handshakes are unfinished`));
    }
    try {
      const secure = await withinSetupTime(socket, handshake.signal, secured(socket, context));
      onStream(new SocketStream(name, secure, socket));
    } catch (error) {
      refuse(name, describeFailure(error));
    } finally {
      handshakes.delete(handshake);
    }
  };

  const server = net.createServer({ allowHalfOpen: true }, admit);
  await new Promise<void>((resolve, reject) => {
    server.on("error", reject).listen(target.port, target.host, BACKLOG, resolve);
  });
  server.on("error", onBroken);
  mark(server, context);
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      for (const handshake of handshakes) handshake.abort(new Error("the listener was closed"));
    },
  };
}

function lowestFreeDescriptor(): number {
  const descriptor = libc.socket(AF_UNIX, SOCK_STREAM, 0);
  libc.close(descriptor);
  return descriptor < 0 ? Infinity : descriptor;
}

async function secured(socket: Socket, context: EndpointContext): Promise<Socket> {
  const credentials = await context.credentials();
  const { secureAsServer } = await import("../../net/tls_handshake.ts");
  return await secureAsServer(socket, credentials);
}

/** Destroys the socket if `setUp` fails, takes too long or is called off. */
async function withinSetupTime(
  socket: Socket,
  signal: AbortSignal,
  setUp: Promise<Socket>,
): Promise<Socket> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    return await new Promise<Socket>((resolve, reject) => {
      timer = setTimeout(() => reject(new Error("Connection timed out")), SETUP_MS);
      signal.onabort = () => reject(signal.reason);
      socket.on("error", reject);
      setUp.then(resolve, reject);
    });
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** An unmarked connection is better than none. */
function mark(socket: Parameters<typeof setDscp>[0], context: EndpointContext): void {
  try {
    if (context.dscp !== undefined) setDscp(socket, context.dscp);
  } catch (error) {
    context.logger.warn(`${context.name}: cannot set the DSCP: ${messageOf(error)}`);
  }
}
