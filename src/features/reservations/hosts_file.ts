/**
 * Our two files in dnsmasq's `conf-dir`, the only folder that it sees from its jail. The hook is
 * read at its start, and names the hosts file, which is read again at each SIGHUP. Hosts never go
 * into the hook itself, since a clash there would keep dnsmasq, and so DNS, from starting.
 * Each function throws a UserError.
 * @module
 */
import { reasonOf, UserError } from "../../base/errors.ts";
import { exists, readIfPresent, removeIfPresent } from "../../base/files.ts";
import { folderOf } from "../../base/paths.ts";

export function hostsPath(confDir: string): string {
  return `${confDir}/ovsagent.d/hosts`;
}

function hookPath(confDir: string): string {
  return `${confDir}/ovsagent.conf`;
}

export function hasHook(confDir: string): boolean {
  return exists(hookPath(confDir));
}

export function writeFiles(confDir: string, hosts: string): void {
  publish(confDir, hostsPath(confDir), hosts);
  publish(confDir, hookPath(confDir), `dhcp-hostsfile=${hostsPath(confDir)}\n`);
}

export function removeFiles(confDir: string): void {
  const hosts = hostsPath(confDir);
  for (const path of [hookPath(confDir), hosts, `${hosts}.new`, folderOf(hosts)]) {
    removeIfPresent(path);
  }
}

/** dnsmasq reads as a user of its own, whatever our umask is, and must see no half-written file. */
function publish(confDir: string, path: string, text: string): void {
  if (readIfPresent(path) === text) return;
  const draft = `${hostsPath(confDir)}.new`;
  try {
    for (const folder of [confDir, folderOf(draft)].filter((it) => !exists(it))) {
      Deno.mkdirSync(folder, { recursive: true });
      Deno.chmodSync(folder, 0o755);
    }
    Deno.writeTextFileSync(draft, text);
    Deno.chmodSync(draft, 0o644);
    Deno.renameSync(draft, path);
  } catch (cause) {
    throw new UserError(`cannot write ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}

/** Whether `folder` is, or would be made, on the same file system as /tmp or `runDir`. */
export function isInRam(folder: string, runDir: string): boolean {
  const deviceOf = (path: string): number => {
    try {
      return Deno.statSync(path).dev;
    } catch {
      return deviceOf(folderOf(path));
    }
  };
  return ["/tmp", runDir].map(deviceOf).includes(deviceOf(folder));
}
