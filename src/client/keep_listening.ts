/** A listening port that is bound again when the runtime has stopped accepting on it. @module */
import { Backoff } from "../base/retry.ts";
import type { SocketStream } from "../net/socket_stream.ts";
import { type InternetListener, listen, type SocketContext } from "../net/sockets.ts";
import type { InternetTarget } from "../net/target.ts";
import type { Report } from "./failures.ts";

const fs = await import("node:fs");

const BACKOFF = { firstMs: 100, maxMs: 1000 };

/** Rejects if the port cannot be bound at first. Later failures are reported. */
export async function keepListening(
  target: InternetTarget,
  context: SocketContext,
  onStream: (stream: SocketStream) => void,
  report: Report,
): Promise<InternetListener> {
  const backoff = new Backoff(context.clock, BACKOFF);
  const bind = (port: number) =>
    listen({ ...target, port }, { ...context, descriptorRoom }, {
      onStream,
      onRefusal() {},
      onBroken,
    });
  let isClosed = false;
  let listener = await bind(target.port);

  function onBroken(error: unknown): void {
    if (isClosed || backoff.isWaiting) return;
    report(error);
    listener.close();
    backoff.wait(() => bindAgain().catch(onBroken));
  }

  async function bindAgain(): Promise<void> {
    listener = await bind(listener.port);
    backoff.reset();
    if (isClosed) listener.close();
  }

  return {
    port: listener.port,
    close() {
      isClosed = true;
      backoff.cancel();
      listener.close();
    },
  };
}

function descriptorRoom(): "enough" | "none" {
  try {
    fs.closeSync(fs.openSync("/dev/null", "r"));
    return "enough";
  } catch (error) {
    return (error as { code?: string }).code === "EMFILE" ? "none" : "enough";
  }
}
