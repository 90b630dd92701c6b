;; EHASH's default hash, and its search for the case that no writer is in the way. A JavaScript
;; atomic is a call that costs several times the instruction, and a search needs two.
;; `deno task kernel` assembles this file into kernel_bytes.ts.
;;
;; Addresses here are in bytes; links in the table are word indexes (layout.ts):
;;   bucket: lock +0, head node +4        node: link +0, key +4, then the value
(module
  (import "ehash" "table" (memory $table 1 32768 shared))
  (import "ehash" "firstBucket" (global $firstBucket i32))
  (import "ehash" "bucketMask" (global $bucketMask i32))
  (import "ehash" "bucketBytes" (global $bucketBytes i32))
  (import "ehash" "keyBytes" (global $keyBytes i32))
  (import "ehash" "valueBytes" (global $valueBytes i32))
  ;; Keys are read in chunks of 8 bytes. A mask has the bits of its chunk that are within the key.
  (import "ehash" "lastChunk" (global $lastChunk i32))
  (import "ehash" "lastMask" (global $lastMask i64))
  (import "ehash" "firstMask" (global $firstMask i64))
  (import "ehash" "secondMask" (global $secondMask i64))
  ;; Keys come in and values go out through this, and the hash's secrets are at its start. It holds
  ;; a group of the largest keys and values; small ones touch only its first few KiB.
  (memory $scratch (export "scratch") 9 9)

  ;; Keys come off the network, so no set of them may collide under every seed, as some do in
  ;; MurmurHash and its kin. This is NH, a universal family: add a secret to each chunk, multiply
  ;; its halves, and sum the terms.
  (func $term (param $chunk i64) (param $at i32) (result i64)
    (local.set $chunk (i64.add (local.get $chunk) (i64.load $scratch (local.get $at))))
    (i64.mul
      (i64.extend_i32_u (i32.wrap_i64 (local.get $chunk)))
      (i64.shr_u (local.get $chunk) (i64.const 32))))

  ;; Lets every bit of the sum reach the low bits of the hash.
  (func $spread (param $sum i64) (result i32)
    (i32.wrap_i64
      (i64.shr_u
        (i64.mul
          (i64.xor (local.get $sum) (i64.shr_u (local.get $sum) (i64.const 32)))
          (i64.const 0x9e3779b97f4a7c15))
        (i64.const 32))))

  (func $hash (export "hash") (param $key i32) (result i32)
    (local $at i32) (local $mask i64) (local $sum i64)
    (local.set $at (global.get $lastChunk))
    (local.set $mask (global.get $lastMask))
    (loop $chunks
      (local.set $sum
        (i64.add
          (local.get $sum)
          (call $term
            (i64.and
              (i64.load $scratch (i32.add (local.get $key) (local.get $at)))
              (local.get $mask))
            (local.get $at))))
      (local.set $mask (i64.const -1))
      (br_if $chunks
        (i32.ge_s (local.tee $at (i32.sub (local.get $at) (i32.const 8))) (i32.const 0))))
    (call $spread (local.get $sum)))

  (func $bucketOf (param $hash i32) (result i32)
    (i32.add
      (global.get $firstBucket)
      (i32.mul (i32.and (local.get $hash) (global.get $bucketMask)) (global.get $bucketBytes))))

  ;; A head's link is never 0 while a key is there, so an empty bucket is a miss without its lock.
  (func $isEmpty (param $bucket i32) (result i32)
    (i32.eqz (i32.load $table offset=4 (local.get $bucket))))

  ;; Counts a reader in the lock word of locks.ts, and tells whether a writer holds or awaits it.
  (func $enter (param $bucket i32) (result i32)
    (i32.ge_u (i32.atomic.rmw.add $table (local.get $bucket) (i32.const 1)) (i32.const 0x8000)))

  (func $leave (param $bucket i32)
    (drop (i32.atomic.rmw.add $table (local.get $bucket) (i32.const -1))))

  ;; Negative at the end of the chain.
  (func $next (param $node i32) (result i32)
    (i32.shl (i32.load $table (local.get $node)) (i32.const 2)))

  ;; Writes whole chunks, and at least one, so up to 8 bytes past the value.
  (func $copyValue (param $node i32) (param $value i32)
    (local $at i32)
    (local.set $node (i32.add (local.get $node) (global.get $keyBytes)))
    (loop $chunks
      (i64.store $scratch
        (i32.add (local.get $value) (local.get $at))
        (i64.load $table offset=4 (i32.add (local.get $node) (local.get $at))))
      (br_if $chunks
        (i32.lt_u
          (local.tee $at (i32.add (local.get $at) (i32.const 8)))
          (global.get $valueBytes)))))

  ;; Gives Missing (0), Found (1) or, without waiting, Busy (7).
  (func $searchBucket (param $bucket i32) (param $key i32) (param $value i32) (result i32)
    (local $outcome i32) (local $node i32) (local $at i32) (local $mask i64)
    (if (call $isEmpty (local.get $bucket)) (then (return (i32.const 0))))
    (block $done
      (if (call $enter (local.get $bucket)) (then (local.set $outcome (i32.const 7)) (br $done)))
      (br_if $done (call $isEmpty (local.get $bucket)))
      (local.set $node (i32.add (local.get $bucket) (i32.const 4)))
      (loop $nodes
        (local.set $at (global.get $lastChunk))
        (local.set $mask (global.get $lastMask))
        (loop $chunks
          (if
            (i64.eqz
              (i64.and
                (i64.xor
                  (i64.load $table offset=4 (i32.add (local.get $node) (local.get $at)))
                  (i64.load $scratch (i32.add (local.get $key) (local.get $at))))
                (local.get $mask)))
            (then
              (local.set $mask (i64.const -1))
              (br_if $chunks
                (i32.ge_s (local.tee $at (i32.sub (local.get $at) (i32.const 8))) (i32.const 0)))
              (call $copyValue (local.get $node) (local.get $value))
              (local.set $outcome (i32.const 1))
              (br $done))))
        (br_if $nodes (i32.ge_s (local.tee $node (call $next (local.get $node))) (i32.const 0)))))
    (call $leave (local.get $bucket))
    (local.get $outcome))

  ;; The same for a key of up to four words, padded with zeros, which stays in registers. A chunk
  ;; beyond the key has 0 for its secret, and so adds nothing to the hash.
  (func (export "searchShort")
    (param $a i32) (param $b i32) (param $c i32) (param $d i32) (param $value i32) (result i32)
    (local $first i64) (local $second i64) (local $bucket i32) (local $node i32)
    (local $outcome i32)
    (local.set $first
      (i64.or
        (i64.extend_i32_u (local.get $a))
        (i64.shl (i64.extend_i32_u (local.get $b)) (i64.const 32))))
    (local.set $second
      (i64.or
        (i64.extend_i32_u (local.get $c))
        (i64.shl (i64.extend_i32_u (local.get $d)) (i64.const 32))))
    (local.set $bucket
      (call $bucketOf
        (call $spread
          (i64.add
            (call $term (local.get $first) (i32.const 0))
            (call $term (local.get $second) (i32.const 8))))))
    (if (call $isEmpty (local.get $bucket)) (then (return (i32.const 0))))
    (block $done
      (if (call $enter (local.get $bucket)) (then (local.set $outcome (i32.const 7)) (br $done)))
      (br_if $done (call $isEmpty (local.get $bucket)))
      (local.set $node (i32.add (local.get $bucket) (i32.const 4)))
      (loop $nodes
        (if
          (i64.eqz
            (i64.or
              (i64.and
                (i64.xor (i64.load $table offset=4 (local.get $node)) (local.get $first))
                (global.get $firstMask))
              (i64.and
                (i64.xor (i64.load $table offset=12 (local.get $node)) (local.get $second))
                (global.get $secondMask))))
          (then
            (call $copyValue (local.get $node) (local.get $value))
            (local.set $outcome (i32.const 1))
            (br $done)))
        (br_if $nodes (i32.ge_s (local.tee $node (call $next (local.get $node))) (i32.const 0)))))
    (call $leave (local.get $bucket))
    (local.get $outcome))

  (func (export "search") (param $key i32) (param $value i32) (result i32)
    (call $searchBucket
      (call $bucketOf (call $hash (local.get $key))) (local.get $key) (local.get $value)))

  ;; Searches packed keys, at least one. Each has a word between $slots and $end, which holds its
  ;; bucket and at last its outcome. Taking a lock stalls the processor, so cache misses overlap
  ;; only if the nodes are read beforehand. Those reads are not trusted, and are returned only so
  ;; that the compiler keeps them.
  (func (export "searchGroup")
    (param $keys i32) (param $value i32) (param $slots i32) (param $end i32) (result i32)
    (local $slot i32) (local $key i32) (local $at i32) (local $last i32) (local $touched i32)
    (local.set $key (local.get $keys))
    (local.set $slot (local.get $slots))
    (loop $hashes
      (i32.store $scratch (local.get $slot) (call $bucketOf (call $hash (local.get $key))))
      (local.set $key (i32.add (local.get $key) (global.get $keyBytes)))
      (br_if $hashes
        (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 4))) (local.get $end))))

    (local.set $last (i32.add (global.get $keyBytes) (global.get $valueBytes)))
    (local.set $slot (local.get $slots))
    (loop $buckets
      (local.set $at (i32.load $scratch (local.get $slot)))
      (local.set $touched
        (i32.xor
          (i32.xor (local.get $touched) (i32.load $table (local.get $at)))
          (i32.load $table offset=4 (i32.add (local.get $at) (local.get $last)))))
      (br_if $buckets
        (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 4))) (local.get $end))))

    (local.set $slot (local.get $slots))
    (loop $secondNodes
      (local.set $at
        (i32.shl (i32.load $table offset=4 (i32.load $scratch (local.get $slot))) (i32.const 2)))
      ;; The end of a chain becomes address 0, with no branch to mispredict.
      (local.set $at
        (select (i32.const 0) (local.get $at) (i32.lt_s (local.get $at) (i32.const 0))))
      (local.set $touched
        (i32.xor
          (i32.xor (local.get $touched) (i32.load $table (local.get $at)))
          (i32.load $table (i32.add (local.get $at) (local.get $last)))))
      (br_if $secondNodes
        (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 4))) (local.get $end))))

    (local.set $key (local.get $keys))
    (local.set $slot (local.get $slots))
    (loop $searches
      (i32.store $scratch
        (local.get $slot)
        (call $searchBucket
          (i32.load $scratch (local.get $slot)) (local.get $key) (local.get $value)))
      (local.set $key (i32.add (local.get $key) (global.get $keyBytes)))
      (local.set $value (i32.add (local.get $value) (global.get $valueBytes)))
      (br_if $searches
        (i32.lt_u (local.tee $slot (i32.add (local.get $slot) (i32.const 4))) (local.get $end))))
    (local.get $touched)))
