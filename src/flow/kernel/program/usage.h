/*
 * Counts each MAC address's bytes, in a table of fixed size that the agent reads (gate/usage.ts). A
 * new address takes the nearby slot with the fewest bytes, so made-up addresses evict each other,
 * and never a pinned one. The policy is kept elsewhere, so no eviction can change an access.
 */

#define USAGE_PINNED (1ull << USAGE_PINNED_BIT)
#define NO_VICTIM (~0ull)

struct usage {
  /* The MAC address, and USAGE_PINNED. Only a slot that has never been used has 0. */
  u64 key;
  u64 up;
  u64 down;
};

INLINE struct usage *usage_slot(u64 first, u64 offset) {
  OPAQUE(first);
  OPAQUE(offset);
  u64 slot = (first & ((1 << USAGE_SLOT_BITS) - 1)) + (offset & (USAGE_WINDOW - 1));
  return (struct usage *)LOADED(usage) + slot;
}

/* Counts the bytes if this slot is the address's, and otherwise weighs it for eviction. */
static long probe_usage(u32 index, struct context *context) {
  struct gate *gate = &context->state->gate;
  struct usage *slot = usage_slot(gate->first_slot, index);
  u64 key = *(volatile u64 *)&slot->key;
  if ((key & ~USAGE_PINNED) == gate->counted_mac) {
    __sync_fetch_and_add(&slot->up, gate->up);
    __sync_fetch_and_add(&slot->down, gate->down);
    gate->victim_bytes = NO_VICTIM;
    return STOP;
  }
  u64 bytes = slot->up + slot->down;
  if (index < USAGE_EVICTION_WINDOW && !(key & USAGE_PINNED) && bytes < gate->victim_bytes) {
    gate->victim_key = key;
    gate->victim_bytes = bytes;
    gate->victim_offset = index;
  }
  if (key == 0) return STOP;
  return CONTINUE;
}

INLINE void add_usage(struct context *context, struct gate *gate, u64 mac, u64 bytes, bool is_up) {
  if (mac == 0) return;
  u32 first = hash_mac(mac, 0) >> (32 - USAGE_SLOT_BITS);
  struct usage *slot = usage_slot(first, 0);
  if (likely((slot->key & ~USAGE_PINNED) == mac)) {
    __sync_fetch_and_add(is_up ? &slot->up : &slot->down, bytes);
    return;
  }
  gate->counted_mac = mac;
  gate->up = is_up ? bytes : 0;
  gate->down = is_up ? 0 : bytes;
  gate->first_slot = first;
  gate->victim_bytes = NO_VICTIM;
  bpf_loop(USAGE_WINDOW, probe_usage, context, 0);
  if (gate->victim_bytes == NO_VICTIM) return;
  slot = usage_slot(gate->first_slot, gate->victim_offset);
  /* If another CPU or the agent has taken the slot first, this one frame goes uncounted. */
  u64 key = gate->victim_key;
  if (__sync_val_compare_and_swap(&slot->key, key, gate->counted_mac) != key) return;
  slot->up = gate->up;
  slot->down = gate->down;
}

/* A large segment stands for many frames on the wire, each with its own headers. */
INLINE u32 wire_bytes(skb_t skb, struct state *state) {
  u32 tag_bytes = skb->vlan_present * TAG_BYTES;
  u32 bytes = state->length + tag_bytes;
  u32 segment_bytes = skb->gso_size;
  u32 header_bytes = state->header_at[HEADER_PORTS];
  if (likely(segment_bytes == 0) || header_bytes == 0) return bytes;
  if (state->protocol != IP_TCP) header_bytes += UDP_BYTES;
  else header_bytes += (*peek_bytes(skb, state, header_bytes + 12, 1) >> 4) * 4;
  if (header_bytes >= state->length) return bytes;
  return bytes + (state->length - header_bytes - 1) / segment_bytes * (header_bytes + tag_bytes);
}

INLINE void count_usage(struct context *context, skb_t skb, struct state *state) {
  struct gate *gate = &state->gate;
  gate->frame_bytes = wire_bytes(skb, state);
  BARRIER();
  add_usage(context, gate, gate->sender_mac, gate->frame_bytes, true);
  BARRIER();
  add_usage(context, gate, gate->receiver_mac, gate->frame_bytes, false);
}
