// Pastes the README's tour whole into a shell, and compares what it prints.
import assert from "node:assert/strict";
import { ROOT } from "../../support/needs.ts";
import { run } from "../../support/processes.ts";

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;

/** In the manual, a uuid stands for any uuid, and `...` for anything. So does a gap between parts. */
function patternOf(parts) {
  const pieces = parts.flatMap((part) => tidy(part).split("...")).map((it) => RegExp.escape(it));
  return new RegExp(`^${pieces.join("[^]*")}$`);
}

function tidy(output) {
  return output.replace(UUID, "UUID").replace(/ +$/gm, "").trimEnd();
}

/** Asserts that a script has succeeded, and has printed what the manual promises. */
export function assertPrinted(promised, { code, stdout, stderr }) {
  assert.match(tidy(stdout), patternOf(promised), `it printed:\n${stdout}${stderr}`);
  assert.equal(code, 0, stdout + stderr);
}

/** `enter` starts the command line of a shell that has `ovsagent` on its PATH. */
export async function runTour(enter, options) {
  const readme = Deno.readTextFileSync(`${ROOT}/README.md`);
  const [, tour] = /^## Tour\n[^]*?^```sh\n([^]*?)^```/m.exec(readme);
  assert.match(tour, /flow trace/, "the tour has lost its end");
  const result = await run([...enter, "sh"], { ...options, input: tour });
  assertPrinted([tour.match(/(?<=^# => ).*/gm).join("\n")], result);
  assert.doesNotMatch(result.stderr, /^(ovsagent|ovsh|error)/m);
}
