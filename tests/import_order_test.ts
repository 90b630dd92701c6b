import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./support/needs.ts";

/** By file under src/, the files that it imports: for types and with `import()` too. */
const IMPORTS = new Map(
  readdirSync(`${ROOT}/src`, { recursive: true }).filter((file) => file.endsWith(".ts")).map(
    (file) => {
      const text = readFileSync(`${ROOT}/src/${file}`, "utf8");
      const specifiers = text.matchAll(/(?:from |import\(|^import )"(\.[^"]*\.ts)"/gm);
      return [file, Array.from(specifiers, ([, path]) => join(dirname(file), path))];
    },
  ),
);
const folderOf = (file) => file.split("/")[0];

Deno.test("a folder imports only from those above it in the architecture's table", () => {
  const rows = readFileSync(`${ROOT}/docs/contributing/architecture.md`, "utf8").match(
    /^\| `src\/[^|]*/gm,
  );
  const rank = new Map(
    rows.flatMap((row, index) => row.match(/(?<=`src\/)\w+/g).map((name) => [name, index])),
  );
  assert.deepEqual([...rank.keys()].sort(), readdirSync(`${ROOT}/src`).sort());
  const upward = [...IMPORTS].flatMap(([file, imports]) =>
    imports.filter((other) => folderOf(other) !== folderOf(file))
      .filter((other) => rank.get(folderOf(other)) >= rank.get(folderOf(file)))
      .map((other) => `${file} imports ${other}`)
  );
  assert.deepEqual(upward, []);
});

Deno.test("no folder of features imports another", () => {
  const featureOf = (file) => /^features\/(\w+)\//.exec(file)?.[1];
  const crossings = [...IMPORTS].filter(([file]) => featureOf(file)).flatMap(([file, imports]) =>
    imports.filter((other) => featureOf(other) && featureOf(other) !== featureOf(file))
      .map((other) => `${file} imports ${other}`)
  );
  assert.deepEqual(crossings, []);
});

Deno.test("no file imports itself, by any detour", () => {
  const done = new Set();
  const visit = (file, path) => {
    assert(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" -> "));
    if (done.has(file)) return;
    for (const other of IMPORTS.get(file)) visit(other, [...path, file]);
    done.add(file);
  };
  for (const file of IMPORTS.keys()) visit(file, []);
});

Deno.test("features hear of changes only as managers", () => {
  const callers = [...IMPORTS.keys()]
    .filter((file) => /\.(observe|defer)\(/.test(readFileSync(`${ROOT}/src/${file}`, "utf8")))
    .filter((file) => !["ovsdb", "manager"].includes(folderOf(file)));
  assert.deepEqual(callers.sort(), ["agent/startup.ts", "server/server.ts"]);
});
