/** `ovsagent devices reserve`, `forward` and `unforward` @module */
import type { JsonObject } from "../../../base/json/json.ts";
import { usageError } from "../../../base/tool.ts";
import { callAgent, printResult } from "../../../client/commands.ts";
import type { FeatureInvocation } from "../../../manager/feature.ts";
import { SETTINGS_COMMANDS } from "./feature.ts";
import { renderSettingsChange } from "./render.ts";

interface Context extends FeatureInvocation {
  readonly options: { readonly json?: boolean; readonly udp?: boolean };
}

export const SETTINGS_SUBCOMMANDS = {
  reserve: {
    usage: "WHO [ADDRESS]",
    options: ["json"],
    run: (context: Context, who: string, ip_addr?: string) =>
      change(context, "reserve", ip_addr === undefined ? { who } : { who, ip_addr }),
  },
  forward: {
    usage: "WHO PORT[:INSIDE]",
    options: ["json", "udp"],
    run(context: Context, who: string, ports: string) {
      const [outside, inside = outside] = ports.split(/:(.*)/s);
      return change(context, "forward", {
        who,
        ...portOf(context, outside),
        dst_port: parsePort(inside),
      });
    },
  },
  unforward: {
    usage: "WHO PORT",
    options: ["json", "udp"],
    // The inside port is not needed, but one that is left from the `forward` line does no harm.
    run: (context: Context, who: string, ports: string) =>
      change(context, "unforward", { who, ...portOf(context, ports.split(":")[0]) }),
  },
} as const;

async function change(
  { config, options }: Context,
  name: "reserve" | "forward" | "unforward",
  args: JsonObject,
): Promise<void> {
  const result = await callAgent(config().controlSocket, SETTINGS_COMMANDS[name], args);
  printResult(result, options, renderSettingsChange);
}

function portOf({ options }: Context, typed: string) {
  return { protocol: options.udp ? "udp" : "tcp", src_port: parsePort(typed) };
}

function parsePort(typed: string): number {
  if (/^\d{1,5}$/.test(typed) && +typed >= 1 && +typed <= 65_535) return Number(typed);
  throw usageError(`a port is one number from 1 to 65535, not "${typed}"`);
}
