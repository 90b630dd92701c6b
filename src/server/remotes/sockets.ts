/** Makes and takes connections through node:net, which is loaded only once one is needed. @module */
import type { AddressInfo, Socket } from "node:net";
import { messageOf } from "../../base/errors.ts";
import type { Listener } from "../stream.ts";
import { setDscp } from "./dscp.ts";
import type { EndpointContext } from "./endpoint.ts";
import { describeFailure } from "./failure.ts";
import { SocketStream } from "./socket_stream.ts";
import { formatTarget, type InternetTarget, type Target } from "./target.ts";

const net = await import("node:net");

/** For connecting and for the TLS handshake. A cellular uplink can need several seconds. */
const SETUP_MS = 10_000;
/** Unfinished handshakes of one listener. The oldest makes room, so idlers lock nobody out. */
const MAX_HANDSHAKES = 32;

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
  const tls = credentials && await import("./tls_handshake.ts");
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
  return new SocketStream(context.name, await withinSetupTime(socket, signal, setUp()));
}

/** `onStream` gets each connection, not yet started, and only after a TLS peer is verified. */
export async function listen(
  target: InternetTarget,
  context: EndpointContext,
  onStream: (stream: SocketStream) => void,
  onRefusal: (reason: string) => void,
): Promise<InternetListener> {
  const handshakes = new Set<AbortController>();
  const admit = async (socket: Socket) => {
    const { remoteAddress: host = "", remotePort: port = 0 } = socket;
    const name = formatTarget({ transport: target.transport, passive: false, host, port });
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
      onStream(new SocketStream(name, secure));
    } catch (error) {
      context.logger.warn(`${context.name}: refused ${name}: ${describeFailure(error)}`);
      onRefusal(describeFailure(error));
    } finally {
      handshakes.delete(handshake);
    }
  };

  const server = net.createServer({ allowHalfOpen: true }, admit);
  await new Promise<void>((resolve, reject) => {
    server.on("error", reject).listen(target.port, target.host, resolve);
  });
  server.on("error", (error) => context.logger.warn(`${context.name}: ${describeFailure(error)}`));
  mark(server, context);
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      for (const handshake of handshakes) handshake.abort(new Error("the listener was closed"));
    },
  };
}

async function secured(socket: Socket, context: EndpointContext): Promise<Socket> {
  const credentials = await context.credentials();
  const { secureAsServer } = await import("./tls_handshake.ts");
  if (socket.destroyed) throw new Error("connection closed before the TLS handshake");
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
