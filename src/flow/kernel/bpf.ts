/** The bpf(2) system call, and programs. A failed call throws a SystemError. @module */
import { libc } from "../../base/libc.ts";
import { checked, EAGAIN, ENOENT, SystemError } from "../../base/linux.ts";
import { encodeUtf8 } from "../../base/text.ts";
import { type Command, COMMANDS, type Fields, type FieldValue } from "./bpf_commands.ts";

const SYS_BPF = Deno.build.arch === "x86_64" ? 321 : 280;

const ATTRIBUTE_BYTES = 144;
const NAME_BYTES = 16;
const PROG_TYPE_SCHED_CLS = 3;
const INSTRUCTION_BYTES = 8;
const MAX_LOAD_ATTEMPTS = 5;
const VERIFIER_LOG_BYTES = 256 * 1024;

/** Keeps the arrays whose addresses a call passes from being collected during the call. */
const pointedAt = new Set<object>();

/** Returns the call's result, and `union bpf_attr` as the kernel left it. */
export function bpf<C extends Command>(command: C, fields: Fields<C>): [number, DataView] {
  const offsets: Record<string, number> = COMMANDS[command].fields;
  const bytes = new Uint8Array(new ArrayBuffer(ATTRIBUTE_BYTES));
  const view = new DataView(bytes.buffer);
  for (const [name, value] of Object.entries(fields) as [string, FieldValue][]) {
    if (typeof value === "number") view.setUint32(offsets[name], value, true);
    else if (typeof value === "string") bytes.set(encodeUtf8(value), offsets[name]);
    else view.setBigUint64(offsets[name], addressOf(value), true);
  }
  pointedAt.add(fields);
  const result = libc.syscall(SYS_BPF, COMMANDS[command].number, bytes, ATTRIBUTE_BYTES);
  pointedAt.delete(fields);
  return [checked(`BPF_${command}`, result), view];
}

export function addressOf(array: ArrayBufferView<ArrayBuffer>): bigint {
  // Reading `buffer` moves a small array out of the heap, where it has no fixed address.
  const start = Deno.UnsafePointer.value(Deno.UnsafePointer.of(array.buffer));
  return BigInt(start) + BigInt(array.byteOffset);
}

export function close(fd: number): void {
  libc.close(fd);
}

export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof SystemError && codes.includes(error.code);
}

/**
 * Loads a tc program and returns its descriptor. `more` has further fields for the call. If the
 * verifier refuses the program, the error's message ends with the last lines of its log.
 */
export function loadProgram(
  name: string,
  code: Uint8Array<ArrayBuffer>,
  more: Fields<"PROG_LOAD"> = {},
): number {
  const fields = {
    prog_type: PROG_TYPE_SCHED_CLS,
    insn_cnt: code.length / INSTRUCTION_BYTES,
    insns: code,
    // An empty licence is enough, since the programs use no GPL-only helper.
    license: new Uint8Array(1),
    prog_name: name,
    ...more,
  };
  for (let attempt = 1;; attempt++) {
    try {
      return bpf("PROG_LOAD", fields)[0];
    } catch (error) {
      // A signal interrupts the verifier.
      if (hasCode(error, EAGAIN) && attempt < MAX_LOAD_ATTEMPTS) continue;
      if (error instanceof SystemError) error.message += verifierLogTail(fields);
      throw error;
    }
  }
}

function verifierLogTail(fields: Fields<"PROG_LOAD">): string {
  const log = new Uint8Array(VERIFIER_LOG_BYTES);
  try {
    close(bpf("PROG_LOAD", { ...fields, log_level: 1, log_size: log.length, log_buf: log })[0]);
  } catch (error) {
    // The load is expected to fail again, this time with the reason in the log.
    if (!(error instanceof SystemError)) throw error;
  }
  const lines = textOf(log).trim().split("\n").slice(-3).join("; ");
  return lines && ` (${lines})`;
}

export interface ProgramInfo {
  readonly id: number;
  readonly name: string;
  /** How many instructions the verifier went through, of the million that it allows. */
  readonly verifiedInstructions: number;
}

/** The size of `struct bpf_prog_info`, and byte offsets in it. */
const PROG_INFO = { bytes: 224, id: 4, nr_map_ids: 52, map_ids: 56, name: 64, verified_insns: 216 };
const MAX_PROGRAM_MAPS = 64;

export function programInfo(fd: number): ProgramInfo {
  const info = new DataView(new ArrayBuffer(PROG_INFO.bytes));
  bpf("OBJ_GET_INFO_BY_FD", { bpf_fd: fd, info_len: info.byteLength, info });
  return {
    id: info.getUint32(PROG_INFO.id, true),
    name: nameAt(info, PROG_INFO.name),
    verifiedInstructions: info.getUint32(PROG_INFO.verified_insns, true),
  };
}

/** The ids of the maps that a program uses. */
export function mapIdsOf(fd: number): number[] {
  const ids = new Uint32Array(MAX_PROGRAM_MAPS);
  const info = new DataView(new ArrayBuffer(PROG_INFO.bytes));
  info.setUint32(PROG_INFO.nr_map_ids, ids.length, true);
  info.setBigUint64(PROG_INFO.map_ids, addressOf(ids), true);
  bpf("OBJ_GET_INFO_BY_FD", { bpf_fd: fd, info_len: info.byteLength, info });
  return [...ids].filter(Boolean);
}

/**
 * Calls `action` with a descriptor for the program. Returns undefined if the program no longer
 * exists.
 */
export function withProgram<T>(id: number, action: (fd: number) => T): T | undefined {
  let fd: number;
  try {
    [fd] = bpf("PROG_GET_FD_BY_ID", { prog_id: id });
  } catch (error) {
    if (hasCode(error, ENOENT)) return undefined;
    throw error;
  }
  try {
    return action(fd);
  } finally {
    close(fd);
  }
}

/** Every program in the kernel, whoever loaded it. */
export function* loadedPrograms(): Generator<ProgramInfo> {
  for (let id = 0;;) {
    try {
      const [, result] = bpf("PROG_GET_NEXT_ID", { start_id: id });
      id = result.getUint32(COMMANDS.PROG_GET_NEXT_ID.fields.next_id, true);
    } catch (error) {
      if (hasCode(error, ENOENT)) return;
      throw error;
    }
    const info = withProgram(id, programInfo);
    if (info !== undefined) yield info;
  }
}

/** Reads the name of a program or a map. */
export function nameAt(info: DataView, at: number): string {
  return textOf(new Uint8Array(info.buffer, at, NAME_BYTES));
}

function textOf(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}
