import assert from "node:assert/strict";
import { dirname } from "node:path";

/** The findings of one name, each as "RESULT: TEXT". */
export function named(findings, name) {
  return findings.filter((it) => it.name === name).map(({ result, text }) => `${result}: ${text}`);
}

/** Asserts that a name has exactly one finding for each pattern, in order. */
export function assertFound(findings, name, ...patterns) {
  const lines = named(findings, name);
  assert.equal(lines.length, patterns.length, `${name}:\n${lines.join("\n")}`);
  lines.forEach((line, index) => assert.match(line, patterns[index]));
}

/** Parses the output of `doctor --json`, and checks what holds for every report. */
export function readReport({ code, stdout, stderr }) {
  assert.equal(stderr, "");
  const findings = JSON.parse(stdout);
  for (const finding of findings) {
    assert.deepEqual(Object.keys(finding), ["name", "result", "text"]);
    assert.equal(finding.text.includes(" Fix: "), ["warning", "failed"].includes(finding.result));
  }
  assert.equal(code, findings.some(({ result }) => result === "failed") ? 1 : 0);
  return findings;
}

export function writeFiles(root, files) {
  for (const [path, text] of Object.entries(files)) {
    Deno.mkdirSync(dirname(root + path), { recursive: true });
    Deno.writeTextFileSync(root + path, text);
  }
}
