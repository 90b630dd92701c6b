// Damages valid input at random, for the parsers' generated-input tests.

const ODD_VALUES = [
  null,
  true,
  0,
  -1,
  1.5,
  2n ** 62n,
  1e300,
  "",
  "_x",
  "unlimited",
  "uuid",
  [],
  {},
  [[]],
];

/** A copy of `json` with one value replaced, removed or renamed. */
export function mangleJson(json, random) {
  const keys = typeof json === "object" && json !== null ? Object.keys(json) : [];
  if (keys.length === 0 || random.chance(0.08)) return structuredClone(random.pick(ODD_VALUES));
  const copy = Array.isArray(json) ? [...json] : { ...json }, key = random.pick(keys);
  if (random.chance(0.9)) copy[key] = mangleJson(json[key], random);
  else if (Array.isArray(copy)) copy.splice(Number(key), 1);
  else {
    delete copy[key];
    if (random.chance(0.5)) {
      copy[random.pick(["constructor", "_uuid", "a b", `${key}x`])] = json[key];
    }
  }
  return copy;
}

/** A copy of `bytes` with one stretch flipped, removed or repeated. */
export function mangleBytes(bytes, random) {
  const at = random.below(bytes.length), to = Math.min(bytes.length, at + 1 + random.below(40));
  if (random.chance(0.5)) return bytes.with(at, bytes[at] ^ 1 << random.below(8));
  const [head, tail] = random.chance(0.5) ? [at, to] : [to, at];
  return Uint8Array.from([...bytes.subarray(0, head), ...bytes.subarray(tail)]);
}
