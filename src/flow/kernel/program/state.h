/*
 * The image that the agent writes (see image.ts), and the program's state while it handles a frame.
 *
 * That state lives in a per-CPU map and not on the stack. The verifier does not track values
 * through a map, so it checks each callback only once, however many masks and actions there are.
 */

/* Precedes the image's two halves. Generation N is in half N & 1. */
struct control {
  u32 published;
  /* Raised before the agent starts to overwrite a half. */
  u32 being_written;
};

/* A member whose name ends in `_at` is an offset in bytes from the start of the half. */
struct port_index {
  u32 slots_at;
  /* A port's slot is its number modulo this. No two ports have the same remainder. */
  u32 modulus;
};

struct half {
  struct port_index by_link;
  struct port_index by_key;
  u32 buckets_at;
  u32 bucket_shift;
};

struct port {
  u32 link;
  /* The flow key's first word: bridge << 16 | number. */
  u32 key;
  u32 flags;
  u32 bridge_at;
  /* The tags whose frames are not for this bridge, as in packet/vlan_set.ts. 0 if there are none. */
  u32 stacked_vlans_at;
};

struct bridge {
  u32 ports_at;
  u32 port_count;
  /* For each table, the first mask in its list. A mask with a rank of 0 ends the list. */
  u32 masks_at[256];
};

/* Of the rules that match, the one of the highest rank wins. No rule has a rank of 0. */
struct mask {
  u32 top_rank;
  u32 next_at;
  u32 seed;
  u32 word_count;
  struct {
    u32 key_offset;
    u32 bits;
  } words[KEY_WORDS];
};

struct bucket {
  /* One bit for each entry, chosen by its hash, so that most misses read no entry. */
  u32 filter;
  u32 first_at;
};

struct entry {
  u32 next_at;
  u32 mask_at;
  /* rank << 16 | slot */
  u32 hit;
  /* Instructions, ended by a 0. */
  u32 program_at;
  u32 words[KEY_WORDS];
};

/* One step of a plan: an edit or an output. */
struct action {
  u32 word;
  u32 value;
  u32 mask;
};

struct position {
  u32 at;
  u32 table;
};

/* A key of the set of the router's own addresses. `type` is an Ethernet type, or 0 for a MAC. */
struct own_address {
  u32 type;
  u32 words[4];
};

/* The gate's part of the state. */
struct gate {
  /* The clocks in seconds, as read during this tick of the kernel's timer. */
  u64 tick;
  u32 tai;
  u32 uptime;

  u32 generation;
  /* The access of the frame's two ends, and their MAC addresses, or 0 if they are not counted. */
  u32 sender;
  u32 receiver;
  u64 sender_mac;
  u64 receiver_mac;
  /* The bridge's own device, if `normal` must lead there and nowhere else. Otherwise 0. */
  u32 only_link;
  /* The result of the last judgement. */
  u32 is_refused;
  u32 frame_bytes;
  struct own_address address;

  /* For the copies that a plan makes. `receiver` is then the access of `judged_destination`. */
  u64 first_source;
  u64 judged_destination;
  u64 occupant_mac;
  u32 refused_copies;

  /* The search of a timeline under way. */
  u32 moment;
  u32 changes_at;
  u32 changes_left;
  u32 found_access;

  /* The search of the byte counts under way. */
  u64 counted_mac;
  u64 up;
  u64 down;
  u64 victim_key;
  u64 victim_bytes;
  u32 victim_offset;
  u32 first_slot;
};

/* The value of `drop_reason` while the frame is not to be dropped. */
#define NO_DROP COUNTER_PACKETS
/* The key's size in words, rounded up to a power of two so that an AND bounds an index. */
#define KEY_CAPACITY 32
#define KEY_OFFSET_MASK (4 * KEY_CAPACITY - 4)

struct state {
  u64 counters[COUNTER_COUNT];
  u32 is_in_use;
  u32 fence;
  u32 drop_reason;
  u32 has_plan;

  /* The lookup under way. */
  u32 next_mask_at;
  u32 best_rank;
  u32 best_slot;
  u32 best_program_at;
  u32 probed_mask_at;
  u32 next_entry_at;
  u32 probes;

  /* From the parser. */
  _Alignas(8) u32 key[KEY_CAPACITY];
  /* Where each header was when the frame came, or 0 if it is absent or malformed. */
  u32 header_at[HEADER_COUNT];
  u32 length;
  u32 packet_end;
  u32 priority_tags;
  u32 has_segments_left;
  /* For the walks through extension headers and discovery options. */
  u32 cursor;
  u32 protocol;
  u32 fragment;
  u32 options_seen;
  u8 buffer[40];

  struct gate gate;

  /* From the rules. */
  u32 bridge_at;
  u32 in_port_flags;
  u32 steps;
  u32 depth;
  u32 inner_tci;
  struct position position;
  u32 hit_count;
  u32 plan_length;
  /* The index in the plan just past the last output, and just past `normal`. 0 if there is none. */
  u32 last_output_end;
  u32 normal_end;
  u32 undelivered;
  u32 crc;
  u16 hits[KERNEL_MAX_STEPS];
  struct position callers[KERNEL_MAX_STEPS];
  struct action plan[MAX_PLAN_ACTIONS];
};

_Static_assert(sizeof(struct state) <= STATE_BYTES, "STATE_BYTES is too small");
_Static_assert(sizeof(struct bridge) <= IMAGE_SLACK_BYTES, "a record may overrun the image");
_Static_assert((KERNEL_MAX_STEPS & (KERNEL_MAX_STEPS - 1)) == 0, "indexes are bounded by an AND");

/* The argument of callbacks. It contains only pointers, which cannot be stored in a map. */
struct context {
  skb_t skb;
  struct state *state;
  const u8 *half;
};

/* Returns the half of the image or of the policy that has this generation. */
INLINE const u8 *half_of(u64 array, u64 half_bytes, u32 generation) {
  u64 all_ones_if_odd = -(u64)(generation & 1);
  OPAQUE(all_ones_if_odd);
  return (const u8 *)array + (CONTROL_BYTES + (all_ones_if_odd & half_bytes));
}

/* Whether the agent has not yet begun to overwrite the half that has this generation. */
INLINE bool is_intact(u64 array, u32 generation) {
  return ((const volatile struct control *)array)->being_written - generation <= 1;
}

/*
 * Returns the record at an offset. A half that is being overwritten yields nonsense, but never an
 * address outside the image.
 */
INLINE const void *record(const u8 *half, u32 at) {
  return half + (at & LOADED(half_mask));
}

INLINE long drop(struct state *state, u32 reason) {
  state->drop_reason = reason;
  return STOP;
}
