/**
 * Instructions that AssemblyScript cannot emit. The build replaces each of these functions with one.
 * @module
 */
import type { i32, u64 } from "./builtins.d.ts";

/** These access the thread's scratch memory. AssemblyScript knows only one memory, the table's. */
export declare function get32(address: i32): i32;
export declare function get64(address: i32): u64;
export declare function set32(address: i32, value: i32): void;
export declare function set64(address: i32, value: u64): void;

/**
 * Returns `condition`, and must be the whole condition of an `if`. It becomes a branch hint, so V8
 * keeps the rare path's calls from spilling the registers of the common one.
 */
export declare function unlikely(condition: boolean): boolean;

/** AssemblyScript's own `atomic.fence` fails its validator. */
export declare function atomicFence(): void;
