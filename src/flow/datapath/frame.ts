/**
 * An Ethernet frame inside a larger buffer, and the changes that actions make to it in place.
 * Before the frame lies the kernel's offload header (virtio_net_hdr), and before that room for tags.
 * @module
 */
import { ETH_IPV4, ETH_VLAN, isVlanType, VLAN_PRESENT } from "./key.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";

export const OFFLOAD_HEADER_BYTES = 10;
export const ETHERNET_BYTES = 14;
export const TAG_BYTES = 4;
export const DESTINATION_AT = 0, SOURCE_AT = 6, TYPE_AT = 12;
/** Where a frame starts in its slot: past the offload header, the kernel's tag and one of ours. */
export const HEADROOM = 34;
export const SLOT_BYTES = Math.ceil((HEADROOM + MAX_FRAME_BYTES) / 64) * 64;

/** In the offload header, whose numbers are little-endian on every CPU that Deno runs on. */
const NEEDS_CHECKSUM = 1, HEADERS_LENGTH_AT = 2, CHECKSUM_START_AT = 6;

export class Frame {
  readonly bytes: Uint8Array<ArrayBuffer>;
  readonly view: DataView;
  start = 0;
  end = 0;
  /** Where the IP header is. Tags grow and shrink towards the front, so it stays there. */
  network = 0;

  constructor(slots: number) {
    const buffer = new ArrayBuffer(slots * SLOT_BYTES);
    this.bytes = new Uint8Array(buffer);
    this.view = new DataView(buffer);
  }

  get length(): number {
    return this.end - this.start;
  }

  select(slot: number, length: number): void {
    this.start = slot * SLOT_BYTES + HEADROOM;
    this.end = this.start + length;
  }

  /** Takes a frame that was not received. What a capture has cut off reads as zeros. */
  load(captured: Uint8Array, length: number): void {
    this.select(0, length);
    this.bytes.fill(0, 0, this.end).set(captured.subarray(0, length), this.start);
  }

  setMac(at: number, high: number, low: number): void {
    this.view.setUint16(this.start + at, high);
    this.view.setInt32(this.start + at + 2, low);
  }

  pushTag(type: number, tci: number): void {
    this.#moveFront(-TAG_BYTES);
    this.view.setUint16(this.start + TYPE_AT, type);
    this.view.setUint16(this.start + TYPE_AT + 2, tci);
  }

  /** Goes from one vlan_tci, as a flow key has it, to another. */
  changeTag(from: number, to: number): void {
    if (to === 0) this.#moveFront(TAG_BYTES);
    else if (from === 0) this.pushTag(ETH_VLAN, to & ~VLAN_PRESENT);
    else {
      const at = this.start + TYPE_AT + 2;
      this.view.setUint16(at, to & ~VLAN_PRESENT | this.view.getUint16(at) & VLAN_PRESENT);
    }
  }

  get hasTag(): boolean {
    return this.length >= ETHERNET_BYTES + TAG_BYTES &&
      isVlanType(this.view.getUint16(this.start + TYPE_AT));
  }

  /** For a frame that was parsed as IPv4 or IPv6. */
  setTtl(type: number, ttl: number): void {
    const { view, network } = this;
    if (type !== ETH_IPV4) return view.setUint8(network + 7, ttl);
    const before = view.getUint16(network + 8);
    view.setUint8(network + 8, ttl);
    // RFC 1624, equation 3.
    let sum = (~view.getUint16(network + 10) & 0xffff) + (~before & 0xffff) +
      view.getUint16(network + 8);
    sum = (sum & 0xffff) + (sum >> 16);
    view.setUint16(network + 10, ~(sum + (sum >> 16)));
  }

  /** Moves the offload header and the addresses, and keeps the offsets in the former true. */
  #moveFront(distance: number): void {
    const { view } = this, from = this.start - OFFLOAD_HEADER_BYTES, header = from + distance;
    this.bytes.copyWithin(header, from, this.start + TYPE_AT);
    this.start += distance;
    const headersLength = view.getUint16(header + HEADERS_LENGTH_AT, true);
    if (headersLength !== 0) {
      view.setUint16(header + HEADERS_LENGTH_AT, Math.min(headersLength - distance, 0xffff), true);
    }
    if (view.getUint8(header) & NEEDS_CHECKSUM) {
      const checksumStart = view.getUint16(header + CHECKSUM_START_AT, true);
      view.setUint16(header + CHECKSUM_START_AT, checksumStart - distance, true);
    }
  }
}
