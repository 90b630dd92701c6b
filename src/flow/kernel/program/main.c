/*
 * The datapath of a kernel bridge. It runs at the ingress of each port, and at the egress of the
 * bridge's own device. With the gate, a second load of it guards that device's ingress, and runs no
 * rule. `deno task bpf` builds it, and makes constants.h from the TypeScript.
 *
 * It takes no lock. It looks a frame up in the half of the image that is published, checks that the
 * agent has not begun to overwrite that half meanwhile, and only then counts, edits and sends.
 */
#include "constants.h"
#include "linux.h"
#include "state.h"

#include "lookup.h"
#include "parse.h"

#include "occupants.h"
#include "policy.h"

#include "gate.h"
#include "usage.h"

#include "copies.h"

#include "plan.h"

#include "execute.h"

#include "guard.h"

/* A retry is needed only if two commits happen during one frame's lookups. */
#define MAX_ATTEMPTS 4

/* Most rules only drop a frame or let it pass, which needs no plan. */
INLINE bool needs_plan(u32 program_at) { return program_at > NORMAL_PROGRAM_AT; }

/* Whether a VLAN device on the port takes the frame. See stacked_vlans.ts. */
INLINE bool is_for_stacked_vlan(skb_t skb, struct state *state, const u8 *half,
                                const struct port *port) {
  if (likely(port->stacked_vlans_at == 0)) return false;
  u32 tag = outer_tag(skb, state);
  if (!is_vlan_type(tag >> 16)) return false;
  u32 bit = (tag >> 16 == ETH_QINQ ? VLAN_ID_MASK + 1 : 0) | (tag & VLAN_ID_MASK);
  const u32 *word = record(half, port->stacked_vlans_at + 4 * (bit >> 5));
  return *word >> (bit & 31) & 1;
}

/*
 * Parses the frame and decides what to do with it. `in_port_flags` stays 0 for a frame that is not
 * the bridge's, as on an interface that has just left it.
 */
INLINE void decide(struct context *context, skb_t skb, struct state *state, bool is_hot) {
  const u8 *half = context->half;
  u32 link = skb->ifindex;
  /* BPF_PROG_TEST_RUN accepts any ingress_ifindex, but ifindex must be a real interface. */
  if (LOADED(is_dry_run)) link = skb->ingress_ifindex;
  state->drop_reason = NO_DROP;
  state->in_port_flags = 0;
  state->best_slot = 0;
  state->hit_count = 0;
  state->has_plan = false;
  if (LOADED(has_gate)) open_gate(state);
  if (LOADED(guards_router)) {
    state->in_port_flags = FLAG_IN_BRIDGE;
  } else {
    const struct port *port = find_port(half, &((const struct half *)half)->by_link, link);
    if (unlikely(port->link != link) || is_for_stacked_vlan(skb, state, half, port)) return;
    state->in_port_flags = port->flags;
    state->bridge_at = port->bridge_at;
    state->key[PORT_WORD] = port->key;
  }
  parse(context, skb, state);
  if (unlikely(state->drop_reason != NO_DROP)) return;
  if (LOADED(has_gate)) {
    check_access(context, state);
    if (unlikely(state->drop_reason != NO_DROP) || LOADED(guards_router)) return;
  }
  state->probes = 0;
  look_up(context, state, 0, is_hot);
  if (!needs_plan(state->best_program_at)) {
    if (state->best_program_at == DROP_PROGRAM_AT) drop(state, COUNTER_NO_OUTPUT);
    return;
  }
  state->has_plan = true;
  make_plan(context, state);
}

/*
 * Returns CONTINUE if the agent overwrote the half during this attempt. `is_hot` is true for the
 * first attempt, the only one worth making fast.
 */
INLINE long attempt(skb_t skb, struct state *state, bool is_hot) {
  const volatile struct control *control = (const struct control *)LOADED(image);
  /* Each address in the half depends on this load, so no CPU reads the half ahead of it. */
  u32 generation = control->published;
  struct context context = {skb, state, half_of(LOADED(image), LOADED(half_mask) + 1, generation)};
  decide(&context, skb, state, is_hot);
  /*
   * aarch64 could reorder the check below with the reads above. BPF has no fence, but an atomic
   * exchange is a full one. x86-64 keeps loads in order by itself.
   */
  if (LOADED(reorders_loads)) __sync_lock_test_and_set(&state->fence, 0);
  BARRIER();
  if (likely(is_intact(LOADED(image), generation))) {
    if (!LOADED(has_gate) || likely(is_intact(LOADED(policy), state->gate.generation))) return STOP;
  }
  state->drop_reason = COUNTER_BUSY;
  state->in_port_flags = FLAG_IN_BRIDGE;
  state->best_slot = 0;
  state->has_plan = false;
  return CONTINUE;
}

static long attempt_again(u32 index, struct context *context) {
  return attempt(context->skb, context->state, false);
}

INLINE void count_rule(struct context *context, u32 slot) {
  u64 *counters = bpf_map_lookup_elem(LOADED(rule_counters), &slot);
  if (!counters) return;
  counters[0]++;
  counters[1] += context->skb->len + context->skb->vlan_present * TAG_BYTES;
}

static long count_later_hit(u32 index, struct context *context) {
  count_rule(context, context->state->hits[(index + 1) & (KERNEL_MAX_STEPS - 1)]);
  return CONTINUE;
}

INLINE int follow_plan(struct context *context, skb_t skb, struct state *state) {
  /* A frame that is dropped whole still counts for its first rule, which leads to the loop. */
  count_rule(context, state->hits[0]);
  if (state->drop_reason != NO_DROP) return TC_ACT_SHOT;
  if (state->hit_count > 1) bpf_loop(state->hit_count - 1, count_later_hit, context, 0);
  state->counters[COUNTER_UNDELIVERED] += state->undelivered;
  if (state->last_output_end != 0) return execute(context, skb, state);
  if (LOADED(has_gate) && state->gate.refused_copies != 0) drop(state, COUNTER_ACCESS);
  else if (state->undelivered == 0) drop(state, COUNTER_NO_OUTPUT);
  return TC_ACT_SHOT;
}

INLINE int handle(skb_t skb, struct state *state) {
  struct context context = {skb, state};
  if (unlikely(attempt(skb, state, true) == CONTINUE)) {
    bpf_loop(MAX_ATTEMPTS - 1, attempt_again, &context, 0);
  }
  if (unlikely(state->in_port_flags == 0)) return TC_ACT_UNSPEC;
  if (!LOADED(guards_router)) {
    state->counters[COUNTER_PACKETS]++;
    if (LOADED(has_gate) && state->drop_reason != COUNTER_BUSY) count_usage(&context, skb, state);
  }
  int verdict = TC_ACT_SHOT;
  if (LOADED(guards_router)) {
    if (state->drop_reason == NO_DROP && keep_from_forwarding(&context, skb, state)) {
      return hand_to_bridge(skb, state);
    }
  } else if (state->has_plan) {
    verdict = follow_plan(&context, skb, state);
  } else {
    if (state->best_slot != 0) count_rule(&context, state->best_slot);
    if (state->drop_reason == NO_DROP) return hand_to_bridge(skb, state);
  }
  u32 reason = state->drop_reason;
  if (reason != NO_DROP) state->counters[reason & (COUNTER_COUNT - 1)]++;
  return verdict;
}

int classify(skb_t skb) {
  /*
   * A copy that we send can re-enter this program at once, through a tunnel or another bridge. So
   * each level of nesting has its own state.
   */
  struct state *state;
#pragma unroll
  for (u32 depth = 0; depth < MAX_NESTING; depth++) {
    u32 key = depth;
    state = bpf_map_lookup_elem(LOADED(states), &key);
    if (!state) return TC_ACT_SHOT;
    if (likely(!state->is_in_use)) break;
  }
  if (unlikely(state->is_in_use)) {
    state->counters[COUNTER_PACKETS]++;
    state->counters[COUNTER_LOOPED]++;
    return TC_ACT_SHOT;
  }
  state->is_in_use = true;
  int verdict = handle(skb, state);
  state->is_in_use = false;
  return verdict;
}
