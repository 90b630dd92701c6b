/**
 * SHA digests. Every commit takes one, and node:crypto's would each leave a native
 * object for the collector: 12 MiB under load, and twice the time.
 * @module
 */

// The library looks for Node's Buffer, and in Deno even a look loads it: a sixth of the agent's start.
const nodeBuffer = Object.getOwnPropertyDescriptor(globalThis, "Buffer");
Reflect.deleteProperty(globalThis, "Buffer");
const { createSHA1, createSHA256 } = await import("./sha.ts");
if (nodeBuffer !== undefined) Object.defineProperty(globalThis, "Buffer", nodeBuffer);

const [sha1State, sha256State] = await Promise.all([createSHA1(), createSHA256()]);

export function sha1Hex(data: string | Uint8Array): string {
  return sha1State.init().update(data).digest();
}

export function sha256Hex(data: string | Uint8Array): string {
  return sha256State.init().update(data).digest();
}
