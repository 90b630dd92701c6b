/** The static hosts that the owner has given to dnsmasq. @module */
import { readIfPresent } from "../../base/files.ts";
import { normalMac } from "../../base/mac.ts";
import type { DnsmasqInstance } from "../../openwrt/dnsmasq.ts";
import { parseAddress } from "../../openwrt/networks.ts";
import { flagOf, sectionsOf, type UciConfig, wordsOf } from "../../openwrt/uci.ts";
import { hostsPath } from "./hosts_file.ts";

export interface OwnHost {
  /** Where the owner finds it. */
  readonly file: string;
  readonly macs: readonly string[];
  readonly address: string | undefined;
  /** In lower case. It is known only for a host in `/etc/config/dhcp`. */
  readonly name?: string;
}

/** A host in `/etc/config/dhcp` counts even before dnsmasq has read it. Throws a UserError. */
export function readOwnHosts(dhcp: UciConfig, instances: readonly DnsmasqInstance[]): OwnHost[] {
  const configured = sectionsOf(dhcp, "host")
    // The init script skips a host that has none of these.
    .filter(({ enable, ip, name, hostid }) => flagOf(enable, true) && (ip || name || hostid))
    .map(({ mac, ip, name }) => ({
      ...hostOf("/etc/config/dhcp", [...wordsOf(mac), ...wordsOf(ip)].join()),
      name: wordsOf(name)[0]?.toLowerCase(),
    }));
  return [...configured, ...instances.flatMap(hostsOfInstance)];
}

function hostsOfInstance({ options, confDir = "" }: DnsmasqInstance): OwnHost[] {
  return options.flatMap(([name, value]) => {
    if (name === "dhcp-host") return hostOf("dnsmasq's configuration", value);
    if (name === "read-ethers") return hostsIn("/etc/ethers");
    return name === "dhcp-hostsfile" && value !== hostsPath(confDir) ? hostsIn(value) : [];
  });
}

/** As in dnsmasq, a folder stands for the files in it. */
function hostsIn(path: string): OwnHost[] {
  const lines = (file: string) => readIfPresent(file)?.replace(/#.*/g, "").match(/.+/g) ?? [];
  let files = [path];
  try {
    files = [...Deno.readDirSync(path)].filter((it) => it.isFile).map((it) => `${path}/${it.name}`);
  } catch {
    // It is a plain file, or absent.
  }
  return files.flatMap((file) => lines(file).map((line) => hostOf(file, line)));
}

/** The fields of a line may come in any order, and each is known by its form. */
function hostOf(file: string, line: string): OwnHost {
  const fields = line.split(/[,\s]+/);
  const macs = fields.flatMap((field) => normalMac(field) ?? []);
  return { file, macs, address: fields.find(parseAddress) };
}
