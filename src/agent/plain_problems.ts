/** Words problems and refusals for the page, whose reader knows no table and has no command line. @module */
import type { Problem } from "../manager/manager.ts";

/** What a kind of problem means for the home, where its own text does not say. */
const MEANINGS: Partial<Record<string, string>> = {
  restore: "some stored settings may be missing",
  persist: "changes may not be stored",
  tags: "a rule does not match all that it should",
  wan: "the stored WAN settings do not work",
  forwards: "a port forward is not in force",
  reservations: "a fixed address is not in force",
};

/** Advice for the command line, and what takes its place. What only a file's edit can fix stays. */
const REWORDINGS: readonly (readonly [RegExp, string])[] = [
  [
    /`flow detach` has (.*) until the agent next starts/,
    "a command has $1, until you restart ovsagent under System, Startup",
  ],
  [/; until flash can be written, .*/, "; if flash is full, make space under System, Software"],
  [/(has not reloaded); see "fw4 check"/, "$1; restart firewall under System, Startup"],
  [/; see "fw4 check"/, "; an error in the router's own nftables files can cause that"],
  [/; set "forwards": true .*/, "; use Network, Firewall, Port Forwards instead"],
  [/; set "reservations": true .*/, "; use the static leases under Network, DHCP instead"],
  [/; see "ovsagent settings"/, "; open its device under Devices to see why"],
  [/; see the log$/, "; look under Status, System Log"],
  // The rest have no equal in LuCI: a command to run next, or a rule's uuid.
  [/[;:] (see|run|check the rows, and then run) "ovsagent .*/, ""],
  [/ \((see ovsagent|Openflow_Config) .*/, ""],
];

export function withPlainAdvice(text: string): string {
  return REWORDINGS.reduce((rest, [advice, plain]) => rest.replace(advice, plain), text);
}

export function inPlainWords({ kind, text }: Problem): Problem {
  const cause = withPlainAdvice(text);
  return { kind, text: MEANINGS[kind] === undefined ? cause : `${MEANINGS[kind]}: ${cause}` };
}
