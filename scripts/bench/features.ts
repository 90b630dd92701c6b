/** What each feature costs on a small router's rows, and on ten times as many. @module */
import { print } from "../../src/base/output.ts";
import { readCaseOptions } from "./ovsdb/case_options.ts";
import { FilledAgent } from "./features/agent.ts";
import { CASES } from "./features/cases.ts";
import { tableRow } from "./ovsdb/figures.ts";

const SIZES = [500, 5000];
const WIDTHS = [50, 10, 10, 10];

export async function run(args: string[]): Promise<void> {
  const options = await readCaseOptions("features", args);
  if (options === undefined) return;
  const { program, isWanted } = options;
  await using small = await FilledAgent.start(program, SIZES[0]);
  await using large = await FilledAgent.start(program, SIZES[1]);
  print("Processor time in ms, of the agent and of any command.\n");
  print(tableRow(["", ...SIZES.map((size) => `${size} rows`), "growth"], WIDTHS));
  for (const [name, measure] of Object.entries(CASES)) {
    if (!isWanted(name)) continue;
    const times = [await measure(small), await measure(large)];
    const cells = [...times.map((ms) => ms.toFixed(2)), (times[1] / times[0]).toFixed(1)];
    print(tableRow([name, ...cells], WIDTHS));
  }
}
