/** Reads the owner's settings in `/etc/config`. We never write them. @module */
import { UserError } from "../base/errors.ts";
import type { Bus } from "./ubus/bus.ts";
import { UbusError } from "./ubus/error.ts";

/** A section's options. UCI has only text and lists of text. The member `.type` is its type. */
export type UciSection = Readonly<Record<string, string | readonly string[] | undefined>>;
/** The sections of one file, by name. */
export type UciConfig = Readonly<Record<string, UciSection | undefined>>;

/** Every OpenWrt with firewall4 has ucode and its UCI module. */
const UCODE = "/usr/bin/ucode";
const PRINT_CONFIG = 'printf("%J", require("uci").cursor().get_all(ARGV[0]))';

/**
 * Asks rpcd, which costs no process. An image without LuCI has no rpcd, so ucode is asked there.
 * Returns undefined if neither can read the file.
 */
export async function readUci(bus: Bus, config: string): Promise<UciConfig | undefined> {
  try {
    return (await bus.call("uci", "get", { config })).values as UciConfig | undefined;
  } catch (error) {
    if (!(error instanceof UbusError)) throw error;
    return await readWithUcode(config);
  }
}

/** Like `readUci`, but rejects with a UserError. */
export async function requireUci(bus: Bus, config: string): Promise<UciConfig> {
  const sections = await readUci(bus, config);
  if (sections === undefined) throw new UserError(`cannot read /etc/config/${config}`);
  return sections;
}

export function sectionsOf(config: UciConfig, type: string): UciSection[] {
  return Object.values(config).filter((it): it is UciSection => it?.[".type"] === type);
}

/** The items of an option, which may be a list, or one text with spaces between them. */
export function wordsOf(option: UciSection[string]): string[] {
  return [option ?? []].flat().flatMap((item) => item.split(/\s+/)).filter(Boolean);
}

export function flagOf(option: UciSection[string], byDefault: boolean): boolean {
  if (option === undefined) return byDefault;
  return ["1", "on", "true", "yes", "enabled"].includes(String(option));
}

async function readWithUcode(config: string): Promise<UciConfig | undefined> {
  try {
    const { stdout } = await new Deno.Command(UCODE, { args: ["-e", PRINT_CONFIG, config] })
      .output();
    return JSON.parse(new TextDecoder().decode(stdout)) ?? undefined;
  } catch {
    // There is no ucode off OpenWrt, and a router that is short of memory cannot start it.
    return undefined;
  }
}
