// Tests that need a peer, root or ../shared: skipped with the reason, but failed when CI=true.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");
export const SHARED = `${ROOT}/../shared`;
export const OPENSYNC_SCHEMA = `${SHARED}/opensync/opensync.ovsschema`;

/** Each of these returns the reason why it is missing, or undefined. */
export const needs = {
  program: (name) =>
    Deno.env.get("PATH").split(":").some((folder) => existsSync(`${folder}/${name}`))
      ? undefined
      : `needs ${name} on PATH`,
  file: (path) => existsSync(path) ? undefined : `needs ${path}`,
  root: () => Deno.uid() === 0 ? undefined : "needs root",
  shared: () => existsSync(OPENSYNC_SCHEMA) ? undefined : "needs ../shared/opensync",
};

/** `testWith([needs.root(), needs.program("ip")], "name", fn)` */
export function testWith(requirements, name, fn) {
  const missing = requirements.filter(Boolean).join(", ");
  if (!missing) return Deno.test(name, fn);
  if (Deno.env.get("CI") !== "true") return Deno.test.ignore(`${name} (skipped: ${missing})`, fn);
  Deno.test(name, () => {
    throw new Error(missing);
  });
}
