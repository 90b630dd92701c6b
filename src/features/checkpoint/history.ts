/** Who changed the guarded tables. It lives in RAM, and contains no row's value. @module */
import type { Call, Caller } from "../../manager/command.ts";
import type { ChangedRow, Changes, Manager, ManagerContext } from "../../manager/manager.ts";
import type { Author } from "../../ovsdb/change_set.ts";
import { ERASE_REQUEST, newRequest, REQUEST_TABLE } from "../../psm/erase_requests.ts";
import { guardedTablesOf, isGuardedRow, watchedTablesOf } from "./guarded_tables.ts";
import type { HistoryClient, HistoryEntry } from "./reports.ts";

const MAX_ENTRIES = 256;
/** The length of all entries as JSON. Past it the oldest go, however few remain. */
const MAX_TOTAL_LENGTH = 256 * 1024;
const MAX_TEXT_LENGTH = 256;
/** For each table of one entry, so that a bulk load does not push all other entries out. */
const MAX_UUIDS = 256;
/** `ovs-vsctl` and its kin make their whole command line the comment, with any password in it. */
const VALUES_OF_CTL_TOOLS = /^(\S*ctl\b[^=]*=).*/s;
/** A command such as `ovs-vsctl set-ssl` has no "=" before the text of a certificate. */
const PEM_TEXT = /-----BEGIN .*/s;

export class History implements Manager {
  /** Oldest first, as JSON text, which is small and keeps no larger string alive. */
  readonly #entries: string[] = [];
  #totalLength = 0;
  #isStarted = false;
  /** The author of the last erase request, if that came by a remote. The erase is shown as theirs. */
  #eraser: Author | undefined;

  constructor(
    private readonly context: ManagerContext,
    private readonly currentCall: () => Call | undefined = () => undefined,
  ) {}

  get tables(): readonly string[] {
    return watchedTablesOf(this.context.db.schema);
  }

  start(): void {
    this.#isStarted = true;
  }

  /** Oldest first. */
  entries(): HistoryEntry[] {
    return this.#entries.map((text) => JSON.parse(text));
  }

  changed(changes: Changes): void {
    if (!this.#isStarted || changes.cause === "load") return;
    const { author, rows } = changes;
    if (changes.cause === "commit" && rows.some(isEraseRequest)) {
      this.#eraser = author.isDialled === undefined ? undefined : author;
    }
    const isErase = author.kind !== "client" && author.name === ERASE_REQUEST;
    const eraser = isErase ? this.#eraser : undefined;
    const comment = eraser === undefined ? changes.comment : ERASE_REQUEST;
    const tables = this.#guardedColumnsIn(changes);
    if (Object.keys(tables).length === 0) return;
    const call = this.currentCall();
    const entry: HistoryEntry = {
      time: new Date().toISOString(),
      client: clientOf(eraser ?? author, call?.caller),
      call: call && { command: call.command, who: shortened(call.who) },
      comment: shortened(comment?.replace(VALUES_OF_CTL_TOOLS, "$1...").replace(PEM_TEXT, "...")),
      tables,
    };
    const text = JSON.stringify(entry);
    this.#entries.push(text);
    this.#totalLength += text.length;
    while (this.#entries.length > MAX_ENTRIES || this.#totalLength > MAX_TOTAL_LENGTH) {
      this.#totalLength -= this.#entries.shift()!.length;
    }
  }

  #guardedColumnsIn({ rows }: Changes): HistoryEntry["tables"] {
    const guarded = guardedTablesOf(this.context.db.schema);
    const tables: HistoryEntry["tables"] = Object.create(null);
    for (const row of rows) {
      const { table, uuid, columns, kind } = row;
      const wasOrIsTrue = (name: string) =>
        row.before?.[name] === true || row.after?.[name] === true;
      if (!isGuardedRow(table, wasOrIsTrue)) continue;
      const names = guarded.columns.get(table)?.map(({ name }) => name)
        .filter((name) => columns.includes(name));
      if (names === undefined) continue;
      if (kind === "update" && names.length === 0) continue;
      tables[table] ??= { insert: 0, update: 0, delete: 0, columns: [], uuids: [] };
      const summary = tables[table];
      summary[kind]++;
      if (summary.uuids.length < MAX_UUIDS) summary.uuids.push(uuid);
      summary.columns.push(...names.filter((name) => !summary.columns.includes(name)));
    }
    return tables;
  }
}

function isEraseRequest({ table, before, after }: ChangedRow): boolean {
  return table === REQUEST_TABLE && newRequest(before, after) !== undefined;
}

function clientOf({ kind, name, process, commonName }: Author, caller?: Caller): HistoryClient {
  // A rollback counts as the agent's doing, unless there is a person to name.
  const hasUser = caller !== undefined && "user" in caller && caller.user !== undefined;
  if (caller !== undefined && (kind === "manager" || hasUser)) return shortenedCaller(caller);
  if (kind !== "client") return { agent: name };
  const local = process?.();
  if (local !== undefined) return shortenedCaller(local);
  return { remote: shortened(name)!, cn: shortened(commonName) };
}

function shortenedCaller(caller: Caller): Caller {
  return "pid" in caller
    ? { ...caller, command: shortened(caller.command) }
    : { ...caller, user: shortened(caller.user) };
}

function shortened(text: string | undefined): string | undefined {
  if (text === undefined || text.length <= MAX_TEXT_LENGTH) return text;
  return `${text.slice(0, MAX_TEXT_LENGTH).toWellFormed()}...`;
}
