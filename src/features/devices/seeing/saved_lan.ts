/** The two files in `runDir` that carry the list of devices and their traffic across a restart. @module */
import { removeIfPresent, replaceFile } from "../../../base/files.ts";
import { RunFile } from "../../../base/run_file.ts";
import type { SavedRoster } from "./roster.ts";
import type { SavedTraffic } from "./traffic.ts";

/** `dateMs` is the date at the traffic's `timeMs`, so that the next run knows how long ago that was. */
type DatedTraffic = SavedTraffic & { readonly dateMs: number };

const NEWLINE = 10;

export class SavedLan {
  readonly roster: RunFile<SavedRoster>;
  /** A line of JSON, and then the history's bytes. */
  readonly #trafficPath: string;

  constructor(runDir: string) {
    this.roster = new RunFile(`${runDir}/devices`);
    this.#trafficPath = `${runDir}/devices-traffic`;
  }

  /** Returns undefined if the file is absent or garbled. */
  readTraffic(): [DatedTraffic, history: Uint8Array] | undefined {
    try {
      const bytes = Deno.readFileSync(this.#trafficPath);
      const end = bytes.indexOf(NEWLINE);
      const { historyBytes, ...head } = JSON.parse(
        new TextDecoder().decode(bytes.subarray(0, end)),
      );
      return historyBytes === bytes.length - end - 1 ? [head, bytes.subarray(end + 1)] : undefined;
    } catch {
      return undefined;
    }
  }

  /** Throws a UserError. */
  writeTraffic(traffic: DatedTraffic, history: Uint8Array): void {
    const head = JSON.stringify({ ...traffic, historyBytes: history.length });
    replaceFile(this.#trafficPath, `${head}\n`, history);
  }

  remove(): void {
    this.roster.remove();
    removeIfPresent(this.#trafficPath);
  }
}
