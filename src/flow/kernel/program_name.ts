/**
 * Our programs outlive the agent, and are found again by their name alone. It holds a hash of
 * `stateDir`, so that an agent which is tried out beside the router's own leaves that one's rules.
 * @module
 */
import CRC32 from "crc-32";

export function programName(stateDir: string): string {
  return `ovsagent_${(CRC32.str(stateDir) >>> 8).toString(16).padStart(6, "0")}`;
}

/** Whichever agent loaded it. */
export function isOurProgram(name: string): boolean {
  return /^ovsagent_[\da-f]{6}$/.test(name);
}
