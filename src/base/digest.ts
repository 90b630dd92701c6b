/** SHA digests in lower-case hex. @module */

// A bundler hoists a static node: import, and every tool and Worker would pay for loading it.
const { createHash } = await import("node:crypto");

export function sha1Hex(data: string | Uint8Array): string {
  return createHash("sha1").update(data).digest("hex");
}

export function sha256Hex(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}
