/** Mutual TLS over a connected socket. The peer is known by its CA, and not by its name. @module */
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { verifyPeer } from "./peer_certificate.ts";
import type { Credentials } from "./tls_credentials.ts";

const tls = await import("node:tls");

/** `host` is sent as the server name unless it is an address. Destroy `socket` to give up. */
export function secureAsClient(
  socket: Socket,
  host: string,
  credentials: Credentials,
): Promise<TLSSocket> {
  return verified(socket, credentials, (resolve, reject) => {
    const checkServerIdentity = () => undefined;
    const options = { ...credentials.options, rejectUnauthorized: true, checkServerIdentity };
    const secure = tls.connect({ ...options, socket, host }, () => resolve(secure));
    secure.on("error", reject);
  });
}

/** Destroy `socket` to give up. */
export function secureAsServer(socket: Socket, credentials: Credentials): Promise<TLSSocket> {
  return verified(socket, credentials, (resolve, reject) => {
    // Left to refuse the client itself, the runtime would not tell why. `verified` refuses it.
    const options = { ...credentials.options, requestCert: true, rejectUnauthorized: false };
    tls.createServer(options, resolve).on("tlsClientError", reject).emit("connection", socket);
  });
}

async function verified(
  socket: Socket,
  { authorities }: Credentials,
  shakeHands: (resolve: (secure: TLSSocket) => void, reject: (error: Error) => void) => void,
): Promise<TLSSocket> {
  const secure = await new Promise<TLSSocket>((resolve, reject) => {
    socket.on("error", reject);
    socket.on("close", () => reject(new Error("connection closed during the TLS handshake")));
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
