/** Packs a router's tree as a tarball and as an .ipk. The same tree gives the same bytes. @module */
import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { sha256Hex } from "../../src/base/digest.ts";
import { UserError } from "../../src/base/errors.ts";
import { VERSION } from "../../src/base/version.ts";
import type { Cpu } from "./cpu.ts";
import { EXECUTABLE, packagingText, placeCopy, placeText, READABLE } from "./files.ts";
import { runTool, scratchFolder } from "./task.ts";

/** OpenWrt's opkg reads only GNU's format. The modes must not depend on the builder's umask. */
const TAR_OPTIONS = [
  "--format=gnu",
  "--sort=name",
  "--mtime=2025-01-01 00:00Z",
  "--owner=0",
  "--group=0",
  "--numeric-owner",
  "--mode=u=rwX,go=rX,ug-s",
];

export function tarballName(cpu: Cpu): string {
  return `ovsagent-${VERSION}-${cpu.name}.tar.gz`;
}

/** Writes the tarball and its checksum into `out`, and resolves to its path. */
export async function writeTarball(tree: string, cpu: Cpu, out: string): Promise<string> {
  return publish(await tarGz(tree, ["."]), `${out}/${tarballName(cpu)}`);
}

/** Wraps a tarball for opkg. Writes the .ipk and its checksum, and resolves to its path. */
export async function writeIpk(tarball: string, cpu: Cpu, out: string): Promise<string> {
  const values = { VERSION, CPU: cpu.name, BYTES: String(unpackedBytes(tarball)) };
  const control = scratchFolder(), members = scratchFolder();
  for (const name of ["control", "conffiles", "preinst", "postinst", "prerm", "postrm"]) {
    const text = packagingText(`ipk/${name}`, values);
    placeText(text, `${control}/${name}`, text.startsWith("#!") ? EXECUTABLE : READABLE);
  }
  placeText("2.0\n", `${members}/debian-binary`, READABLE);
  placeCopy(tarball, `${members}/data.tar.gz`, READABLE);
  placeCopy(await tarGz(control, ["."]), `${members}/control.tar.gz`, READABLE);
  // Stored as they are: they are compressed already.
  const ipk = await tarGz(members, ["./debian-binary", "./data.tar.gz", "./control.tar.gz"], 0);
  return publish(ipk, `${out}/ovsagent_${VERSION}_${cpu.name}.ipk`);
}

/** From gzip's trailer. */
export function unpackedBytes(tarball: string): number {
  const trailer = new DataView(new ArrayBuffer(4));
  using file = Deno.openSync(tarball);
  file.seekSync(-4, Deno.SeekMode.End);
  file.readSync(new Uint8Array(trailer.buffer));
  return trailer.getUint32(0, true);
}

export function requireChecksumMatch(path: string): void {
  if (Deno.readTextFileSync(`${path}.sha256`).split(" ")[0] !== checksumOf(path)) {
    throw new UserError(`${path} does not match the checksum beside it`);
  }
}

export function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

async function tarGz(folder: string, members: string[], level = 6): Promise<string> {
  const tar = `${scratchFolder()}/archive.tar`;
  await runTool(["tar", "--create", `--file=${tar}`, ...TAR_OPTIONS, ...members], { cwd: folder });
  Deno.writeFileSync(`${tar}.gz`, gzipSync(Deno.readFileSync(tar), { level }));
  return `${tar}.gz`;
}

function publish(archive: string, path: string): string {
  placeCopy(archive, path, READABLE);
  placeText(`${checksumOf(path)}  ${basename(path)}\n`, `${path}.sha256`, READABLE);
  return path;
}

function checksumOf(path: string): string {
  return sha256Hex(Deno.readFileSync(path));
}
