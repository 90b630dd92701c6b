/** The licence texts of what is shipped. @module */
import { existsSync } from "node:fs";
import { printError } from "../../src/base/output.ts";
import { PACKAGING, placeCopy, READABLE } from "./files.ts";

const LICENCE_FILE = /^(licen[cs]e|copying|copyright|notice)/i;
/** Debian's copyright files point here in place of the texts. */
const GNU_LICENCES = ["LGPL-2.1", "GPL-2", "GPL-3"];

/** Fills `parent`/licences from `sources`: the folder that has each part's texts, by its name. */
export function placeLicences(
  sources: Record<string, string>,
  parent: string,
  { withGnuTexts = false } = {},
): void {
  const folder = `${parent}/licences`;
  placeCopy(`${PACKAGING}/NOTICE`, `${folder}/NOTICE`, READABLE);
  for (const [name, source] of Object.entries(sources)) {
    const entries = existsSync(source) ? [...Deno.readDirSync(source)] : [];
    const files = entries.filter((entry) => LICENCE_FILE.test(entry.name) && !entry.isDirectory);
    if (files.length === 0) printError(`Warning: ${source} has no licence text for ${name}.\n`);
    for (const file of files) {
      placeCopy(`${source}/${file.name}`, `${folder}/${name}/${file.name}`, READABLE);
    }
  }
  for (const name of withGnuTexts ? GNU_LICENCES : []) {
    const path = `/usr/share/common-licenses/${name}`;
    if (existsSync(path)) placeCopy(path, `${folder}/${name}`, READABLE);
  }
}
