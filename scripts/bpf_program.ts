/** `deno task bpf`: compiles the kernel's datapath, so that nothing else needs clang. @module */
import { Buffer } from "node:buffer";
import { fileURLToPath } from "node:url";
import { UserError } from "../src/base/errors.ts";
import * as key from "../src/flow/packet/key.ts";
import * as opcodes from "../src/flow/packet/opcodes.ts";
import { SET_IPV4_TTL, SET_IPV6_TTL } from "../src/flow/packet/translator.ts";
import * as protocols from "../src/flow/kernel/gate/protocols.ts";
import { WEEK_SECONDS } from "../src/flow/kernel/gate_types.ts";
import * as layout from "../src/flow/kernel/layout.ts";
import * as limits from "../src/flow/limits.ts";
import { Counter, COUNTER_COUNT } from "../src/flow/tables/counters.ts";
import { runTool } from "./build/task.ts";

/** Another release of clang produces other bytes, which the routers' verifiers have not seen. */
export const CLANG = "clang-14";
export const OUTPUT = new URL("../src/flow/kernel/program_bytes.ts", import.meta.url);
const SOURCE = fileURLToPath(new URL("../src/flow/kernel/program/main.c", import.meta.url));
const FLAGS = ["-O2", "-target", "bpf", "-mcpu=v3", "-nostdinc", "-fno-strict-aliasing"];

const INSTRUCTION_BYTES = 8;
const BPF_PSEUDO_FUNC = 4;
const STT_FUNC = 2;

/** The text of program_bytes.ts. */
export async function buildProgram(): Promise<string> {
  const { code, functions, symbols } = link(await compile());
  const lines = code.toString("base64").match(/.{1,92}/g)!.map((line) => `  "${line}",\n`);
  const places = [...symbols].sort().map(([name, list]) => `  ${name}: [${list.join(", ")}],\n`);
  return "// Generated from program/ by `deno task bpf`. Do not edit.\n" +
    "// deno-fmt-ignore-file\n\n" +
    "/** The instruction at which each function starts. */\n" +
    `export const FUNCTIONS: number[] = [${functions.join(", ")}];\n\n` +
    "/** For each name that the loader fills in, the instructions that load it. */\n" +
    `export const SYMBOLS = {\n${places.join("")}};\n\n` +
    `export const CODE_BASE64: string = [\n${lines.join("")}].join("");\n`;
}

/** A macro for each number in `values`, and in the objects among them. */
function macros(prefix: string, values: object, depth = 0): string[] {
  return Object.entries(values).flatMap(([name, value]) => {
    const macro = prefix + name.replace(/([a-z\d])([A-Z])/g, "$1_$2").toUpperCase();
    if (typeof value === "number") return `#define ${macro} ${value >>> 0}u\n`;
    return depth > 0 ? macros(`${macro}_`, value, depth - 1) : [];
  });
}

async function compile(): Promise<Buffer> {
  const header = [
    macros("", { ...key, ...opcodes, ...limits, ...layout, SET_IPV4_TTL, SET_IPV6_TTL }),
    macros("PORT_", key.PORT),
    macros("OP_", opcodes.Op),
    macros("HEADER_", opcodes.Header),
    macros("FIELD_", opcodes.FIELD_LAYOUT, 1),
    macros("COUNTER_", { ...Counter, count: COUNTER_COUNT }),
    macros("FLAG_", layout.PortFlag),
    macros("ACCESS_", layout.AccessCode),
    macros("", { ...protocols, WEEK_SECONDS }),
  ];
  const folder = Deno.makeTempDirSync();
  try {
    Deno.writeTextFileSync(`${folder}/constants.h`, header.flat().join(""));
    const object = `${folder}/main.o`;
    await runTool([CLANG, ...FLAGS, "-Wall", "-Werror", "-I", folder, "-c", SOURCE, "-o", object]);
    return Buffer.from(Deno.readFileSync(object));
  } finally {
    Deno.removeSync(folder, { recursive: true });
  }
}

/** Resolves the addresses of callbacks, and lists what is left for the loader. */
function link(elf: Buffer) {
  const sections = readSections(elf);
  const code = sections.get(".text")!;
  const table = rows(sections.get(".symtab")!, 24).map((row) => ({
    name: textAt(sections.get(".strtab")!, row.readUInt32LE(0)),
    isFunction: (row[4] & 0xf) === STT_FUNC,
    isDefined: row.readUInt16LE(6) !== 0,
    start: row.readUInt32LE(8) / INSTRUCTION_BYTES,
  }));
  if (table.find(({ name }) => name === "classify")?.start !== 0 || sections.has(".rodata")) {
    throw new UserError("the program must start with classify(), and have no constant data");
  }
  const symbols = new Map<string, number[]>();
  for (const row of rows(sections.get(".rel.text")!, 16)) {
    const at = row.readUInt32LE(0);
    const place = at / INSTRUCTION_BYTES;
    const { name, isDefined, start } = table[row.readUInt32LE(12)];
    if (isDefined) {
      const target = start + code.readInt32LE(at + 4) / INSTRUCTION_BYTES;
      code[at + 1] |= BPF_PSEUDO_FUNC << 4;
      code.writeInt32LE(target - place - 1, at + 4);
    } else symbols.set(name, [...symbols.get(name) ?? [], place]);
  }
  const functions = table.filter((it) => it.isFunction).map((it) => it.start);
  return { code, functions: functions.sort((a, b) => a - b), symbols };
}

function readSections(elf: Buffer): Map<string, Buffer> {
  const start = elf.readUInt32LE(0x28);
  const headers = rows(elf.subarray(start, start + 64 * elf.readUInt16LE(0x3c)), 64);
  const contents = (header: Buffer) =>
    elf.subarray(header.readUInt32LE(0x18)).subarray(0, header.readUInt32LE(0x20));
  const names = contents(headers[elf.readUInt16LE(0x3e)]);
  return new Map(headers.map((it) => [textAt(names, it.readUInt32LE(0)), contents(it)]));
}

function rows(table: Buffer, size: number): Buffer[] {
  const row = (_: unknown, index: number) => table.subarray(index * size, (index + 1) * size);
  return Array.from({ length: table.length / size }, row);
}

function textAt(strings: Buffer, at: number): string {
  return strings.toString("utf8", at, strings.indexOf(0, at));
}

if (import.meta.main) Deno.writeTextFileSync(OUTPUT, await buildProgram());
