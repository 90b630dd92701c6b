/** Follows one of dnsmasq's lease files. @module */
import { type Clock, Timer } from "../../../base/clock.ts";
import { reasonOf } from "../../../base/errors.ts";
import { watchFile } from "../../../base/file_watcher.ts";
import { exists } from "../../../base/files.ts";
import { isDeviceMac, normalMac } from "../../../base/mac.ts";
import { folderOf } from "../../../base/paths.ts";
import { safeName } from "./join.ts";
import type { Lease } from "./lan_source.ts";
import { MAX_DEVICES } from "./lan_types.ts";

export type FileLease = Omit<Lease, "isElsewhere">;

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const MAX_LEASES = MAX_DEVICES;
/** dnsmasq writes the whole file in far less. */
const SETTLE_MS = 50;
/** After a read, the next waits this many times as long as it took. */
const REST_FACTOR = 20;
/** A lease is gone once two reads this far apart have missed it. */
const CONFIRM_MS = 1000;
/** A dnsmasq that is built for a router with no clock writes a lease's length in place of its end. */
const FIRST_DATE = 1e9;
const IPV4 = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?=\d)|$)){4}$/;
/** The server's DHCPv6 identity and leases, leases of other hardware than Ethernet, and extra data. */
const OTHER_LINE = /^(?:duid |vendorclass |agent-info |\d+ T?\d+ \S*:|\d+ [\da-f]{2}-\S* [\d.]+ )/;

/**
 * Passes each lease to `take`. A line is `EXPIRY MAC IP NAME CLIENT-ID`, with `*` for none. Returns
 * the number of the first line that cannot be read, if there is one.
 */
export function parseLeases(text: string, take: (lease: FileLease) => void): number | undefined {
  let firstBadLine: number | undefined;
  let lineNumber = 0;
  for (const [, line, ending] of text.matchAll(/([^\r\n]*)(\r\n?|\n|$)/g)) {
    lineNumber++;
    const fields = line.trim().split(/\s+/, 5);
    // The last line may be cut in the middle of its name.
    if (fields[0] === "" || fields[0].startsWith("#") || (!ending && fields.length < 5)) continue;
    const [expiry, hardware = "", address = "", name = "*"] = fields;
    const mac = normalMac(hardware);
    if (mac !== undefined && /^\d{1,15}$/.test(expiry) && IPV4.test(address)) {
      if (!isDeviceMac(mac)) continue;
      take({
        mac,
        // A part of a string would keep the whole file in memory.
        address: address.split(".").join("."),
        hostname: name === "*" ? "" : safeName(name),
        expires: Number(expiry) < FIRST_DATE ? 0 : Number(expiry),
      });
    } else if (!OTHER_LINE.test(fields.join(" "))) firstBadLine ??= lineNumber;
  }
  return firstBadLine;
}

/** dnsmasq truncates the file and writes it again in place, so any read may find it empty or cut. */
export class LeaseFile {
  /** By IP address. */
  readonly leases = new Map<string, FileLease>();
  problem: string | undefined;
  /** By IP address, when a read first missed the lease. */
  readonly #missedMs = new Map<string, number>();
  readonly #readTimer: Timer;
  readonly #confirmTimer: Timer;
  readonly #unwatch: () => void;
  #restUntilMs = 0;

  /** Reads the file at once. `wake` is called after each later read. */
  constructor(
    readonly path: string,
    private readonly clock: Clock,
    private readonly wake: () => void,
  ) {
    this.#readTimer = new Timer(clock);
    this.#confirmTimer = new Timer(clock);
    this.#unwatch = watchFile(path, () => this.#readSoon());
    this.#read();
  }

  close(): void {
    this.#unwatch();
    this.#readTimer.cancel();
    this.#confirmTimer.cancel();
  }

  #readSoon(): void {
    if (this.#readTimer.isRunning) return;
    this.#readTimer.start(Math.max(SETTLE_MS, this.#restUntilMs - this.clock.now()), () => {
      this.#read();
      this.wake();
    });
  }

  #read(): void {
    const startMs = this.clock.now();
    const text = this.#text();
    if (text === undefined) return;
    const found = new Set<string>();
    let isCrowded = false;
    const badLine = parseLeases(text, (lease) => {
      // When there are too many, those that came first keep their places.
      if (this.leases.size >= MAX_LEASES && !this.leases.has(lease.address)) isCrowded = true;
      else {
        this.leases.set(lease.address, lease);
        found.add(lease.address);
      }
    });
    if (badLine !== undefined) {
      this.problem = `${this.path}:${badLine} is not one of dnsmasq's leases, ` +
        "which are EXPIRY MAC IP NAME CLIENT-ID";
    }
    const hasFreed = this.#dropMissed(found, startMs);
    if (this.#missedMs.size > 0 || (isCrowded && hasFreed)) {
      this.#confirmTimer.start(CONFIRM_MS, () => this.#readSoon());
    }
    this.#restUntilMs = this.clock.now() + REST_FACTOR * (this.clock.now() - startMs);
  }

  /** Returns whether it dropped any. */
  #dropMissed(found: ReadonlySet<string>, nowMs: number): boolean {
    const { size } = this.leases;
    for (const address of this.leases.keys()) {
      const missedMs = this.#missedMs.get(address) ?? nowMs;
      this.#missedMs.delete(address);
      if (found.has(address)) continue;
      if (nowMs - missedMs >= CONFIRM_MS) this.leases.delete(address);
      else this.#missedMs.set(address, missedMs);
    }
    return this.leases.size < size;
  }

  /** Sets `problem`. Returns undefined if the file is there but cannot be read. */
  #text(): string | undefined {
    this.problem = undefined;
    const cannotRead = (why: string) => {
      this.problem = `cannot read the DHCP leases in ${this.path}: ${why}`;
      return undefined;
    };
    try {
      const { isFile, size } = Deno.statSync(this.path);
      if (!isFile) return cannotRead("it is not a regular file");
      if (size > MAX_FILE_BYTES) return cannotRead(`it is larger than ${MAX_FILE_BYTES >> 20} MiB`);
      return Deno.readTextFileSync(this.path);
    } catch (error) {
      if (!(error instanceof Deno.errors.NotFound)) return cannotRead(reasonOf(error));
      // dnsmasq creates the file when it starts, but not its folder.
      if (!exists(folderOf(this.path))) cannotRead("its folder does not exist");
      return "";
    }
  }
}
