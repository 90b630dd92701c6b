/** Keeps the one row of `Router_State` true. It writes only when the contents differ. @module */
import { thisBoot } from "../../base/boot.ts";
import { type Clock, leanClock, Timer } from "../../base/clock.ts";
import { VERSION } from "../../base/version.ts";
import type { ManagerHost } from "../../manager/host.ts";
import type { Manager, ManagerContext, Problem } from "../../manager/manager.ts";
import type { PlainValues } from "../../ovsdb/plain_row.ts";
import type { Server } from "../../server/server.ts";
import { readIdentity } from "./identity.ts";

export interface RouterStateSources {
  readonly host: Pick<ManagerHost, "onNews" | "routerState">;
  readonly server: Pick<Server, "whenThereIsClient">;
  problems(): Problem[];
}

const TABLE = "Router_State";
/**
 * Some changes come with no event, such as flash that another program fills. Only a client can read
 * the row, so without one the poll waits for the next to connect.
 */
const POLL_MS = 5000;
/** Finding the problems takes time with many rules, so news in a burst is gathered for this long. */
const GATHER_MS = 100;
/** A controller gets each change of the row whole, so the row must stay small. */
const MAX_PROBLEMS = 32;
const MAX_PROBLEM_LENGTH = 500;

export class RouterState implements Manager {
  readonly tables = [TABLE];
  readonly #pollTimer: Timer;
  readonly #gatherTimer: Timer;
  #identity: PlainValues | undefined;
  #hasGatheredNews = false;

  constructor(
    private readonly context: ManagerContext,
    private readonly sources: RouterStateSources,
    clock: Clock = leanClock,
  ) {
    this.#pollTimer = new Timer(clock);
    this.#gatherTimer = new Timer(clock);
  }

  start(): void {
    this.sources.host.onNews((isUrgent) => {
      if (!this.#hasTable) return;
      if (isUrgent || !this.#gatherTimer.isRunning) this.context.wake();
      else this.#hasGatheredNews = true;
    });
  }

  /** Also runs after a client has edited the row, and so undoes that before the client's reply. */
  reconcile(): void {
    if (!this.#hasTable) return;
    const { db, wake } = this.context;
    this.#hasGatheredNews = false;
    if (!this.#pollTimer.isRunning) {
      this.#pollTimer.start(POLL_MS, () => this.sources.server.whenThereIsClient(wake));
    }
    if (!this.#gatherTimer.isRunning) {
      this.#gatherTimer.start(GATHER_MS, () => this.#hasGatheredNews && wake());
    }
    db.syncRow(TABLE, this.#row());
  }

  stop(): void {
    this.#pollTimer.cancel();
    this.#gatherTimer.cancel();
  }

  get #hasTable(): boolean {
    return this.context.db.schema.tables.has(TABLE);
  }

  #row(): PlainValues {
    const problems = this.sources.problems();
    this.#identity ??= readIdentity();
    return {
      ...this.#identity,
      hostname: Deno.hostname(),
      boot_time: thisBoot.time(),
      agent_version: VERSION,
      schema_version: this.context.db.schema.version,
      healthy: problems.length === 0,
      problems: problemTexts(problems),
      ...this.sources.host.routerState(),
    };
  }
}

/** Returns texts that are fit for a set of strings: distinct, well formed, and not too many. */
function problemTexts(problems: readonly Problem[]): string[] {
  const fit = ({ text }: Problem) =>
    text.slice(0, MAX_PROBLEM_LENGTH).toWellFormed().replaceAll("\0", "\\u0000");
  const texts = [...new Set(problems.map(fit))];
  if (texts.length <= MAX_PROBLEMS) return texts;
  const shown = texts.slice(0, MAX_PROBLEMS - 1);
  return [...shown, `${texts.length - shown.length} more problems; see the command "status"`];
}
