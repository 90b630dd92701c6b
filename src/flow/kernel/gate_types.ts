/**
 * The gate is the kernel's side of devices: it enforces their access before the rules, and counts
 * their bytes. This is all that the devices feature sees of it. A MAC address is in lower case, with
 * colons.
 * @module
 */
import type { Problem } from "../../manager/manager.ts";

export type Access = "full" | "local" | "none";

/** The most devices in a policy. */
export const MAX_POLICY_DEVICES = 4096;
/** The most changes in a policy. A timeline that several devices share counts once. */
export const MAX_POLICY_CHANGES = 32_768;
export const WEEK_SECONDS = 7 * 24 * 3600;

/** A device's access over time. Times are Unix seconds. */
export interface Timeline {
  /** The access before the first change. */
  readonly first: Access;
  /** Sorted by time. */
  readonly changes: readonly { readonly at: number; readonly access: Access }[];
  /**
   * The week that starts at this time repeats for ever, so `changes` must cover it, and it must
   * contain nothing that happens only once. Without it, the last change lasts for ever.
   */
  readonly repeatsFrom?: number;
  /** Whether that week also applies before `repeatsFrom`, for a clock that is set back. */
  readonly repeatsBefore?: boolean;
  /** The access while the clock is not trusted. */
  readonly unsetClock: Access;
}

export interface AccessPolicy {
  /** By MAC address. These devices' counts are never evicted. */
  readonly devices: ReadonlyMap<string, Timeline>;
  /** For any other MAC address, except the router's own. */
  readonly others: Timeline;
  /** The uptime in seconds from which the clock is trusted. 0 means that it is trusted now. */
  readonly trustClockFrom: number;
}

/** The bytes of the Ethernet frames that a device has sent and been sent. */
export interface Counts {
  readonly up: number;
  readonly down: number;
}

export interface Gate {
  /**
   * Replaces the whole policy atomically. It is in force on return, unless there is a `failure`. A
   * policy that is past a limit throws a UserError, and changes nothing.
   */
  setPolicy(policy: AccessPolicy): void;
  /**
   * Returns the totals of `macs`, or of every address that has any, which strangers can make
   * thousands. They outlast a restart of the agent. A device outside the policy starts again from 0
   * if busier ones have evicted it.
   */
  readCounts(macs?: Iterable<string>): Map<string, Counts>;
  forgetCounts(macs: Iterable<string>): void;
  /** Why access is not in force on every port, if it is not. The flows report that as a problem. */
  failure(): string | undefined;
  /** The ways in which traffic can skip the gate, such as flow offload. */
  problems(): Problem[];
}

/** The flows' manager, as the devices feature sees it. */
export interface GateOwner {
  /**
   * Turns the gate on. Call it in `create`: an agent that starts without it takes an earlier run's
   * policy away. The flows call `firstPolicy` as they start, after the restore, so that their program
   * never runs without a policy. The gate's methods work from then on.
   */
  useGate(firstPolicy: () => AccessPolicy): Promise<Gate>;
}
