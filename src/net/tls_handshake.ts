/** Mutual TLS over a connected socket. The peer is known by its CA, and not by its name. @module */
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { verifyPeer } from "./peer_certificate.ts";
import type { Credentials } from "./tls_credentials.ts";

const tls = await import("node:tls");
const { Duplex } = await import("node:stream");

/** `host` is sent as the server name unless it is an address. Destroy `socket` to give up. */
export function secureAsClient(
  socket: Socket,
  host: string,
  credentials: Credentials,
): Promise<TLSSocket> {
  return verified(socket, credentials, (resolve, reject) => {
    const checkServerIdentity = () => undefined;
    const options = { ...credentials.options, rejectUnauthorized: true, checkServerIdentity };
    const secure = tls.connect(
      { ...options, socket: relayOf(socket), host },
      () => resolve(secure),
    );
    secure.on("error", reject);
  });
}

/** Destroy `socket` to give up. */
export function secureAsServer(socket: Socket, credentials: Credentials): Promise<TLSSocket> {
  return verified(socket, credentials, (resolve, reject) => {
    // Left to refuse the client itself, the runtime would not tell why. `verified` refuses it.
    const options = { ...credentials.options, requestCert: true, rejectUnauthorized: false };
    tls.createServer(options, resolve).on("tlsClientError", reject).emit(
      "connection",
      relayOf(socket),
    );
  });
}

/**
 * Given the socket itself, the runtime takes it over and reads on while TLS is paused, buffering
 * without bound. Behind a relay the socket stays ours to pause.
 */
function relayOf(socket: Socket): InstanceType<typeof Duplex> {
  const relay = new Duplex({
    read() {},
    write: (chunk, _encoding, done) => void socket.write(chunk, () => done()),
    final: (done) => void socket.end(() => done()),
    destroy(_error, done) {
      socket.destroy();
      done(null);
    },
  });
  socket.on("data", (chunk) => relay.push(chunk));
  socket.on("end", () => relay.push(null));
  socket.on("close", () => relay.destroy());
  return relay;
}

async function verified(
  socket: Socket,
  { authorities }: Credentials,
  shakeHands: (resolve: (secure: TLSSocket) => void, reject: (error: Error) => void) => void,
): Promise<TLSSocket> {
  const secure = await new Promise<TLSSocket>((resolve, reject) => {
    socket.on("error", reject);
    const closed = () => reject(new Error("connection closed during the TLS handshake"));
    if (socket.destroyed || socket.readableEnded) return closed();
    // A client may end right after its last word of the handshake, so that gets its turn first.
    socket.on("end", () => setTimeout(closed, 0)).on("close", closed);
    shakeHands(resolve, reject);
  });
  try {
    verifyPeer(secure.getPeerCertificate(true), authorities);
    if (!secure.authorized) {
      throw new Error(`the peer's certificate is refused: ${secure.authorizationError}`);
    }
    return secure;
  } catch (error) {
    secure.destroy();
    throw error;
  }
}
