/** Lock files that interlock with those of C programs, which use `fcntl` and not `flock`. @module */
import { UserError } from "./errors.ts";
import { describeErrno, errno, openLibc } from "./libc.ts";
import { encodeUtf8 } from "./text.ts";

const libc = openLibc({
  open: { parameters: ["buffer", "i32", "u32"], result: "i32" },
  fcntl: { parameters: ["i32", "i32", "buffer"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
});
const O_RDWR = 2, O_CREAT = 0o100, O_CLOEXEC = 0o2000000;
/** Held by the descriptor, so it also excludes a second user within this process. */
const F_OFD_SETLK = 37;
const F_WRLCK = 1, EAGAIN = 11;

/** Creates and locks `path`. Gives the function that unlocks it, or undefined if it is taken. */
export function tryLockFile(path: string): (() => void) | undefined {
  const wholeFile = new Uint8Array(32); // struct flock
  wholeFile[0] = F_WRLCK;
  const fd = libc.open(encodeUtf8(`${path}\0`), O_RDWR | O_CREAT | O_CLOEXEC, 0o600);
  if (fd >= 0 && libc.fcntl(fd, F_OFD_SETLK, wholeFile) === 0) return () => void libc.close(fd);
  const code = errno();
  if (fd >= 0) libc.close(fd);
  if (code === EAGAIN) return undefined;
  throw new UserError(`cannot lock ${path}: ${describeErrno(code)}`);
}
