/** Finds dnsmasq's instances, and the files that each of them uses. @module */
import { resolvePath } from "../base/paths.ts";
import type { Bus } from "./ubus/bus.ts";
import { UbusError } from "./ubus/error.ts";
import { flagOf, readUci } from "./uci.ts";

export interface DnsmasqInstance {
  /** Its section in `/etc/config/dhcp`, which is also procd's name for it. */
  readonly section: string;
  readonly isRunning: boolean;
  readonly pid?: number;
  /** The folder whose files it reads as configuration when it starts. */
  readonly confDir: string | undefined;
  readonly leaseFile: string;
  /** Its options that name files, address ranges or hosts, each with its value. */
  readonly options: readonly (readonly [string, string])[];
}

type Files = Pick<DnsmasqInstance, "confDir" | "leaseFile" | "options">;
type Instances = Record<string, { running?: boolean; pid?: number; command?: string[] }>;

const OPENWRT_LEASE_FILE = "/tmp/dhcp.leases";
/** The defaults that are compiled into dnsmasq. */
const DEFAULT_LEASE_FILE = "/var/lib/misc/dnsmasq.leases";
const DEFAULT_CONF_FILE = "/etc/dnsmasq.conf";
const SHORT_OPTIONS = new Map([["C", "conf-file"], ["7", "conf-dir"], ["l", "dhcp-leasefile"]]);
const OPTION_LINE =
  /^[ \t]*(conf-(?:file|dir)|dhcp-(?:leasefile|range|host|hostsfile)|read-ethers)(?:[ \t]*=[ \t]*(?:"(.*?)"|([^\s,]+(?:[ \t]*,[ \t]*[^\s,]*)*))|[ \t]*$)/gm;
/** A larger file is a list of blocked domains, which can be many megabytes long. */
const MAX_CONF_BYTES = 256 * 1024;

/**
 * Returns the instances that procd has. Before dnsmasq has been started, it returns those that the
 * owner's settings will create. Rejects with a UbusError if procd cannot be asked, as off OpenWrt.
 */
export async function findDnsmasq(bus: Bus): Promise<DnsmasqInstance[]> {
  const { dnsmasq } = await bus.call("service", "list", { name: "dnsmasq" });
  const started = Object.entries((dnsmasq as { instances?: Instances })?.instances ?? {});
  if (started.length === 0) return await configuredInstances(bus);
  return started.map(([section, { running, pid, command = [] }]) => (
    { section, isRunning: running === true, pid, ...filesOf(command) }
  ));
}

/** Without procd, it looks at the processes in this network namespace. */
export async function findLeaseFiles(bus: Bus): Promise<string[]> {
  const instances = await findDnsmasq(bus).catch((error) => {
    if (!(error instanceof UbusError)) throw error;
    return runningCommands().map(filesOf);
  });
  return [...new Set(instances.map(({ leaseFile }) => leaseFile))];
}

async function configuredInstances(bus: Bus): Promise<DnsmasqInstance[]> {
  const sections = Object.entries(await readUci(bus, "dhcp") ?? {});
  return sections.flatMap(([section, options]) => {
    if (options?.[".type"] !== "dnsmasq") return [];
    if (flagOf(options.disabled, false)) return [];
    const confDir = String(options.confdir ?? `/tmp/dnsmasq.${section}.d`).split(",")[0];
    return {
      section,
      isRunning: false,
      // The init script ignores a relative one.
      confDir: confDir.startsWith("/") ? confDir : undefined,
      leaseFile: resolvePath("/", String(options.leasefile ?? OPENWRT_LEASE_FILE)),
      options: [],
    };
  });
}

function runningCommands(): string[][] {
  const networkOf = (pid: string) => attempt(() => Deno.readLinkSync(`/proc/${pid}/ns/net`));
  const ownNetwork = networkOf("self");
  return [...Deno.readDirSync("/proc")]
    .filter(({ name }) => /^\d+$/.test(name) && readText(`/proc/${name}/comm`) === "dnsmasq\n")
    .filter(({ name }) => networkOf(name) === ownNetwork)
    .map(({ name }) => readText(`/proc/${name}/cmdline`).split("\0"));
}

/** As in dnsmasq, the files are read after the command line, so their lease file wins. */
function filesOf(command: readonly string[]): Files {
  const options = optionsIn(command);
  if (!options.some(([name]) => name === "conf-file")) {
    options.push(["conf-file", DEFAULT_CONF_FILE]);
  }
  const visited = new Set<string>();
  // The loop also visits the options that it appends.
  for (const [name, value] of options) {
    const paths = name === "conf-dir" ? filesIn(value) : name === "conf-file" ? [value] : [];
    for (const path of paths.filter((path) => !visited.has(path))) {
      visited.add(path);
      if ((attempt(() => Deno.statSync(path).size) ?? 0) > MAX_CONF_BYTES) continue;
      for (const [, option, quoted, bare] of readText(path).matchAll(OPTION_LINE)) {
        options.push([option, quoted ?? bare ?? ""]);
      }
    }
  }
  const leaseFile = options.findLast(([name]) => name === "dhcp-leasefile")?.[1];
  return {
    confDir: options.find(([name]) => name === "conf-dir")?.[1].split(",")[0],
    leaseFile: resolvePath("/", leaseFile ?? DEFAULT_LEASE_FILE),
    options,
  };
}

/** Returns each option's long name and its value. */
function optionsIn(command: readonly string[]): [string, string][] {
  return command.flatMap((word, at): [string, string][] => {
    const [, long, value] = /^--([\w-]+)(?:=(.*))?$/.exec(word) ?? [];
    // The value of --conf-file is optional, so it is never the next word.
    if (long) return [[long, value ?? (long === "conf-file" ? "" : command[at + 1] ?? "")]];
    const name = word.startsWith("-") ? SHORT_OPTIONS.get(word[1]) : undefined;
    return name === undefined ? [] : [[name, word.slice(2) || (command[at + 1] ?? "")]];
  });
}

/** A `conf-dir` is a folder, followed by the endings to skip or, after a `*`, to require. */
function filesIn(confDir: string): string[] {
  const [folder, ...endings] = confDir.split(",");
  const required = endings.filter((it) => it.startsWith("*")).map((it) => it.slice(1));
  const names = (attempt(() => [...Deno.readDirSync(folder)]) ?? []).map(({ name }) => name);
  return names
    .filter((name) => !/^\.|~$|^#.*#$/.test(name) && !endings.some((it) => it && name.endsWith(it)))
    .filter((name) => required.length === 0 || required.some((it) => name.endsWith(it)))
    .sort().map((name) => `${folder}/${name}`);
}

function readText(path: string): string {
  return attempt(() => Deno.readTextFileSync(path)) ?? "";
}

/** Processes and their files come and go while we look at them. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
