/**
 * The constants that the agent and the BPF program share. Each is also a macro in the C code, where
 * program/state.h defines the records of the image.
 * @module
 */

export const PortFlag = {
  /** The port is a member of the bridge, or the bridge itself. */
  inBridge: 1,
  /** The port is up, and STP does not block it. */
  forwarding: 2,
  /** The port forwards, or may have begun to since the image was made. */
  usable: 4,
  /** The bridge keeps its frames from other isolated ports. */
  isolated: 8,
} as const;

/**
 * The control block precedes the image's two halves. It has the generation that is published, and
 * the one being written.
 */
export const CONTROL_BYTES = 64;
export const PUBLISHED_WORD = 0;
export const BEING_WRITTEN_WORD = 1;
/** Padding after the halves, so that the verifier can see that any record fits at any offset. */
export const IMAGE_SLACK_BYTES = 2048;

/** After the header of each half come 16 bytes of zeros, and then a program with only `normal`. */
export const ZEROS_AT = 24;
export const DROP_PROGRAM_AT = ZEROS_AT;
export const NORMAL_PROGRAM_AT = 40;

/**
 * Derived from the golden ratio. It is below 2^31, so that it fits the immediate of a 64-bit
 * multiplication.
 */
export const HASH_MULTIPLIER = 0x61c88647;
/** The most entries of one bucket that the program compares. */
export const MAX_CHAIN = 32;

/** The most edits and outputs for one packet. A flood needs one output for each port. */
export const MAX_PLAN_ACTIONS = 1024;
/**
 * How many frames one CPU can be processing at once, one inside another. Each has a state of
 * STATE_BYTES.
 */
export const MAX_NESTING = 4;
export const STATE_BYTES = 15 * 1024 + 384;

export const DRY_RUN_COPIES = 256;
export const DRY_RUN_FRAME_BYTES = 2048;

/** What a timeline can say of a MAC address. */
export const AccessCode = {
  full: 0,
  local: 1,
  none: 2,
  /** The address is one of the router's own. */
  router: 3,
} as const;

/**
 * The gate's policy has a control block and two halves, like the image. A half has a header, the
 * timelines, the table of devices and the changes, in that order. See program/policy.h.
 */
export const POLICY_HALF_BYTES = 512 * 1024;
export const POLICY_SLACK_BYTES = 64;
export const TIMELINES_AT = 24;
export const TIMELINE_BYTES = 24;
export const OTHERS_TIMELINE = 0;
export const ROUTER_TIMELINE = 1;

/** The slots of the table of byte counts are a power of two, with a window to spare at the end. */
export const USAGE_SLOT_BITS = 13;
/** A MAC address is in one of this many slots, from the one that its hash picks. */
export const USAGE_WINDOW = 32;
/** The program takes a slot only among the first few of the window, to keep lookups short. */
export const USAGE_EVICTION_WINDOW = 8;
/** A bit of a slot's key, above the MAC address: the slot is never evicted. */
export const USAGE_PINNED_BIT = 48;

/** The table of the ports' occupants has a power of two of slots. */
export const OCCUPANT_SLOT_BITS = 10;
/** A port counts as shared for this long after a second device was heard there, as a bridge would. */
export const SHARED_PORT_SECONDS = 300;
