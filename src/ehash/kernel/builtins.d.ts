/**
 * The AssemblyScript built-ins that the kernel uses, declared so that Deno can check it too. The
 * build removes the imports of this file. Each function is one WebAssembly instruction.
 * @module
 */
export type i32 = number;
export type u32 = number;
export type u64 = number;

/** Converts to a 32-bit integer. True becomes 1, with no branch. */
export function i32(value: number | boolean): i32;
/** Like `?:`, but with no branch for the processor to mispredict. */
export function select<T>(ifTrue: T, ifFalse: T, condition: boolean): T;

/** These access the table's memory. */
export function load<T>(address: i32, offset?: i32): T;
export function store<T>(address: i32, value: T, offset?: i32): void;
export const atomic: {
  load<T>(address: i32): T;
  store<T>(address: i32, value: T): void;
  add<T>(address: i32, value: T): T;
  /** Stores `value` if it finds `expected`, and returns what it found. */
  cmpxchg<T>(address: i32, expected: T, value: T): T;
};
