/* What the router's guard does to a restricted device's packet that it lets in. */

INLINE bool is_for_link_group(const u32 *key) {
  if (type_of(key) == ETH_IPV6) return key[DESTINATION_WORD] >> 16 == 0xff02;
  return key[DESTINATION_WORD] >> 8 == 0xe00000;
}

/*
 * A packet for one of the router's addresses may be forwarded all the same: NAT may change the
 * address, or it may have gone while the agent was dead. With a TTL of 1, Linux delivers a packet to
 * itself but never forwards it. Returns false if the packet had to be dropped instead.
 */
INLINE bool keep_from_forwarding(struct context *context, skb_t skb, struct state *state) {
  const u32 *key = state->key;
  if (likely(state->gate.sender == ACCESS_FULL) || !is_ip(key)) return true;
  /* These are never routed, and their receivers demand a TTL of 255. */
  if (is_for_link_group(key) || is_discovery(icmp6_type(key))) return true;
  struct action *action = &state->plan[0];
  *action = (struct action){type_of(key) == ETH_IPV4 ? SET_IPV4_TTL : SET_IPV6_TTL, 1 << 8, 0xff00};
  BARRIER();
  bool has_header = state->header_at[HEADER_IPV4] | state->header_at[HEADER_IPV6];
  if (has_header && edit_field(context, skb, state, action) == 0) return true;
  drop(state, COUNTER_ACCESS);
  return false;
}
