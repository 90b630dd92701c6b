import assert from "node:assert/strict";
import { restoreOrder } from "../../src/flow/database/restore_order.ts";

function row(table, label, values) {
  return { table: `Openflow_${table}`, label, get: (column) => values[column] };
}

Deno.test("a restore takes rules by priority, each after its tags, and unused tags last", () => {
  const rows = [
    row("Tag_Group", "unused group", { name: "other", tags: "kids" }),
    row("Tag", "unused tag", { name: "family" }),
    row("Config", "low", { priority: 1, rule: "dl_src=${kids},dl_dst=${@tv}" }),
    row("Config", "plain", { priority: 5, rule: [] }),
    row("Config", "high", { priority: 200, rule: "dl_src=$[#family]" }),
    row("Tag", "tv", { name: "tv" }),
    row("Local_Tag", "kids", { name: "kids" }),
    row("Tag_Group", "family", { name: "family", tags: ["*kids", "absent"] }),
  ];
  assert.deepEqual(
    restoreOrder(rows).map(({ label }) => label),
    ["family", "kids", "high", "plain", "tv", "low", "unused tag", "unused group"],
  );
});
