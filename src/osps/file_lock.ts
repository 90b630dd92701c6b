/**
 * Whole-file `fcntl` locks, which OpenSync's managers take and `flock` does not see. These are the
 * kind that belongs to one descriptor: it conflicts with theirs all the same, and is not lost when
 * the process closes another descriptor of the file.
 * @module
 */
import { describeErrno, errno, openLibc } from "../base/libc.ts";
import { encodeUtf8 } from "../base/text.ts";

const O_RDONLY = 0, O_RDWR = 2, O_CLOEXEC = 0o2000000;
const F_OFD_SETLK = 37, F_RDLCK = 0, F_WRLCK = 1;
const ENOENT = 2, EAGAIN = 11, EACCES = 13;
const STRUCT_FLOCK_BYTES = 32;

const libc = openLibc({
  open: { parameters: ["buffer", "i32"], result: "i32" },
  fcntl: { parameters: ["i32", "i32", "buffer"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
});

/** Returns what releases the lock, or undefined if the file is taken or has just gone. */
export function tryLock(path: string, exclusive: boolean): (() => void) | undefined {
  const descriptor = libc.open(
    encodeUtf8(`${path}\0`),
    (exclusive ? O_RDWR : O_RDONLY) | O_CLOEXEC,
  );
  const request = new Int16Array(STRUCT_FLOCK_BYTES / 2);
  request[0] = exclusive ? F_WRLCK : F_RDLCK;
  if (descriptor >= 0 && libc.fcntl(descriptor, F_OFD_SETLK, request) === 0) {
    return () => void libc.close(descriptor);
  }
  const code = errno();
  if (descriptor >= 0) libc.close(descriptor);
  if (descriptor >= 0 ? code === EAGAIN || code === EACCES : code === ENOENT) return undefined;
  throw new Error(describeErrno(code));
}
