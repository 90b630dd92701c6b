/** The C library, for the system calls that Deno lacks. @module */

export function openLibc<const S extends Deno.ForeignLibraryInterface>(
  symbols: S,
): Deno.DynamicLibrary<S>["symbols"] {
  return Deno.dlopen("libc.so.6", symbols).symbols;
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
