/** $OVSAGENT_HEAP_MB, by the same rule as packaging/launcher.sh. @module */
import { UserError } from "../../src/base/errors.ts";
import { DEFAULT_HEAP_MB } from "../v8_flags.ts";

const DIGITS = 5;

/** The cap that the environment asks for, at a fixed width so that a binary's can be replaced. */
export function wantedHeapMb(): string {
  const value = Deno.env.get("OVSAGENT_HEAP_MB") || String(DEFAULT_HEAP_MB);
  if (!/^[1-9][0-9]{1,4}$/.test(value)) {
    throw new UserError("OVSAGENT_HEAP_MB must be a number of MiB from 10 to 99999", 2);
  }
  return value.padStart(DIGITS, "0");
}
