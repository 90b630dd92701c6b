/*
 * Decides whether the access of a frame's two ends lets it pass, as gate/verdict.ts does. That
 * depends on the flow key, on the router's own addresses, and on whether the router forwarded it.
 */

INLINE u32 type_of(const u32 *key) { return key[TYPE_WORD] & 0xffff; }
INLINE u32 protocol_of(const u32 *key) { return key[IP_WORD] & 0xff; }
INLINE bool is_ip(const u32 *key) { return type_of(key) == ETH_IPV4 || type_of(key) == ETH_IPV6; }
INLINE bool is_pppoe(const u32 *key) {
  return type_of(key) == ETH_PPPOE_DISCOVERY || type_of(key) == ETH_PPPOE_SESSION;
}
INLINE bool is_for_group(const u32 *key) { return key[MAC_WORD] >> 24 & 1; }
INLINE bool is_from_router(const u32 *key) { return (key[PORT_WORD] & 0xffff) == PORT_LOCAL; }
INLINE u64 destination_mac(const u32 *key) {
  return (u64)key[MAC_WORD] << 16 | key[MAC_WORD + 1] >> 16;
}
INLINE u64 source_mac(const u32 *key) {
  return (u64)(key[MAC_WORD + 1] & 0xffff) << 32 | key[MAC_WORD + 2];
}

/* For IP. Returns 0 for anything but ICMPv6. */
INLINE u32 icmp6_type(const u32 *key) {
  return type_of(key) == ETH_IPV6 && protocol_of(key) == IP_ICMPV6 ? key[TRANSPORT_WORD] >> 16 : 0;
}

/* For IP. Returns the destination port, or 0 for anything but UDP. */
INLINE u32 udp_port(const u32 *key) {
  return protocol_of(key) == IP_UDP ? key[TRANSPORT_WORD] & 0xffff : 0;
}

INLINE bool is_dns(const u32 *key, u32 port) {
  if (protocol_of(key) != IP_UDP && protocol_of(key) != IP_TCP) return false;
  return port == DNS_PORT || port == DNS_OVER_TLS_PORT;
}

INLINE bool is_discovery(u32 icmp) { return icmp >= ROUTER_SOLICIT && icmp <= ND_ADVERT; }
INLINE bool is_mld(u32 icmp) { return icmp == MLD_REPORT || icmp == MLD_DONE || icmp == MLD2_REPORT; }
INLINE bool is_dhcp_reply(u32 port) { return port == DHCP_CLIENT_PORT || port == DHCP6_CLIENT_PORT; }

/* An IPv4 address is followed by zeros in the key. */
INLINE const struct own_address *ip_address(struct gate *gate, u32 type, const u32 *words) {
  gate->address = (struct own_address){type, {words[0], words[1], words[2], words[3]}};
  return &gate->address;
}

INLINE const struct own_address *mac_address(struct gate *gate, u64 mac) {
  gate->address = (struct own_address){0, {mac >> 32, mac}};
  return &gate->address;
}

INLINE bool is_own(const struct own_address *address) {
  return bpf_map_lookup_elem(LOADED(own_addresses), address) != 0;
}

INLINE void learn(const struct own_address *address) {
  bpf_map_update_elem(LOADED(own_addresses), address, &address->type, BPF_NOEXIST);
}

/* A packet that the router has forwarded remembers where it came in. */
INLINE bool is_forwarded(skb_t skb) {
  u32 link = skb->ingress_ifindex;
  /* A dry run uses that to name the port. */
  if (LOADED(is_dry_run)) link = skb->cb[0];
  return link != 0;
}

/*
 * Learns the addresses that the router announces by ARP or neighbour discovery. A device has to ask
 * before it can use one, so it can reach the router at an address that the agent has never seen.
 */
static long learn_own_addresses(u32 index, struct context *context) {
  struct gate *gate = &context->state->gate;
  const u32 *key = context->state->key;
  if (is_forwarded(context->skb)) return STOP;
  learn(mac_address(gate, source_mac(key)));
  if (type_of(key) == ETH_ARP) {
    gate->address = (struct own_address){ETH_IPV4, {key[SOURCE_WORD]}};
  } else {
    ip_address(gate, ETH_IPV6, &key[icmp6_type(key) == ND_ADVERT ? ND_TARGET_WORD : SOURCE_WORD]);
  }
  /* A probe comes from the unspecified address. */
  if (gate->address.words[0] != 0) learn(&gate->address);
  return STOP;
}

/* For a device that is `local` or `none`, and a frame to the router's MAC address. */
INLINE bool may_reach_router(struct gate *gate, const u32 *key) {
  if (!is_ip(key)) return type_of(key) == ETH_ARP || type_of(key) == ETH_EAPOL || is_pppoe(key);
  if (gate->sender == ACCESS_NONE && is_dns(key, key[TRANSPORT_WORD] & 0xffff)) return false;
  /* Where the router is a DHCP client on this bridge, an offer is for an address that it lacks. */
  if (udp_port(key) == DHCP_CLIENT_PORT) return true;
  return is_own(ip_address(gate, type_of(key), &key[DESTINATION_WORD]));
}

/* For a device that is `local` or `none`, and a frame that the router sends it. */
INLINE bool may_hear_router(skb_t skb, struct gate *gate, const u32 *key) {
  if (is_forwarded(skb)) return is_pppoe(key);
  if (!is_ip(key)) return true;
  if (gate->receiver == ACCESS_NONE && is_dns(key, key[TRANSPORT_WORD] >> 16)) return false;
  if (is_dhcp_reply(udp_port(key)) || is_discovery(icmp6_type(key))) return true;
  /* A transparent proxy's packets are the router's own, but have the far host's address. */
  return is_own(ip_address(gate, type_of(key), &key[SOURCE_WORD]));
}

/* For a device that is `none`, and a broadcast or multicast. */
INLINE bool may_reach_group(const u8 *half, struct gate *gate, const u32 *key) {
  if (!is_ip(key)) {
    if (type_of(key) == ETH_ARP) return true;
    return key[MAC_WORD] == LINK_CONTROL_PREFIX && !is_vlan_type(type_of(key));
  }
  u32 port = udp_port(key);
  u32 icmp = icmp6_type(key);
  if (port == DHCP_CLIENT_PORT || icmp == ROUTER_ADVERT) {
    /* The device may be the router's own gateway. The other devices must not hear it. */
    if (LOADED(guards_router)) return true;
    u32 local = (key[PORT_WORD] & 0xffff0000) | PORT_LOCAL;
    gate->only_link = find_port(half, &((const struct half *)half)->by_key, local)->link;
    return gate->only_link != 0;
  }
  return port == DHCP_SERVER_PORT || port == DHCP6_SERVER_PORT || is_discovery(icmp) || is_mld(icmp);
}

INLINE bool may_pass(struct context *context, struct gate *gate, const u32 *key) {
  if (!LOADED(guards_router) && is_from_router(key)) return may_hear_router(context->skb, gate, key);
  if (is_for_group(key)) {
    /* The bridge has noted the membership. A proxy on the router would fetch the stream. */
    bool is_membership = is_ip(key) && (protocol_of(key) == IP_IGMP || is_mld(icmp6_type(key)));
    if (LOADED(guards_router) && is_membership) return false;
    return gate->sender == ACCESS_LOCAL || may_reach_group(context->half, gate, key);
  }
  if (gate->receiver == ACCESS_ROUTER || is_own(mac_address(gate, destination_mac(key)))) {
    gate->receiver = ACCESS_ROUTER;
    return gate->sender == ACCESS_FULL || may_reach_router(gate, key);
  }
  /* A neighbour may be the DHCP server, and a device that loses its lease cannot reach the router. */
  if (type_of(key) == ETH_ARP) return true;
  if (gate->sender == ACCESS_NONE) return false;
  return gate->receiver != ACCESS_NONE || udp_port(key) == DHCP_CLIENT_PORT;
}

/* A callback, so that the verifier checks it apart from the paths that lead to it. */
static long judge(u32 index, struct context *context) {
  struct state *state = context->state;
  state->gate.is_refused = !may_pass(context, &state->gate, state->key);
  return STOP;
}

/* Whether the access of the two ends lets any frame pass, so that `judge` is not needed. */
INLINE bool is_unrestricted(const struct gate *gate, const u32 *key) {
  if (gate->sender != ACCESS_FULL || gate->receiver == ACCESS_NONE) return false;
  return gate->receiver != ACCESS_LOCAL || !is_from_router(key);
}

/* Starts an attempt. */
INLINE void open_gate(struct state *state) {
  state->gate.generation = ((const volatile struct control *)LOADED(policy))->published;
  state->gate.sender_mac = 0;
  state->gate.receiver_mac = 0;
  state->gate.only_link = 0;
}

INLINE void find_sender(struct context *context, struct gate *gate, const u8 *half, u64 mac) {
  u32 timeline = timeline_of(half, mac);
  /* A device gains nothing by taking one of the router's addresses. */
  if (unlikely(timeline == ROUTER_TIMELINE)) timeline = OTHERS_TIMELINE;
  else gate->sender_mac = mac;
  gate->sender = present_access(context, gate, half, timeline);
}

INLINE u32 access_of(struct context *context, struct gate *gate, u64 mac) {
  const u8 *half = policy_half(gate);
  return present_access(context, gate, half, timeline_of(half, mac));
}

INLINE void find_receiver(struct context *context, struct gate *gate, const u8 *half, u64 mac) {
  gate->receiver = present_access(context, gate, half, timeline_of(half, mac));
  if (gate->receiver != ACCESS_ROUTER) gate->receiver_mac = mac;
}

/* Sets a reason to drop the frame, or else the MAC addresses for which it counts. */
INLINE void check_access(struct context *context, struct state *state) {
  struct gate *gate = &state->gate;
  const u32 *key = state->key;
  const u8 *half = policy_half(gate);
  read_clocks(gate);
  gate->sender = ACCESS_FULL;
  gate->receiver = LOADED(guards_router) ? ACCESS_ROUTER : ACCESS_FULL;
  if (!LOADED(guards_router) && !is_for_group(key)) {
    find_receiver(context, gate, half, destination_mac(key));
  }
  BARRIER();
  if (!LOADED(guards_router) && is_from_router(key)) {
    if (unlikely(state->header_at[HEADER_ARP] | state->header_at[HEADER_ND_TARGET])) {
      bpf_loop(1, learn_own_addresses, context, 0);
    }
  } else {
    if (!LOADED(guards_router)) note_occupant(gate, key[PORT_WORD], source_mac(key));
    BARRIER();
    find_sender(context, gate, half, source_mac(key));
  }
  BARRIER();
  if (likely(is_unrestricted(gate, key))) return;
  bpf_loop(1, judge, context, 0);
  if (gate->is_refused || gate->receiver == ACCESS_ROUTER) gate->receiver_mac = 0;
  if (!gate->is_refused) return;
  gate->sender_mac = 0;
  drop(state, COUNTER_ACCESS);
}
