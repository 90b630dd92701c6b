/**
 * Actions as words: the opcode in the top 8 bits and its argument in the rest. A rule's actions are
 * a program. What the programs come to for one flow key is a plan, which has no branches left.
 * @module
 */

export const Op = {
  /** Argument: the port. In a program, also one of the reserved ports. */
  output: 1,
  /** Argument: the address's first 2 bytes. The next word has the other 4. */
  setSource: 2,
  setDestination: 3,

  /** In programs only. Argument: table << 16 | port. */
  resubmit: 4,
  setVlanId: 5,
  setVlanPriority: 6,
  stripVlan: 7,
  decrementTtl: 8,

  /** In plans only. Argument: the slot of the rule that was hit. */
  count: 9,
  flood: 10,
  /** Argument: the VLAN in which to learn and look up. */
  normal: 11,
  /** Argument: vlan_tci, where 0 removes the tag. */
  setTag: 12,
  setTtl: 13,
  /** The packet went past a bound on loops. */
  abort: 14,
} as const;

/** As the table of `resubmit`: the one that the rule is in. */
export const SAME_TABLE = 255;

export function instruction(op: number, argument: number): number {
  return op << 24 | argument;
}

export function opOf(word: number): number {
  return word >>> 24;
}

export function argumentOf(word: number): number {
  return word & 0xffffff;
}

export function wordsOf(op: number): number {
  return op === Op.setSource || op === Op.setDestination ? 2 : 1;
}
