/** One remote at work: something that dials or listens, and keeps trying. @module */
import type { SocketContext } from "../../net/sockets.ts";
import type { LockStatus } from "../locks.ts";
import type { Session } from "../session.ts";
import type { Acceptor, Stream } from "../../net/stream.ts";

/** The settings that can change without breaking a connection. */
export interface Timing {
  readonly maxBackoffMs: number;
  /** 0 for no probes. Unix sockets never get them. */
  readonly probeMs: number;
}

export interface EndpointContext extends SocketContext {
  readonly dscp?: number;
  /** Of a Unix socket's file, less the umask. */
  readonly socketMode?: number;
  accept(stream: Stream): Session;
  /** `status()` has something new. */
  onChange(): void;
}

/** Times are the clock's. */
export interface EndpointStatus {
  readonly connections: number;
  readonly lastError?: string;
  /** Only for one that listens. */
  readonly listening?: boolean;
  readonly boundPort?: number;
  /** Only for one that dials. */
  readonly state?: "BACKOFF" | "CONNECTING" | "ACTIVE" | "IDLE";
  readonly connectedAtMs?: number;
  readonly disconnectedAtMs?: number;
  readonly locks?: LockStatus;
}

export interface Endpoint {
  /** Resolves once a listener has bound its address, or has failed to for the first time. */
  readonly started: Promise<void>;
  status(): EndpointStatus;
  setTiming(timing: Timing): void;
  /** Cuts a backoff short, because what made it fail may have been mended. */
  retryNow(): void;
  /** Closes its connections too. */
  stop(): void;
}

/** An acceptor that also tells when each connection is gone. */
export function watchingClose(accept: Acceptor, onClose: () => void): Acceptor {
  return (stream) => {
    const handler = accept(stream);
    return {
      onData: (chunk) => handler.onData(chunk),
      onDrain: () => handler.onDrain(),
      onEnd: () => handler.onEnd(),
      onClose: () => {
        handler.onClose();
        onClose();
      },
    };
  };
}

/** The limit is each remote's own, and is set with its timing. */
export const REMOTE_BACKOFF = { firstMs: 1000, maxMs: 1000, jitter: 0.25 };

/** The context for TCP and TLS, with what takes system calls added. */
export async function withSocketOptions(context: EndpointContext): Promise<SocketContext> {
  const { descriptorRoom, setDscp } = await import("./socket_options.ts");
  const { dscp } = context;
  const mark: SocketContext["mark"] = (socket) => {
    if (dscp !== undefined) setDscp(socket, dscp);
  };
  return { ...context, descriptorRoom, mark };
}
