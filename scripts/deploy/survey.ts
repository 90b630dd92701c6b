/** What a router is and has, and whether ovsagent fits on it. @module */
import { UserError } from "../../src/base/errors.ts";
import { megabytes, unpackedBytes } from "../build/archives.ts";
import { type Cpu, CPUS } from "../build/cpu.ts";
import { packagingText } from "../build/files.ts";
import type { Router } from "./router.ts";

/** Left over for the stores and for the system's own files. */
const SPARE_FLASH_BYTES = 2e6;
/** What the agent needs to start, beside the upload in /tmp. */
const SPARE_RAM_BYTES = 32e6;

export interface Survey {
  readonly cpu: Cpu;
  readonly flashBytes: number;
  readonly tmpBytes: number;
  readonly ramBytes: number;
  readonly isInstalled: boolean;
  readonly isKnownToOpkg: boolean;
}

/** Changes nothing on the router, and refuses one that no package could run on. */
export async function survey(router: Router): Promise<Survey> {
  const report = await router.read(["sh", "-c", packagingText("survey.sh")]);
  const fact = (name: string) => new RegExp(`^${name}=(.*)$`, "m").exec(report)?.[1] ?? "";
  const bytes = (name: string) => {
    if (/^\d+$/.test(fact(name))) return Number(fact(name)) * 1024;
    throw new UserError(`${router.name} did not say how much ${name} it has free`);
  };
  const cpu = CPUS.find((cpu) => cpu.name === fact("machine"));
  if (cpu === undefined) {
    throw new UserError(
      `${router.name} is ${describeMachine(fact("machine"))}, ` +
        "and Deno exists only for x86_64 and aarch64",
    );
  }
  if (fact("procd") !== "yes") {
    throw new UserError(`${router.name} is not an OpenWrt system: it has no /etc/rc.common`);
  }
  if (fact("user") !== "0") throw new UserError(`installing needs root: use root@${router.name}`);
  return {
    cpu,
    flashBytes: bytes("flash"),
    tmpBytes: bytes("tmp"),
    ramBytes: bytes("ram"),
    isInstalled: fact("installed") === "yes",
    isKnownToOpkg: fact("opkg") === "yes",
  };
}

export function requireRoom(found: Survey, tarball: string, forceSpace: boolean): void {
  const packedBytes = Deno.statSync(tarball).size;
  requireFree("RAM", found.ramBytes, packedBytes + SPARE_RAM_BYTES);
  requireFree("room in /tmp", found.tmpBytes, packedBytes + 100_000);
  if (forceSpace) return;
  const beside = found.isInstalled ? " The old version stays until the new one is healthy." : "";
  const advice = `.${beside} If the file system compresses (UBIFS, JFFS2), try --force-space.`;
  requireFree("flash", found.flashBytes, unpackedBytes(tarball) + SPARE_FLASH_BYTES, advice);
}

function requireFree(what: string, free: number, needed: number, advice = ""): void {
  if (free >= needed) return;
  const sizes = `${megabytes(free)} is free and ${megabytes(needed)} is needed`;
  throw new UserError(`too little ${what}: ${sizes}${advice}`);
}

function describeMachine(machine: string): string {
  if (machine.startsWith("mips")) return `MIPS (${machine})`;
  return machine.startsWith("arm") ? `32-bit ARM (${machine})` : `"${machine}"`;
}
