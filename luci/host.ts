/** What the page is given by wrapper.js, the only file that touches LuCI. @module */

export interface Host {
  /** uhttpd's /ubus, or LuCI's own route where that does not answer. */
  readonly ubusUrl: string;
  readonly sessionId: string;
  /** False for a read-only login. This only disables the controls: the ACL does the refusing. */
  readonly canWrite: boolean;
  /** Runs `refresh` every few seconds, and skips a turn while it is pending. */
  poll(refresh: () => Promise<void>): void;
}
