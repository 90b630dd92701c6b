/*
 * Executes a plan. `normal` hands the frame itself to the bridge, so it must come last, without the
 * edits that follow it in the plan. Each edit therefore replaces itself with its inverse as it
 * runs, and the edits after `normal` are then run again in reverse order.
 */

#define IPV4_CHECKSUM_AT 10
#define IPV6_DESTINATION_AT 24
#define TCP_CHECKSUM_AT 16
#define UDP_CHECKSUM_AT 6
#define ICMP_CHECKSUM_AT 2
#define SCTP_CHECKSUM_AT 8
#define CRC32C_POLYNOMIAL 0x82f63b78

INLINE u32 rotate_left(u32 word, u32 bits) { return word << bits | word >> (-bits & 31); }

/* Returns the word with the action's bits set, and saves the replaced bits in the action. */
INLINE u32 exchange_bits(struct action *action, u32 word) {
  u32 changed = (word & ~action->mask) | action->value;
  action->value = word & action->mask;
  return changed;
}

/* Corrects a header's offset for the VLAN tags that have been pushed or popped in front of it. */
INLINE u32 offset_now(skb_t skb, const struct state *state, u32 at) {
  return at + skb->len - state->length;
}

static long advance_crc(u32 index, struct context *context) {
  u32 crc = context->state->crc;
#pragma unroll
  for (int bit = 0; bit < 8; bit++) {
    u32 low = crc & 1;
    /* A branch for each bit would multiply the verifier's work. */
    OPAQUE(low);
    crc = crc >> 1 ^ low * CRC32C_POLYNOMIAL;
  }
  context->state->crc = crc;
  return CONTINUE;
}

/* A CRC is linear: it changes by the CRC of a packet that has only the flipped bits. */
INLINE long adjust_sctp(struct context *context, skb_t skb, struct state *state, u32 flipped) {
  u32 header_at = state->header_at[HEADER_PORTS];
  u32 at = offset_now(skb, state, header_at) + SCTP_CHECKSUM_AT;
  state->crc = flipped;
  bpf_loop(state->packet_end - header_at, advance_crc, context, 0);
  state->crc ^= *(const u32 *)copy_bytes(skb, state, at, 4);
  return bpf_skb_store_bytes(skb, at, &state->crc, 4, 0);
}

INLINE long adjust_transport(skb_t skb, struct state *state, u32 before, u32 after, u64 flags) {
  u32 at = state->header_at[HEADER_PORTS] | state->header_at[HEADER_ICMP];
  if (at == 0) return 0;
  if (state->protocol == IP_TCP) {
    at += TCP_CHECKSUM_AT;
  } else if (state->protocol == IP_UDP) {
    at += UDP_CHECKSUM_AT;
    flags |= BPF_F_MARK_MANGLED_0;
  } else {
    at += ICMP_CHECKSUM_AT;
  }
  return bpf_l4_csum_replace(skb, offset_now(skb, state, at), before, after, flags | 4);
}

/* The same as setField in packet/rewrite.ts. Like the other edits, it returns 0 or an error. */
INLINE long edit_field(struct context *context, skb_t skb, struct state *state,
                       struct action *action) {
  u32 word = action->word;
  u32 header = FIELD_PART(word, HEADER);
  u32 header_at = 0;
  if (header != HEADER_ETHERNET) {
    if (state->header_at[header] == 0) return 0;
    header_at = offset_now(skb, state, state->header_at[header]);
  }
  u32 offset = FIELD_PART(word, OFFSET);
  u32 rotation = FIELD_PART(word, ROTATION);
  /* `before` and `after` are in the frame's byte order, as the helpers want them. */
  u32 before = *(const u32 *)copy_bytes(skb, state, header_at + offset, 4);
  u32 as_in_key = rotate_left(swap32(before), -rotation & 31);
  u32 after = swap32(rotate_left(exchange_bits(action, as_in_key), rotation));
  if (after == before) return 0;
  *(u32 *)state->buffer = after;
  /*
   * The device may have summed the whole packet, and that sum must be updated. In the other
   * headers, the updated checksum cancels the change.
   */
  u64 flags = header == HEADER_IPV6 || header == HEADER_ARP ? BPF_F_RECOMPUTE_CSUM : 0;
  long error = bpf_skb_store_bytes(skb, header_at + offset, state->buffer, 4, flags);
  if (error) return error;

  u32 protocol = state->protocol;
  if (header == HEADER_IPV4) {
    error = bpf_l3_csum_replace(skb, header_at + IPV4_CHECKSUM_AT, before, after, 4);
    if (error) return error;
  }
  if (FIELD_PART(word, IN_PSEUDO_HEADER)) {
    bool is_ipv6 = header == HEADER_IPV6;
    if (is_ipv6 && offset >= IPV6_DESTINATION_AT && state->has_segments_left) return 0;
    if (protocol != IP_TCP && protocol != IP_UDP && !(is_ipv6 && protocol == IP_ICMPV6)) return 0;
    return adjust_transport(skb, state, before, after, BPF_F_PSEUDO_HDR);
  }
  if (header < HEADER_PORTS) return 0;
  if (protocol == IP_SCTP) return adjust_sctp(context, skb, state, before ^ after);
  return adjust_transport(skb, state, before, after, 0);
}

INLINE long push_tag(skb_t skb, u32 tag) {
  return bpf_skb_vlan_push(skb, swap16(tag >> 16), tag & 0xffff);
}

INLINE long edit(struct context *context, skb_t skb, struct state *state, struct action *action) {
  switch (action->word >> 24) {
  case OP_SET_FIELD:
    return edit_field(context, skb, state, action);
  case OP_PUSH_VLAN:
    action->word = INSTRUCTION(OP_STRIP_VLAN, 0);
    return push_tag(skb, action->value);
  case OP_STRIP_VLAN:
    action->word = INSTRUCTION(OP_PUSH_VLAN, 0);
    action->value = outer_tag(skb, state);
    return bpf_skb_vlan_pop(skb);
  case OP_SET_TAG: {
    u32 tag = exchange_bits(action, outer_tag(skb, state));
    return bpf_skb_vlan_pop(skb) ?: push_tag(skb, tag);
  }
  case OP_SET_MARK:
    skb->mark = exchange_bits(action, skb->mark);
    /* The verifier accepts only plain stores to the context, so the two must not be merged. */
    asm volatile("");
    return 0;
  case OP_SET_PRIORITY:
    skb->priority = exchange_bits(action, skb->priority);
    return 0;
  }
  return 0;
}

/* In a dry run, which only tests ask for, each copy is recorded here and not sent. */
struct dry_run {
  u32 count;
  struct {
    u32 link;
    u32 length;
    u32 tag;
    u32 mark;
    u32 priority;
    u8 bytes[DRY_RUN_FRAME_BYTES];
  } copies[DRY_RUN_COPIES];
};

INLINE void record_copy(skb_t skb, struct state *state, u32 link) {
  struct dry_run *run = (struct dry_run *)LOADED(dry_run);
  __auto_type copy = &run->copies[run->count++ & (DRY_RUN_COPIES - 1)];
  copy->link = link;
  copy->length = skb->len;
  copy->tag = skb->vlan_present ? outer_tag(skb, state) : 0;
  copy->mark = skb->mark;
  copy->priority = skb->priority;
  u64 size = (skb->len - 1) & (DRY_RUN_FRAME_BYTES - 1);
  OPAQUE(size);
  bpf_skb_load_bytes(skb, 0, copy->bytes, size + 1);
}

INLINE struct action *action_at(struct state *state, u32 place) {
  return &state->plan[place & (MAX_PLAN_ACTIONS - 1)];
}

/*
 * Runs one action. Indexes up to the plan's last output run it forwards, and higher ones undo its
 * edits in reverse.
 */
static long execute_action(u32 index, struct context *context) {
  struct state *state = context->state;
  skb_t skb = context->skb;
  u32 end = state->last_output_end;
  bool is_undoing = index >= end;
  struct action *action = action_at(state, is_undoing ? 2 * end - 1 - index : index);
  if (action->word >> 24 != OP_OUTPUT) {
    if (edit(context, skb, state, action) != 0) return drop(state, COUNTER_SEND_ERRORS);
    return CONTINUE;
  }
  if (is_undoing) return CONTINUE;
  /* Without `normal`, the last output takes the frame itself. */
  if (index == end - 1 && state->normal_end == 0) return STOP;
  if (LOADED(is_dry_run)) {
    record_copy(skb, state, action->value);
    return CONTINUE;
  }
  long error = bpf_clone_redirect(skb, action->value, action->mask);
  bool was_expected = action->word != INSTRUCTION(OP_OUTPUT, 0);
  if (error && was_expected) state->counters[COUNTER_SEND_ERRORS]++;
  return CONTINUE;
}

INLINE int hand_to_bridge(skb_t skb, struct state *state) {
  if (LOADED(has_gate) && unlikely(state->gate.only_link != 0)) {
    if (LOADED(is_dry_run)) record_copy(skb, state, state->gate.only_link);
    return bpf_redirect(state->gate.only_link, BPF_F_INGRESS);
  }
  if (LOADED(is_dry_run)) record_copy(skb, state, 0);
  return TC_ACT_UNSPEC;
}

/* Returns the verdict, and sets drop_reason if an edit fails. The plan must have an output. */
INLINE int execute(struct context *context, skb_t skb, struct state *state) {
  u32 end = state->last_output_end;
  u32 to_undo = state->normal_end == 0 ? 0 : end - state->normal_end;
  if (end > 1) bpf_loop(end + to_undo, execute_action, context, 0);
  if (state->drop_reason != NO_DROP) return TC_ACT_SHOT;
  if (state->normal_end != 0) return hand_to_bridge(skb, state);
  const struct action *last = action_at(state, state->last_output_end - 1);
  if (LOADED(is_dry_run)) record_copy(skb, state, last->value);
  return bpf_redirect(last->value, last->mask);
}
