// A text file's contents as different editors and systems save them.
import { Buffer } from "node:buffer";

/** Forms of a JSON text, laid out over lines, that must read the same as the original. */
export function harmlessVariants(text) {
  return {
    "CRLF": text.replaceAll("\n", "\r\n"),
    "CR": text.replaceAll("\n", "\r"),
    "byte order mark": `\ufeff${text}`,
    "byte order mark and CRLF": `\ufeff${text.replaceAll("\n", "\r\n")}`,
    "trailing commas": text.replace(/([^\s,{[])(\n\s*[\]}])/g, "$1,$2"),
    "comments": `// head\n${text.replaceAll(",\n", ", /* a */ // b\n")}\n// tail`,
    "tabs and trailing blanks": `\n\n${text.replaceAll("  ", "\t").replaceAll("\n", " \n")}\n\n`,
  };
}

/** Forms that must be refused, each with what the message has to say. */
export function brokenVariants(text) {
  return {
    "UTF-16": [Buffer.from(`\ufeff${text}`, "utf16le"), /:1:1: not UTF-8 text; save it as UTF-8/],
    "Latin-1": [Buffer.from(`\n// caf\xe9\n${text}`, "latin1"), /:2:7: not UTF-8 text/],
    "curly quotes": [text.replace(/"(\w+)"/, "“$1”"), /:\d+:\d+: .*straight double quotes/],
    "single quotes": [text.replace(/"(\w+)"/, "'$1'"), /:\d+:\d+: .*straight double quotes/],
    "Markdown fence": ["```json\n" + text + "\n```", /:1:1: remove the Markdown fence/],
    "cut short": [text.trimEnd().slice(0, -1), /:\d+:\d+: expected "[\]}]"/],
    "pasted twice": [text + text, /:\d+:\d+: expected the end of the file/],
  };
}
