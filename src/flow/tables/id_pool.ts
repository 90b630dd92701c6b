/** Small numbers from 1 up, of which a returned one rests before it is handed out again. @module */

export class IdPool {
  /** Above 0, ids are reused only when there are no others. */
  holds = 0;
  #next = 1;
  #returned: number[] = [];
  /** Oldest last. */
  #rested: number[] = [];

  /** `rest` is how many ids are returned before the first of them is reused. */
  constructor(private readonly end: number, private readonly rest = 0) {}

  take(): number {
    const free = this.#returned.length + this.#rested.length;
    if ((free <= this.rest || this.holds > 0) && this.#next < this.end) return this.#next++;
    if (this.#rested.length === 0) this.#rested = this.#returned.splice(0).reverse();
    return this.#rested.pop()!;
  }

  give(id: number): void {
    this.#returned.push(id);
  }
}
