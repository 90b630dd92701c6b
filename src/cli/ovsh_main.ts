/**
 * `ovsh` as a bundle of its own, which the launcher picks. Scripts call it often, and a start takes
 * longer the larger its bundle is.
 * @module
 */
import { ignoreDebuggerSignal } from "../base/signals.ts";
import { runCommandLine } from "./command_line.ts";
import * as ovsh from "./ovsh.ts";

ignoreDebuggerSignal();
Deno.exit(await runCommandLine(Deno.args, new Map([["ovsh", () => Promise.resolve(ovsh)]]), ""));
