/** The form that needs no compile step: the bundle, a Deno runtime and a launcher. @module */
import { v8Flags } from "../v8_flags.ts";
import { EXECUTABLE, packagingText, placeCopy, placeLink, placeText, READABLE } from "./files.ts";
import { wantedHeapMb } from "./heap_cap.ts";
import { shellQuote } from "./task.ts";

const LINK_NAMES = ["psm", "ovsh", "osps", "ovsdb-server", "ovsdb-tool"];

export interface LauncherForm {
  readonly bundle: string;
  readonly runtime: string;
  /** The absolute folder that holds bin/ and lib/ where the program runs. */
  readonly prefix: string;
  /** The folder that stands for / while the files are written. Default: / itself. */
  readonly root?: string;
  /** Where Deno keeps its code cache. Default: the user's own cache folder. */
  readonly cacheFolder?: string;
}

/** Writes PREFIX/bin/ovsagent and PREFIX/lib/ovsagent. */
export function placeLauncherForm(form: LauncherForm): void {
  const { root = "", prefix, cacheFolder = "" } = form;
  const library = `${prefix}/lib/ovsagent`;
  placeCopy(form.runtime, `${root}${library}/bin/ovsagent`, EXECUTABLE);
  for (const name of LINK_NAMES) placeLink("ovsagent", `${root}${library}/bin/${name}`);
  placeCopy(form.bundle, `${root}${library}/ovsagent.js`, READABLE);
  const launcher = packagingText("launcher.sh", {
    LIBRARY: shellQuote(library),
    CACHE: shellQuote(cacheFolder),
    HEAP_MB: wantedHeapMb(),
    V8_FLAGS: v8Flags("$heap_mb"),
  });
  placeText(launcher, `${root}${prefix}/bin/ovsagent`, EXECUTABLE);
}
