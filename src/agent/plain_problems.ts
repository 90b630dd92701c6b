/** Words the problems for the page, whose reader knows no table and has no command line. @module */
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

/** The end of a text, if it names a command to run next, or a rule by its uuid. */
const FOR_THE_COMMAND_LINE = [
  /; (see|run|check the rows, and then run) "(ovsagent|fw4) .*/,
  / \((see ovsagent|Openflow_Config) .*/,
];

export function inPlainWords({ kind, text }: Problem): Problem {
  const cause = FOR_THE_COMMAND_LINE.reduce((rest, end) => rest.replace(end, ""), text);
  return { kind, text: MEANINGS[kind] === undefined ? cause : `${MEANINGS[kind]}: ${cause}` };
}
