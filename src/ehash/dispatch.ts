/**
 * One way into the kernels of all of a thread's handles.
 *
 * V8 calls straight into WebAssembly only from a call site that has always called the same
 * function, and each handle has a kernel of its own. So JavaScript calls one tiny module, which
 * jumps to a slot in a table of functions.
 *
 * A slot keeps its kernel alive, and with it the table's memory. So all slots are cleared whenever
 * a handle is made or collected, and a handle that is still in use takes new ones at its next call.
 * @module
 */
import { decodeBase64 } from "./compile.ts";
import { FLAG_BITS } from "./format.ts";
import { DISPATCHER_BASE64 } from "./kernel_bytes.ts";

export type Operation = (a: number, b: number, c: number, d: number, call: number) => number;

const { exports } = new WebAssembly.Instance(
  new WebAssembly.Module(decodeBase64(DISPATCHER_BASE64)),
);
const slots = exports.slots as WebAssembly.Table;
const linked: Link[] = [];
const collected = new FinalizationRegistry(clearSlots);
let slotsUsed = 0;

/** Calls the operation whose slot is in `call`, above the flags, and passes it every argument. */
export const dispatch = exports.dispatch as Operation;

/** One kernel's operations, which take consecutive slots. */
export class Link {
  /** The slot of the first operation, shifted as in `call`, or -1 until `takeSlots`. */
  firstSlot = -1;

  protected operations: readonly Operation[] = [];

  /** Clears the slots now, and once `owner` is collected. So a link must not refer to its owner. */
  belongTo(owner: object): void {
    clearSlots();
    collected.register(owner, undefined);
  }

  protected takeSlots(): void {
    if (slotsUsed === slots.length) slots.grow(this.operations.length);
    this.firstSlot = slotsUsed << FLAG_BITS;
    for (const operation of this.operations) slots.set(slotsUsed++, operation);
    linked.push(this);
  }
}

function clearSlots(): void {
  for (const link of linked.splice(0)) link.firstSlot = -1;
  while (slotsUsed > 0) slots.set(--slotsUsed, null);
}
