/** Finds out from the loaded rules of nftables whether addresses are translated. @module */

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

export async function isTranslatedOn(device: string): Promise<boolean> {
  const nft = await new Deno.Command("nft", { args: ["--json", "--terse", "list", "ruleset"] })
    .output();
  if (!nft.success) throw new Error(`nft: ${new TextDecoder().decode(nft.stderr).split("\n")[0]}`);
  return translates(JSON.parse(new TextDecoder().decode(nft.stdout)).nftables, device);
}

/** Whether some way from a NAT hook to a source translation is open to the device. */
function translates(items: readonly NftItem[], device: string): boolean {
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
      if (rule.expr.some((it) => excludes(it, device) || isForIpv6(it))) continue;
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

/** A zone with `masq6` has such a rule. */
function isForIpv6({ match }: NftStatement): boolean {
  return match?.left.meta?.key === "nfproto" && (match.right === "ipv6") === (match.op === "==");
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
