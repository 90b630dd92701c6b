/**
 * One handle's constants. compile.ts writes them into the code, so V8 removes each branch that the
 * table does not need. The order here is the order there.
 * @module
 */
import type { i32 } from "./builtins.d.ts";

export declare const KEY_BYTES: i32;
export declare const VALUE_BYTES: i32;
export declare const NODE_BYTES: i32;
export declare const BUCKET_BYTES: i32;
export declare const BUCKET_MASK: i32;
export declare const POOL: i32;
export declare const POOL_NODES: i32;
export declare const SECRETS: i32;
export declare const OWN_SHARD: i32;
/** Copies of the first four words at SECRETS. */
export declare const SECRET_0: i32;
export declare const SECRET_1: i32;
export declare const SECRET_2: i32;
export declare const SECRET_3: i32;
/** The rest are 1 or 0. */
export declare const IS_FIRST_IN_SHARD: i32;
/** Whether the table is too large for the processor's caches. */
export declare const IS_LARGE: i32;
export declare const HAS_HASH: i32;
export declare const HAS_EQUALS: i32;
export declare const NEEDS_FENCES: i32;
