/** Keeps one `Openflow_State` row for each rule. Other bridges' rows are left alone. @module */
import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../base/logger.ts";
import type { RowChange } from "../../ovsdb/change_set.ts";
import type { Database } from "../../ovsdb/database.ts";
import { assign, parseAssignments } from "../../ovsdb/row.ts";
import type { Table } from "../../ovsdb/table.ts";
import type { Transaction } from "../../ovsdb/transaction.ts";
import type { JsonObject } from "../../json/json.ts";
import type { Bridge } from "../bridge.ts";
import { CONFIG_TABLE, textOf } from "./rule_rows.ts";
import type { Rule, RuleSet } from "../rule_set.ts";

const STATE_TABLE = "Openflow_State";
const RULE_COLUMN = "openflow_config";

export class StateRows {
  /** The uuid of each rule's state row, by the uuid of the rule's row. */
  readonly #states = new Map<string, string>();
  readonly #dueRules = new Set<string>();
  #strays: string[] = [];
  #isWriting = false;
  /** After a failure, another try waits for a rule to change or for the database to shrink. */
  #failedAtBytes: number | undefined;
  #hasNews = false;

  constructor(
    private readonly database: Database,
    private readonly ruleSet: RuleSet,
    private readonly logger: Logger,
  ) {}

  /** Adopts the rows that an earlier run left, and marks those that report on no rule. */
  load(bridges: readonly Bridge[]): void {
    const table = this.database.table(STATE_TABLE);
    this.#states.clear();
    this.#strays = [];
    for (const [uuid, row] of table?.rows ?? []) {
      if (!bridges.some(({ name }) => name === textOf(table!, row, "bridge"))) continue;
      const rule = textOf(table!, row, RULE_COLUMN);
      if (this.ruleSet.rules.has(rule) && !this.#states.has(rule)) this.#states.set(rule, uuid);
      else this.#strays.push(uuid);
    }
    for (const uuid of this.ruleSet.rules.keys()) this.#dueRules.add(uuid);
  }

  /** Notes a rule that came or went, or a state row that a client changed. */
  apply({ table, uuid, before }: RowChange): void {
    if (table.name === CONFIG_TABLE) this.markDue(uuid);
    else if (table.name === STATE_TABLE && before !== undefined && !this.#isWriting) {
      this.markDue(textOf(table, before, RULE_COLUMN));
    }
  }

  markDue(rule: string): void {
    if (!this.ruleSet.rules.has(rule) && !this.#states.has(rule)) return;
    this.#dueRules.add(rule);
    this.#hasNews = true;
  }

  get isDue(): boolean {
    const mayHaveRoom = this.#hasNews || this.database.bytes < (this.#failedAtBytes ?? Infinity);
    return !this.#isWriting && mayHaveRoom && this.#dueRules.size + this.#strays.length > 0;
  }

  /** What cannot be written, as when the database is full, stays due. */
  write(): void {
    const table = this.database.table(STATE_TABLE), due = [...this.#dueRules];
    this.#isWriting = true;
    this.#hasNews = false;
    try {
      // Apart, so that no row stays wrong only because there is no room for new ones.
      const fresh = due.filter((rule) => !this.#states.has(rule));
      this.#writeSome(table, due.filter((rule) => this.#states.has(rule)));
      this.#writeSome(table, fresh);
      this.#failedAtBytes = undefined;
    } catch (error) {
      if (this.#failedAtBytes === undefined) {
        this.logger.warn(`${STATE_TABLE} is out of date: ${messageOf(error)}`);
      }
      this.#failedAtBytes = this.database.bytes;
    } finally {
      this.#isWriting = false;
    }
  }

  #writeSome(table: Table | undefined, rules: readonly string[]): void {
    const states = table && this.database.write((transaction) => {
      for (const uuid of this.#strays) deleteRow(transaction, table, uuid);
      return rules.map((rule) => this.#writeOne(transaction, table, rule));
    });
    this.#strays = [];
    rules.forEach((rule, index) => {
      this.#dueRules.delete(rule);
      if (states?.[index] === undefined) this.#states.delete(rule);
      else this.#states.set(rule, states[index]);
    });
  }

  #writeOne(transaction: Transaction, table: Table, ruleUuid: string): string | undefined {
    const rule = this.ruleSet.rules.get(ruleUuid), stateUuid = this.#states.get(ruleUuid) ?? "";
    if (rule === undefined) return void deleteRow(transaction, table, stateUuid);
    const assignments = parseAssignments(table.schema, stateOf(rule, table));
    const row = table.rows.get(stateUuid), values = row?.values ?? table.schema.defaults;
    return row === undefined
      ? transaction.insert(table, assign(values, assignments)).uuid
      : transaction.update(table, row, assign(values, assignments)).uuid;
  }
}

function deleteRow(transaction: Transaction, table: Table, uuid: string): void {
  const row = table.rows.get(uuid);
  if (row !== undefined) transaction.delete(table, row);
}

function stateOf({ uuid, row, error }: Rule, { schema: { columnsByName } }: Table): JsonObject {
  const longest = Number(columnsByName.get("token")?.type.key.max ?? Infinity);
  const state = {
    bridge: row.bridge.name,
    token: [...row.token].slice(0, longest).join(""),
    success: error === undefined,
    [RULE_COLUMN]: ["uuid", uuid],
  };
  return Object.fromEntries(Object.entries(state).filter(([name]) => columnsByName.has(name)));
}
