import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "../support/needs.ts";

const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync(`${ROOT}/docs`, { recursive: true }).filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

const proseOf = (page) =>
  Deno.readTextFileSync(`${ROOT}/${page}`).replace(/^ *```[^]*?^ *```/gm, "");

function anchorsOf(page) {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm);
  return headings.map((text) => text.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}

function linksOf(page) {
  return Array.from(proseOf(page).matchAll(/\]\(([^)#:]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => {
    return { target: path === "" ? page : join(dirname(page), path), anchor };
  });
}

Deno.test("every link of the manual leads to a file, and to a heading in it", () => {
  const broken = PAGES.flatMap((page) =>
    linksOf(page).filter(({ target, anchor }) =>
      !existsSync(`${ROOT}/${target}`) || (anchor && !anchorsOf(target).includes(anchor))
    ).map(({ target, anchor = "" }) => `${page}: ${target}#${anchor}`)
  );
  assert.deepEqual(broken, []);
});

Deno.test("the README lists every page", () => {
  const listed = new Set(["README.md", ...linksOf("README.md").map(({ target }) => target)]);
  assert.deepEqual(PAGES.filter((page) => !listed.has(page)), []);
});
