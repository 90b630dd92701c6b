/** The page's view of the agent: the last answer to each question, kept fresh. @module */
import type { Host } from "../host.ts";
import { read } from "./reading.ts";
import { callAgent, hasLoggedInAgain, Outage, Refusal } from "./ubus.ts";

/** A list that takes more calls than this skips polls, so that its cost to the agent is bounded. */
const CALLS_PER_POLL = 4;

/** A value that tells its watchers when it is replaced. */
export class Watched<T> {
  readonly watchers = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of this.watchers) watcher();
  }
}

export interface Answer<Result = unknown> {
  /** It outlasts an outage and a refusal, so that the forms that it fills stay in place. */
  readonly result?: Result;
  readonly refusal?: Refusal;
  /** When `result` arrived, by `performance.now()`. */
  readonly arrivedMs?: number;
}

export class Query extends Watched<Answer> {
  /** Whether its last reading took too many calls to repeat at each poll, or to wait for. */
  isLong = false;
  pollsToSkip = 0;
  /** These count its readings, so that a slow old one cannot replace a newer one. */
  started = 0;
  shown = 0;

  constructor(readonly name: string, readonly args: object, readonly isPolled: boolean) {
    super({});
  }
}

/** These return the device that they have changed. Others, such as `forward`, have only its `mac`. */
const RETURNS_DEVICE = ["set", "pause", "resume"];

/** Saves reading a long list again. */
function replaceDevice(query: Query, report: { mac?: string } | undefined): boolean {
  const devices = query.value.result as readonly { mac: string; chart?: unknown }[];
  const index = devices.findIndex(({ mac }) => mac === report?.mac);
  if (index < 0) return false;
  // A reading that is under way may have passed this device before the change.
  query.shown = ++query.started;
  const device = { ...report, mac: devices[index].mac, chart: devices[index].chart };
  query.set({ ...query.value, result: devices.with(index, device) });
  return true;
}

export class Agent {
  readonly outage = new Watched<Outage["kind"] | undefined>(undefined);
  readonly #queries = new Map<string, Query>();

  constructor(readonly host: Host) {}

  /** Components that ask the same question share one query. */
  query(name: string, args: object, isPolled: boolean): Query {
    const key = JSON.stringify([name, args]);
    if (!this.#queries.has(key)) this.#queries.set(key, new Query(name, args, isPolled));
    return this.#queries.get(key)!;
  }

  /** Reads all that is on show. A hidden page reads nothing, and so lets its login lapse. */
  async poll(): Promise<void> {
    if (document.hidden) return;
    const isDue = (query: Query) =>
      this.outage.value !== undefined || query.isPolled && query.pollsToSkip-- <= 0;
    await Promise.all(this.#onShow().filter(isDue).map((query) => this.refresh(query)));
    // The new login may have other rights, so LuCI must build the page again. Drafts are kept.
    if (this.outage.value === "expired" && await hasLoggedInAgain()) location.reload();
  }

  async refresh(query: Query): Promise<void> {
    const turn = ++query.started;
    let answer: Answer;
    try {
      const { result, calls } = await this.#notingOutage(read(this.host, query.name, query.args));
      query.isLong = calls > CALLS_PER_POLL;
      query.pollsToSkip = Math.ceil(calls / CALLS_PER_POLL) - 1;
      answer = { result, arrivedMs: performance.now() };
    } catch (error) {
      if (error instanceof Outage) return;
      if (!(error instanceof Refusal)) throw error;
      answer = { ...query.value, refusal: error };
    }
    if (turn < query.shown) return;
    query.shown = turn;
    query.set(answer);
  }

  /** Runs a read command once. Rejects with an Outage or a Refusal, as does `change`. */
  async ask(name: string, args: object): Promise<unknown> {
    return (await this.#notingOutage(read(this.host, name, args))).result;
  }

  /** Runs a write command, and resolves once the page shows its effect. */
  async change(name: string, args: object): Promise<unknown> {
    const result = await this.#notingOutage(callAgent(this.host, name, args));
    await Promise.all(
      this.#onShow().map((query) => {
        const isLongList = query.isLong && query.name === "devices";
        if (isLongList && RETURNS_DEVICE.includes(name) && replaceDevice(query, result)) return;
        const refresh = this.refresh(query);
        // A query that is not polled is a slow one, such as the doctor's.
        return query.isPolled && !query.isLong && refresh;
      }),
    );
    return result ?? {};
  }

  #onShow(): Query[] {
    return [...this.#queries.values()].filter(({ watchers }) => watchers.size > 0);
  }

  async #notingOutage<T>(call: Promise<T>): Promise<T> {
    try {
      const result = await call;
      this.outage.set(undefined);
      return result;
    } catch (error) {
      this.outage.set(error instanceof Outage ? error.kind : undefined);
      throw error;
    }
  }
}
