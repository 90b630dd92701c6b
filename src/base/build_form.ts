/** How this copy of the program was built, as its command line shows. @module */

/** This process's command line as the kernel has it, starting with the program's name. */
export function processArguments(): string[] {
  return Deno.readTextFileSync("/proc/self/cmdline").split("\0").slice(0, -1);
}

/** The arguments that went to Deno and not to us: `run`, its flags and the main module. */
export function runtimeArguments(): string[] {
  const words = processArguments();
  return words.slice(1, words.length - Deno.args.length);
}

/** Deno 1.41 has no flag for this, but only in a compiled binary does Deno take no arguments. */
export function isCompiled(): boolean {
  return runtimeArguments().length === 0;
}

export function buildForm(): string {
  if (isCompiled()) return "compiled";
  return Deno.mainModule.endsWith(".js") ? "bundle and runtime" : "source";
}
