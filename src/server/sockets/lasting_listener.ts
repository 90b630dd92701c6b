/** Listens on a Unix socket, and makes the socket again if somebody deletes it. @module */
import { leanClock, Timer } from "../../base/clock.ts";
import { reasonOf } from "../../base/errors.ts";
import { watchFile } from "../../base/file_watcher.ts";
import type { Logger } from "../../base/logger.ts";
import type { Acceptor, Listener } from "../../net/stream.ts";
import { inodeOf, listenUnix } from "./unix_listener.ts";

/** Whoever removed the socket may be about to remove its folder, or to put a socket of their own there. */
const DELAY_MS = 1000;

/**
 * Open connections stay, and another server that has taken the path keeps it while it runs. A
 * removed folder is not made again: a new `runDir` would lack the lock and the side files.
 */
export function keepListening(
  path: string,
  acceptor: Acceptor,
  logger: Logger,
  clock = leanClock,
): Listener {
  let listener = listenUnix(path, acceptor, logger);
  let inode = inodeOf(path);
  let lastFailure: string | undefined;
  const timer = new Timer(clock);

  const listenAgain = () => {
    const next = listenUnix(path, acceptor, logger);
    listener.close();
    listener = next;
    inode = inodeOf(path);
    lastFailure = undefined;
    logger.warn(`${path} was removed; listening on it again`);
  };
  const check = () => {
    if (inode !== undefined && inodeOf(path) === inode) return;
    try {
      listenAgain();
    } catch (error) {
      const failure = `${path} was removed, and cannot be made again: ${reasonOf(error)}`;
      if (failure !== lastFailure) logger.error(failure);
      lastFailure = failure;
      checkSoon();
    }
  };
  const checkSoon = () => {
    if (!timer.isRunning) timer.start(DELAY_MS, check);
  };
  const stopWatching = watchFile(path, checkSoon);
  if (inodeOf(path) !== inode || inode === undefined) checkSoon();
  return {
    close() {
      stopWatching();
      timer.cancel();
      listener.close();
    },
  };
}
