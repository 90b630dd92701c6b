/* Finds a port, or the rule that a key matches: one probe for each mask, highest priority first. */

/* Gives a port whose members are all 0 if there is none, or else perhaps another's: check it. */
INLINE const struct port *find_port(const u8 *half, const struct port_index *index, u32 number) {
  const u32 *port_at = record(half, index->slots_at + 4 * (number % index->modulus));
  return record(half, *port_at);
}

INLINE u32 masked_word(const struct state *state, const struct mask *mask, int index) {
  const u8 *key = (const u8 *)state->key;
  u64 offset = mask->words[index].key_offset;
  return *(const u32 *)(key + (offset & KEY_OFFSET_MASK)) & mask->words[index].bits;
}

static long compare_entry(u32 index, struct context *context) {
  struct state *state = context->state;
  const struct entry *entry = record(context->half, state->next_entry_at);
  const struct mask *mask = record(context->half, state->probed_mask_at);
  state->next_entry_at = entry->next_at;
  if (entry->mask_at != state->probed_mask_at) goto differs;
#pragma unroll
  for (int word = 0; word < KEY_WORDS; word++) {
    if (word >= *(volatile u32 *)&mask->word_count) break;
    if (masked_word(state, mask, word) != entry->words[word]) goto differs;
  }
  u32 rank = (entry->hit >> 16) + 1;
  if (rank > state->best_rank) {
    state->best_rank = rank;
    state->best_slot = entry->hit & 0xffff;
    state->best_program_at = entry->program_at;
  }
  return STOP;
differs:
  if (state->next_entry_at == 0) return STOP;
  return CONTINUE;
}

static long probe_mask(u32 index, struct context *context) {
  struct state *state = context->state;
  const u8 *half = context->half;
  u32 mask_at = state->next_mask_at;
  const struct mask *mask = record(half, mask_at);
  if (mask->top_rank <= state->best_rank) return STOP;
  u64 word_count = mask->word_count;
  state->next_mask_at = mask_at + __builtin_offsetof(struct mask, words) + 8 * word_count;

  /* The same as hashStep in image.ts. */
  u32 hash = mask->seed;
#pragma unroll
  for (int word = 0; word < KEY_WORDS; word++) {
    OPAQUE(word_count);
    if (word >= word_count) break;
    hash = swap32((hash ^ masked_word(state, mask, word)) * HASH_MULTIPLIER);
  }
  const struct half *header = (const struct half *)half;
  u32 bucket_index = hash * HASH_MULTIPLIER >> header->bucket_shift;
  const struct bucket *bucket = record(half, header->buckets_at + 8 * bucket_index);
  if (likely((bucket->filter >> (hash & 31) & 1) == 0)) return CONTINUE;
  state->probed_mask_at = mask_at;
  state->next_entry_at = bucket->first_at;
  bpf_loop(MAX_CHAIN, compare_entry, context, 0);
  return CONTINUE;
}

/* Sets the best slot, which is 0 for a miss, and the program to run. */
INLINE void look_up(struct context *context, struct state *state, u32 table) {
  const struct bridge *bridge = record(context->half, state->bridge_at);
  state->next_mask_at = bridge->masks_at[table & 0xff];
  state->best_rank = 0;
  state->best_slot = 0;
  state->best_program_at = table == 0 ? NORMAL_PROGRAM_AT : DROP_PROGRAM_AT;
  /* The last call only finds that there is no more to try. */
  state->probes += bpf_loop(MAX_MASKS + 1, probe_mask, context, 0) - 1;
}
