import assert from "node:assert/strict";
import { getopt } from "../../src/base/getopt.ts";

const SPECS = {
  "multi-line": { short: "m" },
  "multi": { short: "M" },
  "where": { short: "w", takesValue: true },
  "verbose": { short: "v", mayTakeValue: true },
};

function read(line) {
  const { options, operands } = getopt(line.split(" "), SPECS, 9);
  return [...options.map(({ name, value }) => `${name}(${value})`), ...operands].join(" ");
}

Deno.test("getopt() reads bundles, abbreviations and values, in order", () => {
  assert.equal(read("a -mMwx=1 b -w -m"), "multi-line() multi() where(x=1) where(-m) a b");
  assert.equal(
    read("--multi --multi- --wh x --w=y=z"),
    "multi() multi-line() where(x) where(y=z)",
  );
  assert.equal(read("-mw x - -- -m"), "multi-line() where(x) - -m");
  assert.equal(
    read("-v a -voff --verbose b --verb=dbg"),
    "verbose() verbose(off) verbose() verbose(dbg) a b",
  );
});

Deno.test("getopt() names the mistake", () => {
  const cases = {
    "--mul": "--mul could be --multi-line or --multi",
    "--wehre x": 'unknown option --wehre; did you mean "--where"?',
    "-mx": "unknown option -x; see --help",
    "--=x": "unknown option --; see --help",
    "a -w": "-w needs a value",
    "--multi=1": "--multi takes no value",
  };
  for (const [line, message] of Object.entries(cases)) {
    assert.throws(() => read(line), { message, exitCode: 9 });
  }
});
