/*
 * Runs the key through the rules and records a plan, as packet/translator.ts does. This has no
 * effect on the frame, so a plan that was made from a half-overwritten image is simply made again.
 */

#define INSTRUCTION(op, argument) ((op) << 24 | (argument))
#define FIELD_PART(word, part) ((word) >> FIELD_##part##_SHIFT & FIELD_##part##_MASK)
/* The instruction that sets one of the three words that contain the Ethernet addresses. */
#define SET_MAC_WORD(index) \
  INSTRUCTION(OP_SET_FIELD, (MAC_WORD + (index)) << FIELD_KEY_WORD_SHIFT | \
                                4 * (index) << FIELD_OFFSET_SHIFT)

INLINE void emit(struct state *state, u32 word, u32 value, u32 mask) {
  u64 length = state->plan_length;
  OPAQUE(length);
  if (length >= MAX_PLAN_ACTIONS) {
    drop(state, COUNTER_LOOPED);
    return;
  }
  state->plan[length] = (struct action){word, value, mask};
  state->plan_length = length + 1;
}

/* Adds an output to the plan. Returns false if the copy is not expected to arrive. */
INLINE bool emit_output(struct state *state, const struct port *port) {
  /* A frame from a port that STP blocks must not bypass the bridge to reach its other ports. */
  bool is_blocked = !(state->in_port_flags & FLAG_USABLE) && port->flags & FLAG_IN_BRIDGE;
  if (is_blocked || !(port->flags & FLAG_USABLE)) return false;
  bool is_local = (port->key & 0xffff) == PORT_LOCAL;
  u32 is_expected = port->flags & FLAG_FORWARDING;
  emit(state, INSTRUCTION(OP_OUTPUT, is_expected), port->link, is_local ? BPF_F_INGRESS : 0);
  state->last_output_end = state->plan_length;
  return is_expected;
}

static long flood_port(u32 index, struct context *context) {
  struct state *state = context->state;
  const struct bridge *bridge = record(context->half, state->bridge_at);
  if (index >= bridge->port_count) return STOP;
  const struct port *port = record(context->half, bridge->ports_at + index * sizeof *port);
  if (!(port->flags & FLAG_IN_BRIDGE) || port->key == state->key[PORT_WORD]) return CONTINUE;
  if (port->flags & state->in_port_flags & FLAG_ISOLATED) return CONTINUE;
  if (LOADED(has_gate) && !admits_port(context, state, port)) return CONTINUE;
  if (!emit_output(state, port) && port->flags & FLAG_FORWARDING) state->undelivered++;
  return CONTINUE;
}

INLINE void plan_output(struct context *context, struct state *state, u32 number) {
  if (LOADED(has_gate) && !admits_copy(context, state)) return;
  u32 arrival = state->key[PORT_WORD];
  if (number == PORT_NORMAL) {
    /* The bridge gets the frame itself and not a copy, so `normal` can run only once. */
    if (state->normal_end != 0) return;
    emit(state, INSTRUCTION(OP_NORMAL, 0), 0, 0);
    state->normal_end = state->plan_length;
    state->last_output_end = state->plan_length;
  } else if (number == PORT_FLOOD) {
    bpf_loop(MAX_PLAN_ACTIONS, flood_port, context, 0);
  } else if (number != (arrival & 0xffff)) {
    u32 key = number == PORT_IN_PORT ? arrival : (arrival & 0xffff0000) | number;
    const u8 *half = context->half;
    const struct port *port = find_port(half, &((const struct half *)half)->by_key, key);
    if (LOADED(has_gate) && port->key == key && !admits_port(context, state, port)) return;
    if (port->key != key || !emit_output(state, port)) state->undelivered++;
  }
}

INLINE bool key_has_header(const u32 *key, u32 header) {
  u32 type = key[TYPE_WORD] & 0xffff;
  if (header == HEADER_ETHERNET) return true;
  if (header == HEADER_IPV4) return type == ETH_IPV4;
  if (header == HEADER_IPV6) return type == ETH_IPV6;
  if (header == HEADER_ARP) return type == ETH_ARP || type == ETH_RARP;
  if (type != ETH_IPV4 && type != ETH_IPV6) return false;
  if (key[IP_WORD] >> 24 & LATER_FRAGMENT) return false;
  u32 protocol = key[IP_WORD] & 0xff;
  return header != HEADER_PORTS || protocol == IP_TCP || protocol == IP_UDP || protocol == IP_SCTP;
}

INLINE void plan_field(struct state *state, u32 word, u32 value, u32 mask) {
  if (!key_has_header(state->key, FIELD_PART(word, HEADER))) return;
  u32 *key_word = &state->key[FIELD_PART(word, KEY_WORD)];
  *key_word = (*key_word & ~mask) | value;
  emit(state, word, value, mask);
}

/* Decrements the TTL. Returns false if it has run out. */
INLINE bool plan_ttl(struct state *state) {
  u32 type = state->key[TYPE_WORD] & 0xffff;
  if (type != ETH_IPV4 && type != ETH_IPV6) return true;
  u32 ttl = state->key[IP_WORD] >> 8 & 0xff;
  if (ttl <= 1) return false;
  plan_field(state, type == ETH_IPV4 ? SET_IPV4_TTL : SET_IPV6_TTL, (ttl - 1) << 8, 0xff00);
  return true;
}

static long strip_priority_tag(u32 index, struct context *context) {
  emit(context->state, INSTRUCTION(OP_STRIP_VLAN, 0), 0, 0);
  return CONTINUE;
}

INLINE void plan_tag(struct context *context, struct state *state, u32 op, u32 argument) {
  /* Remove VLAN 0 tags first. The key does not show them, so the action is not meant for them. */
  bpf_loop(state->priority_tags, strip_priority_tag, context, 0);
  state->priority_tags = 0;
  u32 before = state->key[TYPE_WORD] >> 16;
  u32 after;
  if (op == OP_STRIP_VLAN) {
    if (before != 0) emit(state, INSTRUCTION(OP_STRIP_VLAN, 0), 0, 0);
    after = state->inner_tci;
    state->inner_tci = 0;
  } else if (op == OP_PUSH_VLAN) {
    if (state->inner_tci != 0) drop(state, COUNTER_LOOPED);
    emit(state, INSTRUCTION(OP_PUSH_VLAN, 0), argument << 16, 0);
    after = VLAN_PRESENT;
    state->inner_tci = before;
  } else {
    u32 mask = op == OP_SET_VLAN_ID ? VLAN_ID_MASK : 0xe000;
    u32 value = op == OP_SET_VLAN_ID ? argument : argument << 13;
    if (before == 0) emit(state, INSTRUCTION(OP_PUSH_VLAN, 0), ETH_VLAN << 16 | value, 0);
    else emit(state, INSTRUCTION(OP_SET_TAG, 0), value, mask);
    after = (before & ~mask) | value | VLAN_PRESENT;
  }
  state->key[TYPE_WORD] = after << 16 | (state->key[TYPE_WORD] & 0xffff);
}

/* Continues with the program that the last lookup found. */
INLINE void enter_rule(struct state *state, u32 table) {
  state->position = (struct position){state->best_program_at, table};
  if (state->best_slot == 0) return;
  if (++state->steps > KERNEL_MAX_STEPS) drop(state, COUNTER_LOOPED);
  else state->hits[state->hit_count++ & (KERNEL_MAX_STEPS - 1)] = state->best_slot;
}

INLINE void resubmit(struct context *context, struct state *state, u32 table, u32 number) {
  state->callers[state->depth++ & (KERNEL_MAX_STEPS - 1)] = state->position;
  if (table == SAME_TABLE) table = state->position.table;
  u32 arrival = state->key[PORT_WORD];
  if (number != PORT_IN_PORT) state->key[PORT_WORD] = (arrival & 0xffff0000) | number;
  look_up(context, state, table, false);
  state->key[PORT_WORD] = arrival;
  if (state->probes > KERNEL_MAX_PROBES) drop(state, COUNTER_LOOPED);
  else enter_rule(state, table);
}

static long plan_instruction(u32 index, struct context *context) {
  struct state *state = context->state;
  if (state->drop_reason != NO_DROP) return STOP;
  const u32 *words = record(context->half, state->position.at);
  u32 word = words[0];
  if (word == 0) {
    if (state->depth == 0) return STOP;
    state->position = state->callers[--state->depth & (KERNEL_MAX_STEPS - 1)];
    return CONTINUE;
  }
  if (++state->steps > KERNEL_MAX_STEPS) return drop(state, COUNTER_LOOPED);
  u32 op = word >> 24;
  u32 argument = word & 0xffffff;
  state->position.at += 4;
  switch (op) {
  case OP_OUTPUT:
    plan_output(context, state, argument);
    break;
  case OP_RESUBMIT:
    resubmit(context, state, argument >> 16, argument & 0xffff);
    break;
  case OP_SET_DESTINATION:
    state->position.at += 4;
    plan_field(state, SET_MAC_WORD(0), argument << 16 | words[1] >> 16, 0xffffffff);
    plan_field(state, SET_MAC_WORD(1), words[1] << 16, 0xffff0000);
    break;
  case OP_SET_SOURCE:
    state->position.at += 4;
    plan_field(state, SET_MAC_WORD(1), argument, 0xffff);
    plan_field(state, SET_MAC_WORD(2), words[1], 0xffffffff);
    break;
  case OP_SET_FIELD:
    state->position.at += 8;
    plan_field(state, word, words[1], words[2]);
    break;
  case OP_DECREMENT_TTL:
    if (!plan_ttl(state)) state->position.at = DROP_PROGRAM_AT;
    break;
  case OP_SET_MARK:
    state->position.at += 8;
    emit(state, word, words[1], words[2]);
    break;
  case OP_SET_PRIORITY:
    emit(state, word, argument, 0xffffffff);
    break;
  default:
    plan_tag(context, state, op, argument);
  }
  /* This saves the call that would only find the end. */
  if (state->depth == 0 && *(const u32 *)record(context->half, state->position.at) == 0) return STOP;
  return CONTINUE;
}

/* Makes the plan, starting from the result of the lookup in table 0. */
INLINE void make_plan(struct context *context, struct state *state) {
  state->steps = 0;
  state->depth = 0;
  state->inner_tci = 0;
  state->plan_length = 0;
  state->last_output_end = 0;
  state->normal_end = 0;
  state->undelivered = 0;
  if (LOADED(has_gate)) note_arrival(state);
  enter_rule(state, 0);
  /* Each step is one call, and a resubmit's return is another. */
  bpf_loop(2 * KERNEL_MAX_STEPS + 2, plan_instruction, context, 0);
}
