/** The command line of a benchmark that is a list of named cases. @module */
import { parseOptions } from "../../../src/base/options.ts";
import { print } from "../../../src/base/output.ts";
import { installAgent } from "./servers.ts";

export interface CaseOptions {
  /** The ovsagent to time. */
  readonly program: string;
  isWanted(caseName: string): boolean;
}

/** Returns undefined if it has printed the help. */
export async function readCaseOptions(
  benchmark: string,
  args: string[],
): Promise<CaseOptions | undefined> {
  const { values } = parseOptions(args, {
    only: { type: "string", default: "" },
    program: { type: "string" },
    help: { type: "boolean" },
  });
  if (values.help) {
    return void print(`Usage: deno task bench ${benchmark} [--only PATTERN] [--program FILE]

--only runs the cases whose names match PATTERN.
`);
  }
  const pattern = new RegExp(values.only);
  const program = values.program ?? await installAgent();
  return { program, isWanted: (caseName) => pattern.test(caseName) };
}
