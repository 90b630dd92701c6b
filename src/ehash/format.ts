/**
 * The numbers that JavaScript and the kernel must agree on. Both compile this file, so it contains
 * nothing but integer constants. Addresses and offsets are in bytes.
 *
 *     table:   header | shards | buckets | pool: nodes | the hash's secrets
 *     bucket:  lock word, node
 *     node:    link, key, value
 *
 * A bucket's lock sits beside its first node, the head, so most operations miss the cache once.
 * @module
 */

/** How many pool nodes have ever been used. The rest are untouched, and so take no memory. */
export const POOL_PEAK = 64;

/**
 * Each handle counts its entries and frees its nodes in one shard, so that writers on different
 * cores do not compete for a cache line.
 */
export const FIRST_SHARD = 128;
export const SHARDS = 8;
export const SHARD_BYTES = 128;
/** 64 bits: the first free node or 0, then a count of the list's changes. */
export const FREE_LIST = 0;
/**
 * The entries inserted, less those pulled: by the shard's first handle, which so needs no atomic to
 * count, and by all its later ones.
 */
export const FIRST_COUNT = 64;
export const SHARED_COUNT = 68;

export const FIRST_BUCKET = FIRST_SHARD + SHARDS * SHARD_BYTES;
export const HEAD = 4;
export const KEY = 4;

/**
 * A link above 0 is the next node's address. A chain's last link is a mark instead: END, or EMPTIED
 * if even the head contains no key, plus the bucket's statistic in the low bits. That is the most
 * pool nodes that the chain ever had. An insert reads the mark anyway, so it costs no cache miss.
 */
export const END = 2 << 30;
export const EMPTIED = 3 << 30;
export const MOST_POOLED = (1 << 30) - 1;
/** The link of a head that has never contained a key. */
export const NEVER_USED = 0;

/** The fields of a lock word. Bits 0-5: readers; 6: a writer waits; 7: writer; 8-31: version. */
export const READER = 1;
export const WAITING_WRITER = 64;
export const WRITER = 128;
export const VERSION = 256;

/** The outcomes, which outcome.ts describes. */
export const MISSING = 0;
export const FOUND = 1;
export const INSERTED = 2;
export const REPLACED = 3;
export const EVICTED = 4;
export const PULLED = 5;
export const FULL = 6;
export const BUSY = 7;

/** The flags that vary a write. */
export const IF_ABSENT = 1;
export const MAY_EVICT = 2;
/** Copy out the entry that is evicted, or the value that is pulled. */
export const COPY_OUT = 4;
/** Store no value but a new key's zeros, and return with the bucket still locked. */
export const STAY_LOCKED = 8;
export const NO_WAIT = 16;
/** An operation's last argument has the flags in its low bits, and its slot (dispatch.ts) above. */
export const FLAG_BITS = 5;

/** The most keys that the kernel takes at once, and the size of the largest key or value. */
export const GROUP = 64;
export const MAX_FIELD_BYTES = 4096;

/**
 * The scratch memory, through which a thread passes keys and values to the kernel and back. A
 * single operation uses the first key and the first value.
 *
 * It starts with where STAY_LOCKED leaves the addresses of the bucket and of the stored value.
 */
export const LOCKED_BUCKET = 4;
export const LOCKED_VALUE = 8;
/** Takes the result of loads that only warm the cache, so that no compiler drops them. */
export const SINK = 12;
/** For each key of a group: its outcome, its bucket, and that bucket's lock word. */
export const OUTCOMES = 64;
export const BUCKETS = OUTCOMES + 4 * GROUP;
export const STATES = BUCKETS + 4 * GROUP;
/** The searches of a group that are not finished: the next node, and 4 times the key's index. */
export const PENDING = STATES + 4 * GROUP;
export const KEYS = PENDING + 8 * GROUP;
/** Keys and values each have 32 KiB, so a group of large ones has fewer than GROUP. */
export const AREA_BYTES = 32768;
export const VALUES = KEYS + AREA_BYTES + 1024;
/** The evicted key, then its value. */
export const EVICTED_ENTRY = VALUES + AREA_BYTES;
export const SCRATCH_PAGES = (EVICTED_ENTRY + 2 * MAX_FIELD_BYTES + 0xffff) >> 16;
