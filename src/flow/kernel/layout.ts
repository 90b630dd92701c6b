/**
 * What the agent and the BPF program agree on. Each number here is also a macro in the C, where
 * program/state.h gives the records of the image.
 * @module
 */

export const PortFlag = {
  /** A member of the bridge, or the bridge itself. */
  inBridge: 1,
  /** It is up, and STP does not block it. */
  forwarding: 2,
  /** It forwards, or may have begun to since the image was made. */
  usable: 4,
} as const;

/** Ahead of the image's halves: the generation that is published, and the one being written. */
export const CONTROL_BYTES = 64;
export const PUBLISHED_WORD = 0;
export const BEING_WRITTEN_WORD = 1;
/** Behind the halves, so that the verifier sees any record fit at any offset. */
export const IMAGE_SLACK_BYTES = 2048;

/** In each half, behind its header: 16 bytes of zeros, then a program of `normal` alone. */
export const ZEROS_AT = 24;
export const DROP_PROGRAM_AT = ZEROS_AT;
export const NORMAL_PROGRAM_AT = 40;

/** From the golden ratio. It is under 2^31, so that it fits in a 64-bit multiply instruction. */
export const HASH_MULTIPLIER = 0x61c88647;
/** The most entries of one bucket that the program compares. */
export const MAX_CHAIN = 32;

/** Edits and copies for one packet. A flood takes one for each port. */
export const MAX_PLAN_ACTIONS = 1024;
/** How many frames one CPU can be in the middle of, each with a state of STATE_BYTES. */
export const MAX_NESTING = 4;
export const STATE_BYTES = 15 * 1024 + 256;

export const DRY_RUN_COPIES = 256;
export const DRY_RUN_FRAME_BYTES = 2048;
