/**
 * The gate's BPF maps. Unlike the rules' maps, they pass from one program to the next, and from one
 * run of the agent to the next, so the counts go on and the policy never lapses.
 * @module
 */
import { close } from "../bpf.ts";
import { createArray, HashSet, mapArray, openMapOf, SharedArray, unmapArray } from "../bpf_maps.ts";
import { publishHalf } from "../halves.ts";
import * as L from "../layout.ts";
import { OCCUPANTS_BYTES } from "./occupants.ts";
import { MAX_OWN_ADDRESSES, OWN_ADDRESS_WORDS } from "./own_addresses.ts";
import { USAGE_BYTES, UsageTable } from "./usage.ts";

/** A map is taken over by its name. Raise the digit when its layout or its size changes. */
const NAMES = {
  policy: "ovsagent_gate1",
  usage: "ovsagent_usage1",
  own: "ovsagent_own1",
  occupants: "ovsagent_ports1",
};
const POLICY_BYTES = L.CONTROL_BYTES + 2 * L.POLICY_HALF_BYTES + L.POLICY_SLACK_BYTES;

export class GateMaps {
  readonly policyFd: number;
  readonly usageFd: number;
  readonly usage: UsageTable;
  readonly occupants: SharedArray;
  readonly ownAddresses: HashSet;
  readonly #resources: { close(): void }[] = [];

  /**
   * Takes over the maps that the program with this id has, and creates the others. A new policy is
   * all zeros, which restricts nobody.
   */
  constructor(earlierProgramId?: number) {
    const earlier = (name: string) =>
      earlierProgramId === undefined ? undefined : openMapOf(earlierProgramId, name);
    try {
      this.policyFd = earlier(NAMES.policy) ?? createArray(NAMES.policy, POLICY_BYTES);
      this.#resources.push({ close: () => close(this.policyFd) });
      const usage = new SharedArray(NAMES.usage, USAGE_BYTES, earlier(NAMES.usage));
      this.#resources.push(usage);
      this.usageFd = usage.fd;
      this.usage = new UsageTable(usage.words);
      this.occupants = new SharedArray(NAMES.occupants, OCCUPANTS_BYTES, earlier(NAMES.occupants));
      this.#resources.push(this.occupants);
      this.ownAddresses = new HashSet(
        NAMES.own,
        OWN_ADDRESS_WORDS,
        MAX_OWN_ADDRESSES,
        earlier(NAMES.own),
      );
      this.#resources.push(this.ownAddresses);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Puts a packed policy in force. The array is large, so it is mapped only meanwhile. */
  publish(half: Int32Array): void {
    const words = mapArray(this.policyFd, POLICY_BYTES);
    try {
      publishHalf(words, L.POLICY_HALF_BYTES, half);
    } finally {
      unmapArray(words);
    }
  }

  close(): void {
    for (const resource of this.#resources.splice(0)) resource.close();
  }
}
