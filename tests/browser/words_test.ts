import assert from "node:assert/strict";
import { describeAccess } from "../../luci/access/state.tsx";

Deno.test("a pause that the kernel does not enforce is not shown as one", () => {
  const paused = { access: "none", reason: "paused", not_in_force: "detached" };
  assert.deepEqual(describeAccess(paused), ["warning", "Limit not in force"]);
  assert.deepEqual(describeAccess({ ...paused, access: "full" }), ["good", "Internet on"]);
});
