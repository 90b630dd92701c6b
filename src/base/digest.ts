/**
 * SHA digests in lower-case hex. Every commit takes one, and node:crypto's would each leave a native
 * object for the collector: 12 MiB under load, and twice the time.
 * @module
 */
import { createSHA1, createSHA256 } from "hash-wasm";

const [sha1, sha256] = await Promise.all([createSHA1(), createSHA256()]);

export function sha1Hex(data: string | Uint8Array): string {
  return sha1.init().update(data).digest();
}

export function sha256Hex(data: string | Uint8Array): string {
  return sha256.init().update(data).digest();
}
