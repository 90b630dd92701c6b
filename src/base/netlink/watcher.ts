/**
 * Tells its users that something has changed in the kernel's network state. It does not say what:
 * a user reads the whole state again, so a lost notice needs no special case.
 *
 * All users share one socket, which is open only while there are any.
 * @module
 */
import { errno, libc } from "../libc.ts";
import { checked, ENOBUFS } from "../linux.ts";
import { EPOLLIN, watch } from "../poller.ts";
import { openNetlinkSocket } from "./socket.ts";

/** The kernel's RTMGRP_* bits. */
const GROUP_BITS = {
  links: 0x1,
  neighbours: 0x4,
  tc: 0x8,
  addresses: 0x10 | 0x100,
  routes: 0x40 | 0x400,
};
export type NetlinkGroup = keyof typeof GROUP_BITS;

const ALL_GROUPS = -1;
/** The index of `nl_groups` in a `struct sockaddr_nl`, in 32-bit words. */
const NL_GROUPS = 2;

const users = new Set<{ readonly bits: number; wake(): void }>();
let socket: { readonly fd: number; onReady(): void } | undefined;
const address = new Int32Array(3);
const addressBytes = Int32Array.of(address.byteLength);
/** Reading the first byte of a notice discards the rest. */
const firstByte = new Uint8Array(1);

/**
 * Calls `wake` after each change in one of `groups`, until the returned function is called. There is
 * no delay, and all the notices that are waiting cause one call. `wake` must not throw.
 *
 * Call this before you first read the state, so that no change falls between the two. Throws a
 * SystemError.
 */
export function watchNetlink(groups: readonly NetlinkGroup[], wake: () => void): () => void {
  const user = { bits: groups.reduce((bits, group) => bits | GROUP_BITS[group], 0), wake };
  const stop = () => {
    if (users.delete(user)) updateSocket();
  };
  users.add(user);
  try {
    updateSocket();
  } catch (error) {
    stop();
    throw error;
  }
  return stop;
}

/** Subscribes the socket to exactly the groups that have users. */
function updateSocket(): void {
  if (users.size === 0) return closeSocket();
  if (socket === undefined) {
    socket = { fd: openNetlinkSocket(), onReady: wakeUsers };
    watch(socket, EPOLLIN, 0);
  }
  // A socket can be bound again with other groups, if it keeps its port id.
  checked("getsockname", libc.getsockname(socket.fd, address, addressBytes));
  address[NL_GROUPS] = [...users].reduce((bits, user) => bits | user.bits, 0);
  checked("bind", libc.bind(socket.fd, address, address.byteLength));
}

function closeSocket(): void {
  if (socket === undefined) return;
  watch(socket, 0, EPOLLIN);
  libc.close(socket.fd);
  socket = undefined;
}

function wakeUsers(): void {
  const changed = drain(socket!.fd);
  for (const { bits, wake } of users) {
    if (bits & changed) wake();
  }
}

/**
 * Discards the waiting notices, and returns the bits of their groups. After an overflow it reads on
 * to the end, because the kernel silently drops new notices until the queue is empty.
 */
function drain(fd: number): number {
  let changed = 0;
  while (true) {
    const received = libc.recvfrom(fd, firstByte, firstByte.length, 0, address, addressBytes);
    if (received >= 0) changed |= address[NL_GROUPS];
    else if (errno() === ENOBUFS) changed = ALL_GROUPS;
    else return changed;
  }
}
