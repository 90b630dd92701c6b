/** Runs an applier in rounds, one for each burst of changes, and marks each row's outcome. @module */
import { thisBoot } from "../../base/boot.ts";
import { sleep, Timer } from "../../base/clock.ts";
import { UserError } from "../../base/errors.ts";
import { isExpected } from "../../base/linux.ts";
import { INTERNAL_ERROR } from "../../base/logger.ts";
import { Backoff } from "../../base/retry.ts";
import type { RunFile } from "../../base/run_file.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import type { Changes, ManagerContext, Problem } from "../manager.ts";
import {
  type Applied,
  appliedFile,
  type Applier,
  type ApplierContext,
  type ApplierDefinition,
  LATECOMERS_TABLE,
  PAUSE_MS,
} from "./applier.ts";
import { Latecomers } from "./latecomers.ts";
import { Outcomes } from "./outcomes.ts";
import { type AppliedRow, type Holders, Round } from "./round.ts";

/** A round starts once the rows have not changed for this long, or the burst has lasted too long. */
const QUIET_MS = 250;
/** This is within the 30 s that the guard allows for a change to take effect. */
const MAX_BURST_MS = 25_000;
const RETRY_BACKOFF = { firstMs: 1000, maxMs: 60_000 };
/** A program that restarts is away for a moment, which is no news for rows that nobody changed. */
const RESTART_MS = 5000;
/** At boot the agent starts before the programs that it tells. Their absence is normal this long. */
const BOOT_MS = 120_000;
/** How long the first round may hold up the agent's start, and so the boot. */
const START_MS = 3000;

export class ApplierDriver {
  readonly #applier: Applier;
  readonly #outcomes: Outcomes;
  readonly #latecomers: Latecomers;
  readonly #file: RunFile<Applied>;
  readonly #timer: Timer;
  readonly #retry: Backoff;
  #holders: Holders;
  /** By claim, the row that had it before another took it over, unless it has been refused since. */
  readonly #predecessors = new Map<string, string>();
  /** When the first change that no round has seen was made. */
  #burstStartMs: number | undefined;
  #running: { readonly hasEdits: boolean } | undefined;
  #isDue = false;
  /** Why the last round could not tell the program. */
  #failure: string | undefined;
  /** The last change of the rows has reached the program. */
  #isTold = false;
  #obstacles: readonly string[] = [];
  /** Until then, obstacles are not shown. Undefined while there are none. */
  #patientUntilMs: number | undefined;
  #isBooting = false;
  #isStopped = false;
  #stopWatching: (() => void) | undefined;

  constructor(
    private readonly definition: ApplierDefinition,
    create: new (context: ApplierContext) => Applier,
    private readonly context: ManagerContext & Omit<ApplierContext, "pause">,
  ) {
    const { clock, db, runDir } = context;
    this.#applier = new create({ ...context, pause: () => this.#pause() });
    this.#outcomes = new Outcomes(db, definition.table);
    this.#file = appliedFile(runDir, definition.name);
    this.#latecomers = new Latecomers(db, definition.table, !this.#file.exists);
    this.#holders = this.#file.read()?.holders ?? [];
    this.#timer = new Timer(clock);
    this.#retry = new Backoff(clock, RETRY_BACKOFF);
    this.#noteEdit();
  }

  /** Runs the first round at once, so that at boot the programs find the rows when they start. */
  async start(): Promise<void> {
    this.#timer.cancel();
    this.#burstStartMs = undefined;
    this.#isBooting = !this.#file.exists;
    const limit = new Timer(this.context.clock);
    await Promise.race([this.#run(), new Promise<void>((end) => limit.start(START_MS, end))]);
    limit.cancel();
  }

  changed(all: Changes): void {
    const changes = { ...all, rows: all.rows.filter(({ table }) => table !== LATECOMERS_TABLE) };
    // An import can replace the record of the clashes, and leave the rows themselves as they are.
    if (changes.rows.length < all.rows.length) this.#lookAgain();
    if (changes.cause === "restore") this.#reinstate(new Set(changes.rows.map(({ uuid }) => uuid)));
    if (this.#outcomes.changed(changes)) this.#noteEdit();
  }

  reconcile(): void {
    this.#outcomes.write();
  }

  hasTakenEffect(): boolean {
    return this.#isTold && !this.#isBusy;
  }

  problems(): Problem[] {
    const { name: kind, table } = this.definition;
    const texts = this.#obstacles.map((it) => `the router cannot follow ${table}: ${it}`);
    const count = this.#outcomes.refusedCount;
    const rows = count === 1 ? `a row of ${table} is` : `${count} rows of ${table} are`;
    if (count > 0) texts.push(`${rows} refused; see "ovsagent settings"`);
    return texts.map((text) => ({ kind, text }));
  }

  /** Leaves the rows in force, because they must survive a restart or an upgrade of the agent. */
  stop(): void {
    this.#isStopped = true;
    this.#timer.cancel();
    this.#retry.cancel();
    this.#stopWatching?.();
  }

  /**
   * Returns the fault for which `row` would be refused, if it were added or put in the place of the
   * row with its uuid. Changes nothing.
   */
  async findFault(row: AppliedRow): Promise<string | undefined> {
    const others = this.#rows().filter(({ _uuid }) => _uuid !== row._uuid);
    const round = new Round([...others, row], this.#holders);
    await this.#applier.plan(round).catch((error) => this.#describe(error));
    return round.refused.get(row._uuid);
  }

  /**
   * Waits until the changes so far have been tried and marked, for at most `limitMs`. Returns why
   * the program has not acted on them, if it has not.
   */
  async outcome(limitMs: number): Promise<string | undefined> {
    const deadlineMs = this.context.clock.now() + limitMs;
    while (this.#isBusy) {
      if (this.context.clock.now() >= deadlineMs) return "the router is still working on it";
      await this.#pause();
    }
    return this.#failure;
  }

  get #isBusy(): boolean {
    return this.#burstStartMs !== undefined || this.#running?.hasEdits === true;
  }

  #rows(): AppliedRow[] {
    return this.#latecomers.putLast(this.context.db.rows(this.definition.table));
  }

  /** A row that a rollback puts back is no newcomer: it takes back what a refused row inherited. */
  #reinstate(restored: ReadonlySet<string>): void {
    this.#holders = this.#holders.map(([claim, uuid]) => {
      const predecessor = this.#predecessors.get(claim);
      return [claim, predecessor !== undefined && restored.has(predecessor) ? predecessor : uuid];
    });
  }

  #noteHolders(round: Round): void {
    const holders = round.rows.length === 0 ? [] : round.holders;
    const now = new Map(holders);
    for (const [claim, uuid] of this.#holders) {
      if (!now.has(claim)) this.#predecessors.delete(claim);
      else if (now.get(claim) !== uuid) this.#predecessors.set(claim, uuid);
    }
    for (const [claim, uuid] of this.#predecessors) {
      if (round.refused.has(uuid)) this.#predecessors.delete(claim);
    }
    this.#holders = holders;
  }

  #noteEdit(): void {
    if (this.#isStopped) return;
    const nowMs = this.context.clock.now();
    this.#burstStartMs ??= nowMs;
    const delayMs = Math.min(QUIET_MS, this.#burstStartMs + MAX_BURST_MS - nowMs);
    this.#timer.start(delayMs, () => this.#run());
  }

  readonly #lookAgain = (): void => {
    if (!this.#isStopped && !this.#timer.isRunning) this.#timer.start(QUIET_MS, () => this.#run());
  };

  async #run(): Promise<void> {
    if (this.#isStopped) return;
    this.#isDue = this.#running !== undefined;
    if (this.#isDue) return;
    const hasEdits = this.#burstStartMs !== undefined;
    this.#burstStartMs = undefined;
    this.#running = { hasEdits };
    this.#timer.cancel();
    this.#outcomes.beginRound();
    const round = new Round(this.#rows(), this.#holders);
    this.#watch(round.rows.length > 0);
    const failure = await this.#apply(round).then(() => undefined, (it) => this.#describe(it));
    this.#running = undefined;
    if (this.#isStopped) return;
    this.#conclude(round, failure, hasEdits);
    this.context.wake();
    if (this.#isDue) this.#lookAgain();
  }

  async #apply(round: Round): Promise<void> {
    if (round.rows.length === 0 && !this.#file.exists) return;
    const apply = await this.#applier.plan(round);
    const isEmpty = round.rows.length === 0;
    this.#noteHolders(round);
    if (this.#isStopped || (isEmpty && !this.#file.exists)) return;
    // The file comes first, so that an agent that is killed now still knows to clean up.
    this.#file.write({ ubusSocket: this.context.bus.path, holders: this.#holders });
    // After an import during the round, this would undo what the import has brought.
    if (this.#burstStartMs === undefined) this.#saveLatecomers(round);
    await apply();
    if (isEmpty && this.#applier.unhook === undefined) this.#file.remove();
  }

  #conclude(round: Round, failure: string | undefined, hasEdits: boolean): void {
    this.#failure = failure;
    // Rows that were all refused leave nothing to tell, unless earlier ones are still in force.
    const isMoot = round.rows.length === 0 && !this.#file.exists;
    this.#isTold = failure === undefined || isMoot || (this.#isTold && !hasEdits);
    if (failure !== undefined) round.block(() => failure);
    const obstacles = failure === undefined ? [...new Set(round.blocked.values())] : [failure];
    const isPatient = this.#isPatient(obstacles.length > 0, hasEdits);
    this.#outcomes.endRound(round, isPatient);
    if (obstacles.length > 0) this.#retry.wait(this.#lookAgain);
    else {
      this.#retry.cancel();
      this.#retry.reset();
    }
    if (isPatient) return;
    for (const obstacle of obstacles.filter((it) => !this.#obstacles.includes(it))) {
      this.context.logger.warn(`${this.definition.name}: ${obstacle}`);
    }
    this.#obstacles = obstacles;
  }

  /** Whoever has just changed a row is told of an obstacle at once. */
  #isPatient(hasObstacles: boolean, hasEdits: boolean): boolean {
    const nowMs = this.context.clock.now();
    const bootLeftMs = this.#isBooting ? BOOT_MS - thisBoot.uptimeMs() : 0;
    this.#isBooting = false;
    this.#patientUntilMs ??= nowMs + Math.max(RESTART_MS, bootLeftMs);
    if (hasEdits) this.#patientUntilMs = nowMs;
    const isPatient = hasObstacles && nowMs < this.#patientUntilMs;
    if (!hasObstacles) this.#patientUntilMs = undefined;
    return isPatient;
  }

  #watch(isNeeded: boolean): void {
    if (isNeeded) this.#stopWatching ??= this.#applier.watch(this.#lookAgain);
    else {
      this.#stopWatching?.();
      this.#stopWatching = undefined;
    }
  }

  async #pause(): Promise<void> {
    await sleep(this.context.clock, PAUSE_MS);
    if (this.#isStopped) throw new UserError("the agent is stopping");
  }

  #saveLatecomers(round: Round): void {
    try {
      this.#latecomers.save(round);
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
      this.context.logger.warn(`${this.definition.name}: ${error.details}`);
    }
  }

  #describe(error: unknown): string {
    if (isExpected(error)) return error.message;
    this.context.logger.bug(this.definition.name, error);
    return INTERNAL_ERROR;
  }
}
