/** Tells Open vSwitch's database files from others, by their first bytes. @module */
import { reasonOf, UserError } from "../base/errors.ts";

export function kindOfFile(path: string): "standalone" | "clustered" | "other" {
  const start = new Uint8Array(32);
  let file: Deno.FsFile | undefined;
  try {
    file = Deno.openSync(path);
    file.readSync(start);
  } catch (cause) {
    throw new UserError(`${path}: ${reasonOf(cause)}`, 1, { cause });
  } finally {
    file?.close();
  }
  const text = new TextDecoder().decode(start);
  if (text.startsWith("OVSDB JSON ")) return "standalone";
  return text.startsWith("OVSDB CLUSTER ") ? "clustered" : "other";
}
