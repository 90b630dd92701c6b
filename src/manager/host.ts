/** Drives the managers of one database. A manager that throws is a problem, and the rest go on. @module */
import type { Clock } from "../base/clock.ts";
import type { ControlCommand } from "../base/control_command.ts";
import { invariant, messageOf, UserError } from "../base/errors.ts";
import { INTERNAL_ERROR, type Logger } from "../base/logger.ts";
import { Backoff } from "../base/retry.ts";
import type { Json } from "../base/json/json.ts";
import { AGENT, type Author, type ChangeSet } from "../ovsdb/change_set.ts";
import type { Database } from "../ovsdb/database.ts";
import type { PlainValues } from "../ovsdb/plain_row.ts";
import type { ChangedRow, Changes, Manager, ManagerContext, Problem } from "./manager.ts";
import { PlainChange, PlainDatabase } from "./plain_database.ts";
import { checkRowShares } from "./row_share.ts";

/** Returns undefined for a manager that the configuration does not ask for. */
export type CreateManager = (
  context: ManagerContext,
) => Manager | undefined | Promise<Manager | undefined>;

/** `isUrgent` means that somebody is about to look, so the listener should not put its work off. */
type NewsListener = (isUrgent: boolean) => void;

type Question = "hasTakenEffect" | "problems" | "status" | "routerState";

const HUGE_COMMIT_ROWS = 4096;
const RETRY_BACKOFF = { firstMs: 100, maxMs: 30_000 };

interface Hosted {
  readonly author: Author;
  readonly manager: Manager;
  readonly backoff: Backoff;
  isStarted: boolean;
  isDue: boolean;
  isReconciling: boolean;
  /** `changed` threw, so its idea of the rows cannot be trusted until it has loaded them again. */
  needsLoad: boolean;
  /** Why its last attempt to load the rows or to reconcile failed. */
  failure: string | undefined;
  /** Why `start` failed. The manager then never reconciles. */
  startFailure?: string;
  /** The questions that threw when they were last asked. */
  readonly brokenQuestions: Set<Question>;
  /** What `check` was shown of a commit. `changed` gets the same, with the rows already made. */
  readonly checked: WeakMap<ChangeSet, Changes>;
}

export class ManagerHost {
  readonly #hosted: Hosted[] = [];
  readonly #detach: (() => void)[];
  readonly #newsListeners: NewsListener[] = [];
  #holds = 0;
  /** The tables that any manager watches. Undefined when that may have changed. */
  #watched: Set<string> | undefined;

  constructor(
    private readonly database: Database,
    private readonly clock: Clock,
    private readonly logger: Logger,
    /** Names that no manager may have, since `status` uses them for something else. */
    private readonly reservedNames: readonly string[] = [],
  ) {
    this.#detach = [
      database.addCheck((changeSet, freeBytes) => this.#check(changeSet, freeBytes)),
      database.addBatchVeto((changeSet) => this.#hosted.some((it) => vetoesBatch(it, changeSet))),
      database.observe({
        committed: (changeSet) => this.#committed(changeSet),
        converted: () => this.#converted(),
      }),
    ];
  }

  get commands(): ControlCommand[] {
    return this.#hosted.flatMap(({ manager }) => manager.commands ?? []);
  }

  /** Returns the manager of that name. Throws a UserError unless it has started. */
  running(name: string): Manager {
    const hosted = this.#hosted.find(({ author }) => author.name === name);
    if (hosted?.isStarted) return hosted.manager;
    throw new UserError(`${name} has not started: ${hosted?.startFailure ?? "try again"}`);
  }

  /** Returns the manager of that name, whether or not it has started. */
  find(name: string): Manager | undefined {
    return this.#hosted.find(({ author }) => author.name === name)?.manager;
  }

  /** From now on the manager checks commits and is told of them. It reconciles only after `start`. */
  async add(name: string, create: CreateManager): Promise<void> {
    const taken = [...this.reservedNames, ...this.#hosted.map(({ author }) => author.name)];
    invariant(!taken.includes(name), `the manager's name "${name}" is not taken`);
    const author: Author = { kind: "manager", name };
    const manager = await create({
      db: new PlainDatabase(this.database, author),
      clock: this.clock,
      logger: this.logger,
      wake: () => this.#wake(this.#hosted.find((hosted) => hosted.author === author)),
    });
    if (manager === undefined) return;
    const hosted: Hosted = {
      author,
      manager,
      backoff: new Backoff(this.clock, RETRY_BACKOFF),
      isStarted: false,
      isDue: true,
      isReconciling: false,
      needsLoad: false,
      failure: undefined,
      brokenQuestions: new Set(),
      checked: new WeakMap(),
    };
    this.#hosted.push(hosted);
    this.#watched = undefined;
    this.#tell(hosted, this.#allRows(manager));
  }

  /** Starts the managers one after another, in the order in which they were added. */
  async start(): Promise<void> {
    for (const hosted of this.#hosted) {
      try {
        await hosted.manager.start?.();
        hosted.isStarted = true;
      } catch (error) {
        hosted.startFailure = this.#describe(hosted, error);
        this.logger.error(`${hosted.author.name} cannot start: ${hosted.startFailure}`);
      }
      this.#wake(hosted);
    }
    this.announceNews(true);
  }

  async stop(): Promise<void> {
    for (const detach of this.#detach) detach();
    for (const hosted of this.#hosted.splice(0).reverse()) {
      hosted.isStarted = false;
      hosted.backoff.cancel();
      try {
        await hosted.manager.stop?.();
      } catch (error) {
        this.logger.error(`${hosted.author.name} cannot stop: ${this.#describe(hosted, error)}`);
      }
    }
  }

  /** No manager reconciles, and so none writes, until `action` has made all of its commits. */
  hold<T>(action: () => T): T {
    this.#holds++;
    try {
      return action();
    } finally {
      this.#holds--;
      this.database.defer(this.#reconcileDue);
    }
  }

  forget(): void {
    for (const { manager } of this.#hosted) manager.forget?.();
  }

  /**
   * Whether the changes to `tables`, by default to any, have taken effect. Only the managers that
   * watch those are asked, so that trouble with the WAN does not hold up a change to a rule.
   */
  hasTakenEffect(tables?: ReadonlySet<string>): boolean {
    return this.#hosted.every((hosted) => {
      const { manager, isStarted, needsLoad } = hosted;
      if (manager.hasTakenEffect === undefined) return true;
      if (tables !== undefined && !manager.tables.some((name) => tables.has(name))) return true;
      return isStarted && !needsLoad && this.#ask(hosted, "hasTakenEffect");
    });
  }

  problems(): Problem[] {
    return this.#hosted.flatMap((hosted) => {
      const { author: { name }, failure, startFailure } = hosted;
      if (startFailure !== undefined) {
        return [{ kind: "start", text: `${name} cannot start: ${startFailure}` }];
      }
      const own = this.#ask(hosted, "problems") ?? [];
      return failure === undefined ? own : [...own, { kind: name, text: `${name}: ${failure}` }];
    });
  }

  /** By the managers' names. */
  status(): Record<string, Json> {
    const status: Record<string, Json> = {};
    for (const hosted of this.#hosted.filter(({ isStarted }) => isStarted)) {
      const own = this.#ask(hosted, "status");
      if (own !== undefined) status[hosted.author.name] = own;
    }
    return status;
  }

  /** The columns of `Router_State` that the managers fill. */
  routerState(): PlainValues {
    const parts = this.#hosted.filter(({ isStarted }) => isStarted)
      .map((hosted) => this.#ask(hosted, "routerState"));
    return Object.assign({}, ...parts);
  }

  /** `listener` runs whenever `problems` or `routerState` may have something new. */
  onNews(listener: NewsListener): void {
    this.#newsListeners.push(listener);
  }

  announceNews(isUrgent: boolean): void {
    for (const listener of this.#newsListeners) listener(isUrgent);
  }

  /**
   * A manager that cannot answer a question has a bug, which must not hide the others' answers.
   * Questions are repeated every few seconds, so the bug is logged once for as long as it lasts.
   */
  #ask<Q extends Question>({ author, manager, brokenQuestions }: Hosted, question: Q) {
    try {
      const answer = manager[question]?.() as ReturnType<Required<Manager>[Q]> | undefined;
      brokenQuestions.delete(question);
      return answer;
    } catch (error) {
      if (!brokenQuestions.has(question)) this.logger.bug(author.name, error);
      brokenQuestions.add(question);
      return undefined;
    }
  }

  #check(changeSet: ChangeSet, freeBytes: number): void {
    if (!this.#isWatched(changeSet)) return;
    for (const hosted of this.#hosted) {
      if (changeSet.author.isConfined) checkRowShares(changeSet, hosted.manager.rowLimits ?? {});
      if (hosted.manager.check === undefined) continue;
      const changes = changesFor(hosted, changeSet);
      if (changes === undefined) continue;
      hosted.manager.check(changes, freeBytes);
      hosted.checked.set(changeSet, changes);
    }
  }

  /** Most commits concern no manager, and should not pay for each. */
  #isWatched({ changes }: ChangeSet): boolean {
    this.#watched ??= new Set(this.#hosted.flatMap(({ manager }) => manager.tables));
    for (const { table } of changes) if (this.#watched.has(table.name)) return true;
    return false;
  }

  #committed(changeSet: ChangeSet): void {
    if (!this.#isWatched(changeSet)) return;
    for (const hosted of this.#hosted) {
      const changes = hosted.checked.get(changeSet) ?? changesFor(hosted, changeSet);
      if (changes === undefined) continue;
      hosted.checked.delete(changeSet);
      if (!hosted.needsLoad) this.#tell(hosted, changes);
      this.#wake(hosted);
    }
  }

  #converted(): void {
    for (const hosted of this.#hosted) {
      this.#tell(hosted, this.#allRows(hosted.manager));
      this.#wake(hosted);
    }
  }

  #allRows(manager: Manager): Changes {
    const rows: ChangedRow[] = [];
    for (const table of manager.tables.flatMap((name) => this.database.table(name) ?? [])) {
      for (const [uuid, after] of table.rows) {
        rows.push(new PlainChange({ table, uuid, before: undefined, after }));
      }
    }
    return { cause: "load", rows, author: AGENT, comment: undefined };
  }

  #tell(hosted: Hosted, changes: Changes): void {
    try {
      hosted.manager.changed?.(changes);
      hosted.needsLoad = false;
    } catch (error) {
      hosted.needsLoad = true;
      this.#failed(hosted, error);
    }
  }

  #wake(hosted: Hosted | undefined): void {
    if (hosted === undefined) return;
    hosted.isDue = true;
    this.#watched = undefined;
    this.database.defer(this.#reconcileDue);
  }

  readonly #reconcileDue = (): void => {
    if (this.#holds > 0) return;
    for (const hosted of this.#hosted) {
      if (hosted.isDue && hosted.isStarted && !hosted.isReconciling) this.#reconcile(hosted);
    }
  };

  async #reconcile(hosted: Hosted): Promise<void> {
    const { manager, backoff, failure } = hosted;
    hosted.isDue = false;
    if (hosted.needsLoad) this.#tell(hosted, this.#allRows(manager));
    if (hosted.needsLoad) return;
    hosted.isReconciling = true;
    try {
      const running = manager.reconcile?.();
      if (running !== undefined) await running;
      hosted.failure = undefined;
      backoff.cancel();
      backoff.reset();
    } catch (error) {
      this.#failed(hosted, error);
    }
    hosted.isReconciling = false;
    this.#watched = undefined;
    if (hosted.isDue) this.#wake(hosted);
    const hasReports = manager.problems !== undefined || manager.routerState !== undefined;
    if (hasReports || hosted.failure !== failure) this.announceNews(false);
  }

  #failed(hosted: Hosted, error: unknown): void {
    const failure = this.#describe(hosted, error);
    if (error instanceof UserError && failure !== hosted.failure) {
      this.logger.warn(`${hosted.author.name}: ${failure}`);
    }
    hosted.failure = failure;
    if (hosted.isStarted) hosted.backoff.wait(() => this.#wake(hosted));
  }

  /** Returns an error's text for `status`. An error that nobody expected is logged with its stack. */
  #describe({ author }: Hosted, error: unknown): string {
    if (error instanceof UserError) return messageOf(error);
    this.logger.bug(author.name, error);
    return INTERNAL_ERROR;
  }
}

/** A manager's check may rely on having been told of every earlier transaction. */
function vetoesBatch(hosted: Hosted, changeSet: ChangeSet): boolean {
  const changes = hosted.manager.check && changesFor(hosted, changeSet);
  return changes !== undefined && !hosted.manager.mayBatch?.(changes);
}

/** Undefined if the commit is the manager's own, or touches none of its tables. */
function changesFor({ manager, author }: Hosted, changeSet: ChangeSet): Changes | undefined {
  if (changeSet.author === author) return undefined;
  const { tables } = manager;
  let rows: ChangedRow[] | undefined;
  for (const change of changeSet.changes) {
    if (!tables.includes(change.table.name)) continue;
    rows ??= [];
    rows.push(new PlainChange(change, changeSet.changes.length <= HUGE_COMMIT_ROWS));
  }
  if (rows === undefined) return undefined;
  const cause = changeSet.author.kind === "restore" ? "restore" : "commit";
  const { comment, parts } = changeSet;
  return { cause, rows, author: changeSet.author, comment, isBatch: parts !== undefined };
}
