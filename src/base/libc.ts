/** The C library, for the system calls that Deno lacks. @module */

/**
 * Every function that we call. Deno 1 binds them all at the start, so each must be in `libc.so.6`
 * itself, on x86-64 and on aarch64.
 */
const SIGNATURES = {
  // Errors
  __errno_location: { parameters: [], result: "pointer" },
  strerror: { parameters: ["i32"], result: "pointer" },

  // Files and descriptors
  access: { parameters: ["buffer", "i32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
  dup3: { parameters: ["i32", "i32", "i32"], result: "i32" },
  fchmod: { parameters: ["i32", "u32"], result: "i32" },
  fchown: { parameters: ["i32", "u32", "u32"], result: "i32" },
  fcntl: { parameters: ["i32", "i32", "buffer"], result: "i32" },
  flock: { parameters: ["i32", "i32"], result: "i32" },
  getdtablesize: { parameters: [], result: "i32" },
  inotify_add_watch: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  inotify_init1: { parameters: ["i32"], result: "i32" },
  inotify_rm_watch: { parameters: ["i32", "i32"], result: "i32" },
  open: { parameters: ["buffer", "i32", "u32"], result: "i32" },
  read: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  statvfs: { parameters: ["buffer", "buffer"], result: "i32" },

  // Sockets
  accept4: { parameters: ["i32", "buffer", "buffer", "i32"], result: "i32" },
  bind: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  connect: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  getsockname: { parameters: ["i32", "buffer", "buffer"], result: "i32" },
  getsockopt: { parameters: ["i32", "i32", "i32", "buffer", "buffer"], result: "i32" },
  if_nametoindex: { parameters: ["buffer"], result: "u32" },
  inet_ntop: { parameters: ["i32", "buffer", "buffer", "u32"], result: "pointer" },
  inet_pton: { parameters: ["i32", "buffer", "buffer"], result: "i32" },
  ioctl: { parameters: ["i32", "u32", "buffer"], result: "i32" },
  listen: { parameters: ["i32", "i32"], result: "i32" },
  recv: { parameters: ["i32", "buffer", "u32", "i32"], result: "i32" },
  recvfrom: { parameters: ["i32", "buffer", "u32", "i32", "buffer", "buffer"], result: "i32" },
  recvmmsg: { parameters: ["i32", "buffer", "u32", "i32", "pointer"], result: "i32" },
  send: { parameters: ["i32", "buffer", "u32", "i32"], result: "i32" },
  sendmmsg: { parameters: ["i32", "buffer", "u32", "i32"], result: "i32" },
  sendto: { parameters: ["i32", "buffer", "u32", "i32", "buffer", "u32"], result: "i32" },
  setsockopt: { parameters: ["i32", "i32", "i32", "buffer", "u32"], result: "i32" },
  shutdown: { parameters: ["i32", "i32"], result: "i32" },
  socket: { parameters: ["i32", "i32", "i32"], result: "i32" },

  // Waiting
  adjtimex: { parameters: ["buffer"], result: "i32" },
  clock_gettime: { parameters: ["i32", "buffer"], result: "i32" },
  epoll_create1: { parameters: ["i32"], result: "i32" },
  epoll_ctl: { parameters: ["i32", "i32", "i32", "buffer"], result: "i32" },
  epoll_wait: { parameters: ["i32", "buffer", "i32", "i32"], result: "i32" },
  epollWaitOffThread: {
    name: "epoll_wait",
    parameters: ["i32", "buffer", "i32", "i32"],
    result: "i32",
    nonblocking: true,
  },
  eventfd: { parameters: ["u32", "i32"], result: "i32" },
  eventfd_read: { parameters: ["i32", "buffer"], result: "i32" },
  eventfd_write: { parameters: ["i32", "u64"], result: "i32" },
  poll: { parameters: ["buffer", "u32", "i32"], result: "i32" },

  // Memory
  malloc_trim: { parameters: ["u32"], result: "i32" },
  mallopt: { parameters: ["i32", "i32"], result: "i32" },
  mmap: { parameters: ["pointer", "usize", "i32", "i32", "i32", "i64"], result: "pointer" },
  munmap: { parameters: ["buffer", "usize"], result: "i32" },

  // The process and its user
  execv: { parameters: ["buffer", "buffer"], result: "i32" },
  setenv: { parameters: ["buffer", "buffer", "i32"], result: "i32" },
  unsetenv: { parameters: ["buffer"], result: "i32" },
  getauxval: { parameters: ["u32"], result: "pointer" },
  getgrnam: { parameters: ["buffer"], result: "pointer" },
  getpwnam: { parameters: ["buffer"], result: "pointer" },
  initgroups: { parameters: ["buffer", "u32"], result: "i32" },
  setgid: { parameters: ["u32"], result: "i32" },
  setsid: { parameters: [], result: "i32" },
  setuid: { parameters: ["u32"], result: "i32" },
  signal: { parameters: ["i32", "usize"], result: "void" },
  sigprocmask: { parameters: ["i32", "buffer", "pointer"], result: "void" },

  // With the arguments of bpf(2), which glibc does not wrap
  syscall: { parameters: ["i32", "i32", "buffer", "u32"], result: "i32" },
} as const satisfies Deno.ForeignLibraryInterface;

/**
 * A binding is fast, but the runtime compiles code for each, which takes as long as some hundred
 * calls through a pointer. Most functions are never called that often.
 */
const CALLS_BEFORE_BINDING = 100;

export const libc = openLibc();

function openLibc(): Deno.DynamicLibrary<typeof SIGNATURES>["symbols"] {
  // Deno 1 cannot bind once the working directory has been removed.
  if (Deno.version.deno.startsWith("1.")) return Deno.dlopen("libc.so.6", SIGNATURES).symbols;
  const unbound: Record<string, unknown> = {};
  const bound = Object.create(unbound);
  for (const [name, signature] of Object.entries<Deno.ForeignFunction>(SIGNATURES)) {
    let pointer: Deno.UnsafeFnPointer<Deno.ForeignFunction> | undefined;
    let calls = 0;
    unbound[name] = (...args: never[]) => {
      if (++calls === CALLS_BEFORE_BINDING) {
        const value = Deno.dlopen("libc.so.6", { [name]: signature }).symbols[name];
        Object.defineProperty(bound, name, { value });
      }
      pointer ??= new Deno.UnsafeFnPointer(addressOf(signature.name ?? name), signature);
      return pointer.call(...args);
    };
  }
  return bound;
}

function addressOf(name: string): Deno.PointerObject<Deno.ForeignFunction> {
  const { symbols } = Deno.dlopen("libc.so.6", { address: { name, type: "pointer" } });
  return symbols.address as Deno.PointerObject<Deno.ForeignFunction>;
}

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
