/** Follows the database's rule and tag tables into a RuleSet. @module */
import type { RowChange } from "../../ovsdb/change_set.ts";
import type { Database } from "../../ovsdb/database.ts";
import { atomsOf, EMPTY } from "../../ovsdb/datum.ts";
import type { Row } from "../../ovsdb/row.ts";
import type { Table } from "../../ovsdb/table.ts";
import type { Bridge } from "../bridge.ts";
import type { RuleRow, RuleSet } from "../rule_set.ts";
import type { TagKind } from "../rules/tags.ts";

export const CONFIG_TABLE = "Openflow_Config";

const TAG_COLUMNS = new Map<string, readonly [column: string, kind: TagKind][]>([
  ["Openflow_Tag", [["device_value", "@"], ["cloud_value", "#"]]],
  ["Openflow_Local_Tag", [["values", "*"]]],
  ["Openflow_Tag_Group", [["tags", "group"]]],
]);

export class RuleRows {
  readonly #bridges: ReadonlyMap<string, Bridge>;
  /** The tables as of the last `load`, which a conversion has since replaced. */
  #loaded: Table[] = [];

  constructor(private readonly ruleSet: RuleSet, bridges: readonly Bridge[]) {
    this.#bridges = new Map(bridges.map((bridge) => [bridge.name, bridge]));
  }

  /** Takes all rows: at the start, and after the schema has changed. */
  load(database: Database): void {
    for (const table of this.#loaded) {
      for (const [uuid, before] of table.rows) {
        const survives = table.name === CONFIG_TABLE &&
          database.table(CONFIG_TABLE)?.rows.has(uuid);
        if (!survives) this.apply({ table, uuid, before, after: undefined });
      }
    }
    this.#loaded = [CONFIG_TABLE, ...TAG_COLUMNS.keys()].flatMap((it) => database.table(it) ?? []);
    for (const table of this.#loaded) {
      for (const [uuid, after] of table.rows) this.apply({ table, uuid, before: undefined, after });
    }
  }

  /** False if the change is to a table that has no bearing on rules. */
  apply({ table, uuid, before, after }: RowChange): boolean {
    if (table.name === CONFIG_TABLE) {
      this.ruleSet.setRule(uuid, after && this.#ruleRow(table, after));
      return true;
    }
    const columns = TAG_COLUMNS.get(table.name);
    for (const [column, kind] of columns ?? []) {
      const isSame = (name: string) =>
        before && after && table.get(before, name) === table.get(after, name);
      if (isSame("name") && isSame(column)) continue;
      if (before) this.ruleSet.setTag(kind, textOf(table, before, "name"), uuid, []);
      if (after) {
        this.ruleSet.setTag(
          kind,
          textOf(table, after, "name"),
          uuid,
          textsOf(table, after, column),
        );
      }
    }
    return columns !== undefined;
  }

  #ruleRow(table: Table, row: Row): RuleRow | undefined {
    const text = (column: string) => textOf(table, row, column);
    const bridge = this.#bridges.get(text("bridge"));
    return bridge && {
      bridge,
      table: Number(text("table")),
      priority: Number(text("priority")),
      match: text("rule"),
      actions: text("action"),
      token: text("token"),
    };
  }
}

function textsOf(table: Table, row: Row, column: string): string[] {
  return atomsOf(table.get(row, column) ?? EMPTY).map(String);
}

/** Empty if the column is, or if this schema lacks it. */
export function textOf(table: Table, row: Row, column: string): string {
  return textsOf(table, row, column).join();
}
