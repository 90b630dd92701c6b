import assert from "node:assert/strict";
import { needs, OPENSYNC_SCHEMA, SHARED } from "../support/needs.ts";
import { testOnBothServers } from "./support.ts";

/** The original prints a uuid and exits 0 although maxRows refused the commit. */
const FAULTY_RUN = "ovsh i AWLAN_Node model:=second";

const STEADY = {
  "uuids": (text) =>
    text.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, "UUID").replace(
      /\w{4}~\w{4}/g,
      "SHORT",
    ),
  "line order": (text) => text.split("\n").sort().join("\n"),
  "member order": (text) => [JSON.parse(text), text.replaceAll(",\n", "\n").split("\n").sort()],
};

testOnBothServers("ovsh repeats the recorded runs of OpenSync's", async ({ ovsh }) => {
  const { runs } = JSON.parse(Deno.readTextFileSync(`${SHARED}/opensync/ovsh-runs.json`));
  assert(runs.length > 0);
  for (const run of runs) {
    const line = run.argv.join(" ");
    const expected = line === FAULTY_RUN ? { stdout: "", exit: 1, stderr_empty: false } : run;
    const steady = (text) => (run.varies ?? []).reduce((text, what) => STEADY[what](text), text);
    const { code, stdout, stderr } = await ovsh(...run.argv.slice(1));
    assert.deepEqual(
      [line, code, steady(stdout), stderr === ""],
      [line, expected.exit, steady(expected.stdout), expected.stderr_empty],
    );
  }
}, { schemaPath: OPENSYNC_SCHEMA, requirements: [needs.shared()] });
