// Seeded randomness. FUZZ_SEED picks another sequence and FUZZ_SCALE multiplies the rounds.
export const SEED = Number(Deno.env.get("FUZZ_SEED") ?? 1);

export function rounds(quick) {
  return Math.ceil(quick * Number(Deno.env.get("FUZZ_SCALE") ?? 1));
}

export class Random {
  constructor(seed = SEED) {
    this.state = Math.imul(seed, 0x9e3779b9) || 1;
  }
  /** An integer from 0 up to, but not including, `bound`. */
  below(bound) {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return Math.floor((this.state >>> 0) / 2 ** 32 * bound);
  }
  chance(probability) {
    return this.below(1e6) < probability * 1e6;
  }
  pick(choices) {
    return choices[this.below(choices.length)];
  }
}
