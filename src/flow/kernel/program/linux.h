/*
 * The parts of Linux's BPF interface that the program uses, so that it builds with no system
 * header.
 */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef _Bool bool;
#define true 1
#define false 0

#define INLINE static inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* Keeps the compiler from moving or dropping a bound that the verifier must see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))
/* Keeps the compiler from moving a read or a write across it. */
#define BARRIER() asm volatile("" ::: "memory")

/* A number or a map that the loader fills in. The verifier sees a constant. */
#define LOADED(name) ({ u64 value; asm("%0 = " #name " ll" : "=r"(value)); value; })

struct __sk_buff {
  u32 len;
  u32 pkt_type;
  u32 mark;
  u32 queue_mapping;
  u32 protocol;
  /* The outer VLAN tag is usually here, and then not among the frame's bytes. */
  u32 vlan_present;
  u32 vlan_tci;
  u32 vlan_proto;
  u32 priority;
  u32 ingress_ifindex;
  u32 ifindex;
  u32 tc_index;
  u32 cb[5];
  u32 unused[2];
  u32 data;
  u32 data_end;
  u32 unused_too[23];
  u32 gso_size;
};

/* Verdicts. The first lets the next program, and then the bridge, have the frame. */
#define TC_ACT_UNSPEC (-1)
#define TC_ACT_SHOT 2

#define BPF_NOEXIST 1
#define BPF_F_RECOMPUTE_CSUM 1
#define BPF_F_INGRESS 1
#define BPF_F_PSEUDO_HDR 0x10
#define BPF_F_MARK_MANGLED_0 0x20

/* What a callback of bpf_loop returns. */
#define CONTINUE 0
#define STOP 1

/* Volatile, since the verifier accepts only whole reads and writes of its members. */
typedef volatile struct __sk_buff *skb_t;
static void *(*const bpf_map_lookup_elem)(u64 map, const void *key) = (void *)1;
static long (*const bpf_map_update_elem)(u64, const void *, const void *, u64 flags) = (void *)2;
static long (*const bpf_skb_store_bytes)(skb_t, u32 at, const void *, u32, u64 flags) = (void *)9;
static long (*const bpf_l3_csum_replace)(skb_t, u32 at, u64 from, u64 to, u64 size) = (void *)10;
static long (*const bpf_l4_csum_replace)(skb_t, u32 at, u64 from, u64 to, u64 flags) = (void *)11;
static long (*const bpf_clone_redirect)(skb_t, u32 ifindex, u64 flags) = (void *)13;
static long (*const bpf_skb_vlan_push)(skb_t, u32 type, u32 tci) = (void *)18;
static long (*const bpf_skb_vlan_pop)(skb_t) = (void *)19;
static long (*const bpf_redirect)(u32 ifindex, u64 flags) = (void *)23;
static long (*const bpf_skb_load_bytes)(skb_t, u32 at, void *to, u32 size) = (void *)26;
static u64 (*const bpf_jiffies64)(void) = (void *)118;
static u64 (*const bpf_ktime_get_boot_ns)(void) = (void *)125;
static long (*const bpf_loop)(u32 most, void *callback, void *context, u64 flags) = (void *)181;
static u64 (*const bpf_ktime_get_tai_ns)(void) = (void *)208;

/* x86-64 and aarch64 are both little-endian, and allow unaligned reads. */
#define swap16 __builtin_bswap16
#define swap32 __builtin_bswap32

INLINE u32 be16(const u8 *bytes) { return swap16(*(const u16 *)bytes); }
INLINE u32 be32(const u8 *bytes) { return swap32(*(const u32 *)bytes); }
