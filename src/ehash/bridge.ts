/**
 * Calls one handle's kernel, and copies keys and values to and from it, since WebAssembly cannot
 * read the caller's arrays. The caller has checked their bounds.
 * @module
 */
import { Callbacks } from "./callbacks.ts";
import { compileKernel, constantsOf } from "./compile.ts";
import * as dispatcher from "./dispatch.ts";
import * as F from "./format.ts";
import { HEADER, type Layout, PAGE_BYTES } from "./layout.ts";
import type { AttachOptions, Change, Visitor } from "./options.ts";
import type { Outcome } from "./outcome.ts";

type GroupOperation = (count: number, flags: number) => number;

/** The exports of kernel/main.ts. */
type Exports =
  & Record<"search" | "push" | "pull" | "unlock" | "hash", dispatcher.Operation>
  & Record<"searchGroup" | "pushGroup" | "pullGroup", GroupOperation>
  & { scan(index: number, end: number, mayPull: boolean): number };

/** The order of the operations in a handle's slots. */
const SEARCH = 0 << F.FLAG_BITS;
const PUSH = 1 << F.FLAG_BITS;
const PULL = 2 << F.FLAG_BITS;
const UNLOCK = 3 << F.FLAG_BITS;
const HASH = 4 << F.FLAG_BITS;

// V8 compiles a module's own constants into the code, but looks up and checks an import or a field
// at each use. So these are local copies, and one scratch memory serves all of a thread's tables.
const { dispatch } = dispatcher;
const { FOUND, INSERTED, REPLACED, EVICTED, PULLED, BUSY } = F;
const { IF_ABSENT, MAY_EVICT, COPY_OUT, STAY_LOCKED, NO_WAIT } = F;
const LOCKED_BUCKET = F.LOCKED_BUCKET >> 2;
const LOCKED_VALUE = F.LOCKED_VALUE >> 2;
const OUTCOMES = F.OUTCOMES >> 2;

const { SCRATCH_PAGES } = F;
const scratchMemory = new WebAssembly.Memory({ initial: SCRATCH_PAGES, maximum: SCRATCH_PAGES });
const scratch = new Int32Array(scratchMemory.buffer);
const scratchKeys = scratch.subarray(F.KEYS >> 2);
const scratchValues = scratch.subarray(F.VALUES >> 2);
const evictedEntry = scratch.subarray(F.EVICTED_ENTRY >> 2);

/**
 * A call must stay short, in two ways. V8 inlines it into its caller only up to about 750 bytes of
 * bytecode, and `#private` members take more than these. And the processor starts on the next
 * call's cache miss only if a call has under about 250 instructions. `| 0` saves an overflow check.
 */
export class Bridge extends dispatcher.Link {
  private readonly words: Int32Array;
  // A field that starts as an integer, not as undefined, needs no check of its type at each use.
  private readonly keyWords: number = 0;
  private readonly valueWords: number = 0;
  private readonly groupSize: number = 0;
  /** The scratch memory's outcomes and values of a whole group. */
  private readonly groupOutcomes: Int32Array;
  private readonly groupValues: Int32Array;
  private readonly exports: Exports;
  private readonly callbacks: Callbacks;

  constructor(table: WebAssembly.Memory, layout: Layout, options: AttachOptions, waitMs: number) {
    super();
    const { keyWords, valueWords } = layout;
    const words = new Int32Array(table.buffer);
    this.words = words;
    this.keyWords = keyWords | 0;
    this.valueWords = valueWords | 0;
    // The caller's `hash` and `equals` get only the first key of a group.
    const fitting = Math.floor(F.AREA_BYTES / 4 / Math.max(keyWords, valueWords));
    this.groupSize = options.hash ? 1 : Math.min(F.GROUP, fitting) | 0;
    this.groupOutcomes = scratch.subarray(OUTCOMES, OUTCOMES + this.groupSize);
    this.groupValues = scratchValues.subarray(0, this.groupSize * valueWords);
    this.callbacks = new Callbacks(words, scratch, layout, options, waitMs);
    const handle = Atomics.add(words, HEADER.handles, 1) >>> 0;
    const module = compileKernel(
      constantsOf(layout, words, handle, options),
      table.buffer.byteLength / PAGE_BYTES,
    );
    const imports = {
      env: { memory: table, scratch: scratchMemory },
      host: this.callbacks.imports,
    };
    this.exports = new WebAssembly.Instance(module, imports).exports as Exports;
    const { search, push, pull, unlock, hash } = this.exports;
    this.callbacks.unlock = (bucket) => unlock(bucket, 0, 0, 0, 0);
    this.operations = [search, push, pull, unlock, hash];
  }

  hash(key: Int32Array, keyAt: number): number {
    return this.callWithKey(HASH, key, keyAt);
  }

  search(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): Outcome {
    const { valueWords } = this;
    const outcome = this.callWithKey(SEARCH, key, keyAt);
    if (outcome === FOUND) copyOut(scratchValues, value, valueAt, valueWords);
    return outcome;
  }

  push(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number, flags: number): Outcome {
    copyIn(scratchValues, value, valueAt, this.valueWords);
    return this.callWithKey(PUSH | flags, key, keyAt);
  }

  pushIfAbsent(key: Int32Array, keyAt: number, value: Int32Array, valueAt: number): Outcome {
    const outcome = this.push(key, keyAt, value, valueAt, IF_ABSENT);
    if (outcome === FOUND) copyOut(scratchValues, value, valueAt, this.valueWords);
    return outcome;
  }

  pushOrEvict(
    key: Int32Array,
    keyAt: number,
    value: Int32Array,
    valueAt: number,
    evicted: Int32Array | undefined,
    evictedAt: number,
  ): Outcome {
    const flags = evicted === undefined ? MAY_EVICT : MAY_EVICT | COPY_OUT;
    const outcome = this.push(key, keyAt, value, valueAt, flags);
    if (evicted !== undefined && outcome === EVICTED) {
      copyOut(evictedEntry, evicted, evictedAt, this.keyWords + this.valueWords);
    }
    return outcome;
  }

  update(key: Int32Array, keyAt: number, change: Change): Outcome {
    const outcome = this.callWithKey(PUSH | STAY_LOCKED, key, keyAt);
    if (outcome !== INSERTED && outcome !== REPLACED) return outcome;
    const bucket = scratch[LOCKED_BUCKET];
    try {
      change(this.words, scratch[LOCKED_VALUE] >> 2, outcome === INSERTED);
    } finally {
      if (this.firstSlot < 0) this.takeSlots();
      dispatch(bucket, 0, 0, 0, this.firstSlot + UNLOCK);
    }
    return outcome;
  }

  pull(key: Int32Array, keyAt: number, value: Int32Array | undefined, valueAt: number): Outcome {
    const outcome = this.callWithKey(value === undefined ? PULL : PULL | COPY_OUT, key, keyAt);
    if (value !== undefined && outcome === PULLED) {
      copyOut(scratchValues, value, valueAt, this.valueWords);
    }
    return outcome;
  }

  searchBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    return this.batch(this.exports.searchGroup, keys, undefined, values, outcomes, count);
  }

  pushBatch(keys: Int32Array, values: Int32Array, outcomes: Uint8Array, count: number): number {
    return this.batch(this.exports.pushGroup, keys, values, undefined, outcomes, count);
  }

  pullBatch(keys: Int32Array, outcomes: Uint8Array, count: number): number {
    return this.batch(this.exports.pullGroup, keys, undefined, undefined, outcomes, count);
  }

  /** Returns `end`, or the index of the bucket whose lock could not be taken. */
  scan(index: number, end: number, visitor: Visitor, mayPull: boolean): number {
    const callbacks = this.callbacks;
    const outer = callbacks.visitor;
    callbacks.visitor = visitor;
    try {
      return this.exports.scan(index, end, mayPull);
    } finally {
      callbacks.visitor = outer;
    }
  }

  private callWithKey(operation: number, key: Int32Array, at: number): Outcome {
    if (this.firstSlot < 0) this.takeSlots();
    const keyWords = this.keyWords;
    if (keyWords > 4) copyTailIn(key, at, keyWords);
    return dispatch(
      key[at],
      keyWords > 1 ? key[at + 1 | 0] : 0,
      keyWords > 2 ? key[at + 2 | 0] : 0,
      keyWords > 3 ? key[at + 3 | 0] : 0,
      this.firstSlot + operation | 0,
    ) as Outcome;
  }

  /** Runs a batch a group at a time. After one `Busy`, it waits for no other lock. */
  private batch(
    operation: GroupOperation,
    keys: Int32Array,
    valuesIn: Int32Array | undefined,
    valuesOut: Int32Array | undefined,
    outcomes: Uint8Array,
    total: number,
  ): number {
    const keyWords = this.keyWords;
    const valueWords = this.valueWords;
    let succeeded = 0;
    let flags = 0;
    for (let first = 0; first < total; first += this.groupSize) {
      const size = Math.min(total - first, this.groupSize);
      copyGroupIn(scratchKeys, keys, first * keyWords, size * keyWords);
      if (valuesIn) copyGroupIn(scratchValues, valuesIn, first * valueWords, size * valueWords);
      const count = operation(size, flags);
      succeeded += count;
      if (size === this.groupSize) outcomes.set(this.groupOutcomes, first);
      else {for (let slot = 0; slot < size; slot++) {
          outcomes[first + slot] = scratch[OUTCOMES + slot];
        }}
      if (valuesOut && count > 0) this.copyFound(valuesOut, first * valueWords, size, count);
      if (count < size && first + size < total && this.groupOutcomes.includes(BUSY)) {
        flags = NO_WAIT;
      }
    }
    return succeeded;
  }

  /** Copies out the values of the `found` keys of a group of `size`. */
  private copyFound(values: Int32Array, at: number, size: number, found: number): void {
    if (found === this.groupSize) return values.set(this.groupValues, at);
    const valueWords = this.valueWords;
    for (let slot = 0; slot < size; slot++) {
      if (scratch[OUTCOMES + slot] !== FOUND) continue;
      for (let word = slot * valueWords, end = word + valueWords; word < end; word++) {
        values[at + word] = scratchValues[word];
      }
    }
  }
}

// Unlike `set` with `subarray`, these copies allocate nothing. Entering a loop costs more than
// copying a few words.

function copyIn(to: Int32Array, from: Int32Array, at: number, count: number): void {
  if (count < 1) return;
  to[0] = from[at];
  if (count < 2) return;
  to[1] = from[at + 1 | 0];
  for (let index = 2; index < count; index++) to[index] = from[at + index | 0];
}

/** Copies a key from its fifth word on. */
function copyTailIn(key: Int32Array, at: number, count: number): void {
  const to = scratchKeys;
  to[4] = key[at + 4 | 0];
  if (count < 6) return;
  to[5] = key[at + 5 | 0];
  if (count < 7) return;
  to[6] = key[at + 6 | 0];
  if (count < 8) return;
  to[7] = key[at + 7 | 0];
  if (count < 9) return;
  to[8] = key[at + 8 | 0];
  if (count < 10) return;
  to[9] = key[at + 9 | 0];
  for (let index = 10; index < count; index++) to[index] = key[at + index | 0];
}

function copyOut(from: Int32Array, to: Int32Array, at: number, count: number): void {
  if (count < 1) return;
  to[at] = from[0];
  if (count < 2) return;
  to[at + 1 | 0] = from[1];
  for (let index = 2; index < count; index++) to[at + index | 0] = from[index];
}

/** `set` is much faster than a loop, but it can copy only a whole array. */
function copyGroupIn(to: Int32Array, from: Int32Array, at: number, count: number): void {
  const isWorthIt = from.length <= 16 * count && from.length <= F.AREA_BYTES / 4;
  if (at === 0 && isWorthIt) to.set(from);
  else copyIn(to, from, at, count);
}
