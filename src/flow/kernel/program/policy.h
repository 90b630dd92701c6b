/* Finds a MAC address's present access in the policy that the agent writes (gate/policy.ts). */

#define NANOSECONDS 1000000000
#define MAC_BITS 48
/* Enough to bisect any number of changes that fits in a half. */
#define MAX_BISECTIONS 18

struct policy {
  /*
   * The table of devices. An entry is its timeline's index << 48 | the MAC address, and is in one
   * of the two places that its hash picks. An empty entry is 0, which is the index of the others.
   */
  u32 devices_at;
  u32 seed;
  u32 shift;
  /* The uptime from which the clock is trusted. */
  u32 trust_from;
  /* The program can read only TAI, which may be some leap seconds ahead of Unix time. */
  u32 tai_offset;
};

struct timeline {
  /* The interval in which the policy was written, and its access, so most frames need no search. */
  u32 from;
  u32 seconds;
  u8 current;
  u8 first;
  u8 unset_clock;
  u8 repeats_before;
  /* 0 if no week repeats. */
  u32 repeats_from;
  u32 changes_at;
  u32 change_count;
};

struct change {
  u32 at;
  u32 access;
};

_Static_assert(sizeof(struct policy) <= TIMELINES_AT, "the timelines overlap the header");
_Static_assert(sizeof(struct timeline) == TIMELINE_BYTES, "TIMELINE_BYTES is wrong");

/* The same as hashMac in gate/macs.ts. */
INLINE u32 hash_mac(u64 mac, u32 seed) {
  u32 hash = ((u32)mac ^ seed) * HASH_MULTIPLIER;
  return (hash ^ hash >> 15 ^ (u32)(mac >> 32)) * HASH_MULTIPLIER;
}

INLINE const u8 *policy_half(const struct gate *gate) {
  return half_of(LOADED(policy), POLICY_HALF_BYTES, gate->generation);
}

/* Like `record`, for the policy. */
INLINE const void *policy_record(const u8 *half, u32 at) {
  return half + (at & (POLICY_HALF_BYTES - 1));
}

/* Reading a clock costs as much as the rest of the gate, so it is done once in each tick. */
INLINE void read_clocks(struct gate *gate) {
  u64 tick = bpf_jiffies64();
  if (likely(tick == gate->tick)) return;
  gate->tick = tick;
  gate->tai = bpf_ktime_get_tai_ns() / NANOSECONDS;
  gate->uptime = bpf_ktime_get_boot_ns() / NANOSECONDS;
}

static long bisect_changes(u32 index, struct context *context) {
  struct gate *gate = &context->state->gate;
  u32 left = gate->changes_left;
  if (left == 0) return STOP;
  u32 middle_at = gate->changes_at + left / 2 * sizeof(struct change);
  const struct change *middle = policy_record(policy_half(gate), middle_at);
  gate->changes_left = left / 2;
  if (middle->at > gate->moment) return CONTINUE;
  gate->found_access = middle->access;
  gate->changes_at = middle_at + sizeof(struct change);
  gate->changes_left = left - left / 2 - 1;
  return CONTINUE;
}

/* The same as accessAt in gate/timeline.ts. */
INLINE u32 search_timeline(struct context *context, struct gate *gate,
                           const struct timeline *timeline, u32 now) {
  u32 start = timeline->repeats_from;
  gate->moment = now;
  if (start != 0 && (now >= start || timeline->repeats_before)) {
    gate->moment = start + (now % WEEK_SECONDS + WEEK_SECONDS - start % WEEK_SECONDS) % WEEK_SECONDS;
  }
  gate->changes_at = timeline->changes_at;
  gate->changes_left = timeline->change_count;
  gate->found_access = timeline->first;
  bpf_loop(MAX_BISECTIONS, bisect_changes, context, 0);
  return gate->found_access;
}

INLINE u32 present_access(struct context *context, struct gate *gate, const u8 *half, u32 index) {
  const struct policy *policy = (const struct policy *)half;
  const struct timeline *timeline = policy_record(half, TIMELINES_AT + index * TIMELINE_BYTES);
  if (unlikely(gate->uptime < policy->trust_from)) return timeline->unset_clock;
  u32 now = gate->tai - policy->tai_offset;
  if (likely(now - timeline->from < timeline->seconds)) return timeline->current;
  return search_timeline(context, gate, timeline, now);
}

/* Returns the index of the timeline in this place of the table if it is the address's, else 0. */
INLINE u32 timeline_in(const u8 *half, u32 hash, u64 mac) {
  const struct policy *policy = (const struct policy *)half;
  u64 entry = *(const u64 *)policy_record(half, policy->devices_at + 8 * (hash >> policy->shift));
  /* A branch here would multiply the verifier's work. */
  u64 differences = (entry ^ mac) & ((1ull << MAC_BITS) - 1);
  OPAQUE(differences);
  return (entry & (u64)((long)(differences - 1) >> 63)) >> MAC_BITS;
}

INLINE u32 timeline_of(const u8 *half, u64 mac) {
  u32 hash = hash_mac(mac, ((const struct policy *)half)->seed);
  return timeline_in(half, hash, mac) | timeline_in(half, hash * HASH_MULTIPLIER, mac);
}
