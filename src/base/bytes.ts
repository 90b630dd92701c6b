/** Byte buffers that are freed when told, since the collector is slow to notice their weight. @module */

export type Bytes = Uint8Array<ArrayBuffer>;

/** Frees the memory behind `bytes`. Every view of it becomes empty. On Node 20 it does nothing. */
export function freeBytes(bytes: Bytes): void {
  if (bytes.buffer.byteLength > 0) bytes.buffer.transfer?.(0);
}
