/** The C library, for the system calls that Deno lacks. @module */

type Symbols<S extends Deno.ForeignLibraryInterface> = Deno.DynamicLibrary<S>["symbols"];

/** Binds each function when it is first used, since the runtime compiles code for every binding. */
export function openLibc<const S extends Deno.ForeignLibraryInterface>(symbols: S): Symbols<S> {
  // Deno 1 cannot bind once the working directory has been removed.
  if (Deno.version.deno.startsWith("1.")) return Deno.dlopen("libc.so.6", symbols).symbols;
  const unbound = {};
  const bound = Object.create(unbound);
  for (const [name, signature] of Object.entries(symbols)) {
    Object.defineProperty(unbound, name, {
      get() {
        const value = Deno.dlopen("libc.so.6", { [name]: signature }).symbols[name];
        Object.defineProperty(bound, name, { value });
        return value;
      },
    });
  }
  return bound;
}

const libc = openLibc({
  __errno_location: { parameters: [], result: "pointer" },
  strerror: { parameters: ["i32"], result: "pointer" },
});
const errnoCell = new Int32Array(
  Deno.UnsafePointerView.getArrayBuffer(libc.__errno_location()!, 4),
);

/** This thread's errno. Read it right after the call that failed. */
export function errno(): number {
  return errnoCell[0];
}

export function describeErrno(code: number): string {
  return Deno.UnsafePointerView.getCString(libc.strerror(code)!);
}
