/*
 * Keeps a rule from getting a frame past an access, as gate/copies.ts does. The gate has passed the
 * frame as it arrived, so each copy is judged again, as the rules have changed it and by its port.
 */

/* Starts a plan. */
INLINE void note_arrival(struct state *state) {
  state->gate.first_source = source_mac(state->key);
  state->gate.judged_destination = destination_mac(state->key);
  state->gate.refused_copies = 0;
}

static long judge_copy(u32 index, struct context *context) {
  struct gate *gate = &context->state->gate;
  const u32 *key = context->state->key;
  gate->judged_destination = destination_mac(key);
  gate->receiver = ACCESS_FULL;
  if (!is_for_group(key)) gate->receiver = access_of(context, gate, destination_mac(key));
  BARRIER();
  /* With another address, the frame would have another's access at the router. */
  gate->is_refused = gate->sender != ACCESS_FULL && source_mac(key) != gate->first_source;
  if (gate->is_refused || is_unrestricted(gate, key)) return STOP;
  bpf_loop(1, judge, context, 0);
  return STOP;
}

/* Whether the frame may be sent anywhere, with the addresses that it has now. */
INLINE bool admits_copy(struct context *context, struct state *state) {
  struct gate *gate = &state->gate;
  const u32 *key = state->key;
  bool is_restricted = gate->sender != ACCESS_FULL || gate->receiver == ACCESS_LOCAL ||
                       gate->receiver == ACCESS_NONE;
  if (likely(!is_restricted && destination_mac(key) == gate->judged_destination)) return true;
  bpf_loop(1, judge_copy, context, 0);
  gate->refused_copies += gate->is_refused;
  return !gate->is_refused;
}

/* Judges another's frame for the one device that is behind a port, and so would get it. */
static long judge_for_occupant(u32 index, struct context *context) {
  struct gate *gate = &context->state->gate;
  const u32 *key = context->state->key;
  u32 access = access_of(context, gate, gate->occupant_mac);
  bool is_from_afar = is_from_router(key) && is_forwarded(context->skb);
  gate->is_refused = access == ACCESS_NONE || (access == ACCESS_LOCAL && is_from_afar);
  return STOP;
}

INLINE bool may_leave_by(struct context *context, struct state *state, const struct port *port) {
  struct gate *gate = &state->gate;
  const u32 *key = state->key;
  if ((port->key & 0xffff) == PORT_LOCAL) return true;
  bool is_for_router = gate->receiver == ACCESS_ROUTER;
  /* An interface outside the bridge may lead anywhere. A tap still sees what is for the router. */
  if (!(port->flags & FLAG_IN_BRIDGE)) return gate->sender == ACCESS_FULL || is_for_router;
  if (gate->only_link != 0 || (gate->sender == ACCESS_NONE && is_for_router)) return false;
  /* These let a silent device behind the same port be found. */
  if (is_for_group(key) || type_of(key) == ETH_ARP) return true;
  const struct occupant *occupant = occupant_of(port->key);
  gate->occupant_mac = occupant->mac;
  if (gate->occupant_mac == 0 || gate->occupant_mac == destination_mac(key)) return true;
  if (gate->uptime < occupant->shared_until) return true;
  bpf_loop(1, judge_for_occupant, context, 0);
  return !gate->is_refused;
}

/* Whether a copy that `admits_copy` has passed may skip the bridge, and go straight to this port. */
INLINE bool admits_port(struct context *context, struct state *state, const struct port *port) {
  if (may_leave_by(context, state, port)) return true;
  state->gate.refused_copies++;
  return false;
}
