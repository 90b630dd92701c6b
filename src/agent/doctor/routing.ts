/** Checks that the router forwards a LAN's traffic, translates its addresses and answers its DNS. @module */
import { readUci, type UciSection } from "../../openwrt/uci.ts";
import { failed, ok, skipped, type Verdict, warning } from "./finding.ts";
import { isOpenWrt, type Router, systemFile } from "./router.ts";
import { uplinkDevice } from "./wan.ts";

/** It is reserved for examples, and always has an address. */
const TEST_NAME = "example.net";
const DNS_MS = 4000;
const NO_UPLINK = "There is no way to the Internet";

/** The router's own side of a device's LAN. */
export interface Gateway {
  /** The interface that has the address: a bridge, or a VLAN device on one. */
  readonly device: string;
  readonly mac: string;
  readonly address: string;
}

export async function checkForwarding(router: Router, { device }: Gateway): Promise<Verdict> {
  const uplink = uplinkDevice();
  if (uplink === device) return skipped("Another router on the LAN leads to the Internet");
  if (systemFile(router, `/proc/sys/net/ipv4/conf/${device}/forwarding`) !== "1") {
    return failed(
      `The kernel forwards nothing from ${device}`,
      "run `sysctl -w net.ipv4.ip_forward=1`",
    );
  }
  if (!isOpenWrt(router) || uplink === undefined) return ok(`The kernel forwards from ${device}`);
  const sections = Object.values(await readUci(router.bus, "firewall") ?? {}) as UciSection[];
  const [from, to] = await Promise.all([device, uplink].map((it) => zoneOf(router, sections, it)));
  const isAllowed = sections.some((section) =>
    section.enabled !== "0" &&
    (section[".type"] === "forwarding" && [from, "*"].includes(section.src as string) &&
        [to, "*"].includes(section.dest as string) ||
      section[".type"] === "defaults" && section.forward === "ACCEPT")
  );
  if (isAllowed) return ok(`The firewall forwards from ${from ?? device} to ${to ?? uplink}`);
  const fix = "set that in LuCI, under Network, Firewall";
  if (from === undefined || to === undefined) {
    return failed(`${from === undefined ? device : uplink} is in no zone of the firewall`, fix);
  }
  return failed(`The firewall's zone ${from} may not forward to ${to}`, fix);
}

type InterfaceStatus = { interface: string; l3_device?: string; data?: { zone?: string } };

async function zoneOf({ bus }: Router, sections: UciSection[], device: string) {
  const all = (await bus.call("network.interface", "dump")).interface as InterfaceStatus[];
  const interfaces = all.filter(({ l3_device }) => l3_device === device);
  const names = [device, ...interfaces.map((it) => it.interface)];
  const zone = sections.find((section) =>
    section[".type"] === "zone" && [section.network, section.device].flat()
      .flatMap((list) => list?.split(" ") ?? []).some((name) => names.includes(name))
  );
  return zone?.name as string | undefined ?? interfaces.find((it) => it.data?.zone)?.data?.zone;
}

/** The parts of `nft --json list ruleset` that are read here. */
interface NftItem {
  readonly chain?: NftPlace & { name: string; type?: string; hook?: string };
  readonly rule?: NftPlace & { chain: string; expr: NftStatement[] };
}
type NftPlace = { family: string; table: string };
interface NftStatement {
  readonly match?: {
    op: string;
    left: { meta?: { key: string } };
    right: string | { set: string[] };
  };
  readonly jump?: { target: string };
  readonly goto?: { target: string };
  readonly xt?: { name: string } | null;
}

export async function checkNat(router: Router, gateway: Gateway): Promise<Verdict> {
  const uplink = uplinkDevice();
  if (uplink === undefined) return skipped(NO_UPLINK);
  if (uplink === gateway.device) return skipped("Another router on the LAN does it");
  const nft = await new Deno.Command("nft", { args: ["--json", "--terse", "list", "ruleset"] })
    .output();
  if (!nft.success) throw new Error(`nft: ${new TextDecoder().decode(nft.stderr).split("\n")[0]}`);
  const items: NftItem[] = JSON.parse(new TextDecoder().decode(nft.stdout)).nftables;
  if (translates(items, uplink)) return ok(`Addresses are translated on ${uplink}`);
  const text =
    `No rule of nftables translates addresses on ${uplink}, so answers may not come back`;
  return isOpenWrt(router)
    ? failed(
      text,
      "turn masquerading on for the WAN's zone, and run `/etc/init.d/firewall restart`",
    )
    : warning(text, "add a masquerade rule, unless the next router has a route to the LAN");
}

/** Whether some way from a NAT hook to a source translation is open to the device. */
export function translates(items: readonly NftItem[], device: string): boolean {
  const keyOf = ({ family, table }: NftPlace, chain: string) => `${family} ${table} ${chain}`;
  const reached = new Set(
    items.flatMap(({ chain }) =>
      chain?.type === "nat" && chain.hook === "postrouting" && chain.family !== "ip6"
        ? keyOf(chain, chain.name)
        : []
    ),
  );
  for (const key of reached) { // This also visits those that it adds.
    for (const { rule } of items) {
      if (!rule || keyOf(rule, rule.chain) !== key) continue;
      if (rule.expr.some((statement) => excludes(statement, device))) continue;
      for (const statement of rule.expr) {
        const next = statement.jump ?? statement.goto;
        if (next !== undefined) reached.add(keyOf(rule, next.target));
        if ("masquerade" in statement || "snat" in statement) return true;
        if (/^(MASQUERADE|SNAT)$/.test(statement.xt?.name ?? "")) return true;
      }
    }
  }
  return false;
}

function excludes({ match }: NftStatement, device: string): boolean {
  if (!/^oif(name)?$/.test(match?.left.meta?.key ?? "")) return false;
  const { op, right } = match!;
  const isNamed = (typeof right === "string" ? [right] : right.set).some((name) =>
    // The members of a named set are not listed, so it may have the device.
    name === device || name.startsWith("@") ||
    (name.endsWith("*") && device.startsWith(name.slice(0, -1)))
  );
  return isNamed === (op === "!=");
}

/** Asks the router's own DNS server, as the device would. */
export async function checkDns(router: Router, { address }: Gateway): Promise<Verdict> {
  const signal = AbortSignal.timeout(DNS_MS);
  const options = { nameServer: { ipAddr: address }, signal };
  const found = await Deno.resolveDns(`${TEST_NAME}.`, "A", options).catch(() => []);
  if (found.length > 0) return ok(`The DNS server at ${address} finds ${TEST_NAME}`);
  const text = `The DNS server at ${address} does not find ${TEST_NAME}`;
  if (uplinkDevice() === undefined) return failed(text, "bring the WAN up first");
  return isOpenWrt(router)
    ? failed(text, "run `/etc/init.d/dnsmasq restart`, and check the WAN's DNS servers")
    : warning(text, "start it, unless the LAN uses another");
}
