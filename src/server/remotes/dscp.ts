/** Marks a socket's packets with a Differentiated Services code point, which Deno cannot. @module */
import type { Server, Socket } from "node:net";
import { describeErrno, errno, openLibc } from "../../base/libc.ts";

const IPPROTO_IP = 0, IP_TOS = 1, IPPROTO_IPV6 = 41, IPV6_TCLASS = 67;

const libc = openLibc({
  setsockopt: { parameters: ["i32", "i32", "i32", "buffer", "u32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
});

/** The runtime's only way to a socket's descriptor is the duplicate that it makes for IPC. */
interface WithHandle {
  readonly _handle?: { fdForIpc?(): number };
}

/** Connections inherit the mark of their listener. Throws if it cannot be set. */
export function setDscp(socket: Server | Socket, dscp: number): void {
  const fd = (socket as WithHandle)._handle?.fdForIpc?.() ?? -1;
  if (fd < 0) throw new Error("the runtime gives no access to the socket");
  const value = new Int32Array([dscp << 2]);
  // An IPv6 socket can carry IPv4 too, so it takes both. An IPv4 socket refuses the first.
  libc.setsockopt(fd, IPPROTO_IPV6, IPV6_TCLASS, value, value.byteLength);
  const failure = libc.setsockopt(fd, IPPROTO_IP, IP_TOS, value, value.byteLength) && errno();
  libc.close(fd);
  if (failure) throw new Error(describeErrno(failure));
}
