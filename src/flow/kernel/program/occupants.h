/*
 * Notes which ports have only one device behind them (gate/occupants.ts). That device gets whatever
 * a rule sends there, while a switch or an access point would go by the frame's destination.
 */

struct occupant {
  /* The last sender, or 0 if there has been none. */
  u64 mac;
  /* The uptime until which the port counts as having others too. */
  u64 shared_until;
};

/* Two ports may have one slot, and then both count as shared. */
INLINE struct occupant *occupant_of(u32 port_key) {
  u64 slot = port_key * HASH_MULTIPLIER >> (32 - OCCUPANT_SLOT_BITS);
  OPAQUE(slot);
  return (struct occupant *)LOADED(occupants) + (slot & ((1 << OCCUPANT_SLOT_BITS) - 1));
}

INLINE void note_occupant(const struct gate *gate, u32 port_key, u64 mac) {
  struct occupant *occupant = occupant_of(port_key);
  u64 until = gate->uptime + SHARED_PORT_SECONDS;
  /* A busy port's slot is written only once a second, so the CPUs do not fight over it. */
  if (likely(occupant->mac == mac || occupant->shared_until == until)) return;
  if (occupant->mac != 0) occupant->shared_until = until;
  occupant->mac = mac;
}
