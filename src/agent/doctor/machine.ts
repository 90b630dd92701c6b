/** Checks of the machine: its kernel, the runtime, flash, memory and the clock. @module */
import { buildForm } from "../../base/build_form.ts";
import { availableBytes, whyNotWritable } from "../../base/file_system.ts";
import { nearestExisting, realLocation, sizeOf } from "../../base/files.ts";
import { readTimeZone } from "../../base/time_zone.ts";
import { VERSION } from "../../base/version.ts";
import { systemTime } from "../../features/devices/deciding/router_time.ts";
import { type AccessColumns, CONFIG_TABLE, GROUP_TABLE } from "../../features/devices/tables.ts";
import { readIdentity } from "../../features/router_state/identity.ts";
import { hasTls } from "../../net/tls_settings.ts";
import { AGENT_STORE_NAME, storeFolder } from "../../osps/stores.ts";
import { failed, faultsOr, ok, type Verdict, warning } from "./finding.ts";
import {
  isOpenWrt,
  kernelBridges,
  type Machine,
  type Router,
  rowsOf,
  systemFile,
} from "./router.ts";

const MIB = 1024 * 1024;
/** The first kernel whose verifier accepts the rules' program. */
const OLDEST_KERNEL = [6, 1];
/** As in install.sh. A prune also needs space for a second copy of the store. */
const FLASH_RESERVE_BYTES = 2 * MIB;
/** With less than this available, a router cannot start a command beside the agent. */
const LEAST_RAM_BYTES = 24 * MIB;
const NEARLY_FULL = 0.9;
/** The program is younger than this, so an earlier date cannot be right. */
const EARLIEST_DATE = Date.UTC(2026, 0, 1);

/** The serial number and the host name are left out, since this goes into reports. */
export function checkSystem(machine: Machine): Verdict {
  const { model, firmware } = readIdentity(machine.root);
  const cores = `${navigator.hardwareConcurrency} ${Deno.build.arch} cores`;
  return ok([firmware, model, cores].filter(Boolean).join(", "));
}

export function checkKernel(router: Router): Verdict[] {
  const release = systemFile(router, "/proc/sys/kernel/osrelease");
  const [major, minor] = release.split(".").map((part) => parseInt(part));
  const isTooOld = (major - OLDEST_KERNEL[0] || minor - OLDEST_KERNEL[1]) < 0;
  const hasNoJit = systemFile(router, "/proc/sys/net/core/bpf_jit_enable") === "0";
  const faults = kernelBridges(router).length === 0 ? [] : [
    isTooOld && failed(
      `Linux ${release} is too old for a kernel bridge, which needs ${OLDEST_KERNEL.join(".")}`,
      "install OpenWrt 24.10 or later",
    ),
    hasNoJit && warning(
      "The kernel's compiler for BPF is off, so the rules run slowly",
      "run `sysctl -w net.core.bpf_jit_enable=1`, and restart the agent",
    ),
  ];
  return faultsOr(faults, `Linux ${release}`);
}

export function checkRuntime({ config }: Router): Verdict {
  const text = `ovsagent ${VERSION} (${buildForm()}) on Deno ${Deno.version.deno}`;
  if (hasTls() || config.tls === undefined) return ok(text);
  return failed(`${text}, which has no usable TLS`, "install it with `deploy --no-compile`");
}

export function checkFlash(router: Router): Verdict[] {
  const { stateDir, runDir } = router.config;
  const folder = nearestExisting(stateDir);
  const whyNot = whyNotWritable(folder);
  const free = availableBytes(folder);
  const storeBytes = sizeOf(
    `${storeFolder(stateDir, { preserved: true }).path}/${AGENT_STORE_NAME}`,
  );
  const makeSpace = "remove packages or files that the router does not need";
  return faultsOr([
    whyNot !== undefined && failed(
      `Nothing can be stored in ${stateDir}: ${whyNot}`,
      "make it writable for the agent's user. `dmesg` says why a file system became read-only",
    ),
    isInRam(router, folder) && (isOpenWrt(router) ? failed : warning)(
      `${stateDir} is in RAM, so a reboot loses the persistent rows`,
      'set "stateDir" to a folder on flash. If it is one, the overlay is not mounted: see `dmesg`',
    ),
    whyNot === undefined && free < FLASH_RESERVE_BYTES + 2 * storeBytes &&
    (free <= storeBytes + 4096 ? failed : warning)(
      `${stateDir} has only ${inUnits(free)} free, so changes may be refused`,
      makeSpace,
    ),
    isOpenWrt(router) && !isInRam(router, nearestExisting(runDir)) && warning(
      `${runDir} is on flash, so every transaction wears it`,
      'set "runDir" to a folder under /var/run',
    ),
  ], `${inUnits(free)} free in ${stateDir}; the stored rows take ${inUnits(storeBytes)}`);
}

export function checkMemory(router: Router): Verdict[] {
  const meminfo = systemFile(router, "/proc/meminfo");
  const [total, available] = ["MemTotal", "MemAvailable"].map((name) =>
    1024 * Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(meminfo)?.[1])
  );
  const text = `${inUnits(available)} of ${inUnits(total)} available`;
  const { database, loweredLimits = [] } = router.agent?.status ?? {};
  const larger = 'raise limits.databaseBytes: see "A larger database" in the manual';
  return faultsOr([
    available < LEAST_RAM_BYTES &&
    warning(`Only ${text}`, "stop a service, or delete files from /tmp, which is in RAM"),
    database && database.bytes > NEARLY_FULL * database.maxBytes && warning(
      `The rows take ${inUnits(database.bytes)} of the ${inUnits(database.maxBytes)} allowed`,
      `delete rows, or ${larger}`,
    ),
    ...loweredLimits.map((line) => warning(line, 'see "A larger database" in the manual')),
  ], text);
}

export function checkClock(router: Router): Verdict[] {
  const now = Date.now();
  const offset = readTimeZone()?.offsetAt(now / 1000) ?? 0;
  const time = new Date(now + 1000 * offset).toISOString().slice(0, 16).replace("T", " ");
  const zone = offset === 0 ? "UTC" : `UTC${offset > 0 ? "+" : ""}${offset / 3600}`;
  const fix = isOpenWrt(router)
    ? "give the router a way to the Internet, and run `/etc/init.d/sysntpd restart`"
    : "set the date, or start an NTP client";
  const fault = now < EARLIEST_DATE
    ? failed(`The date is ${time}, so certificates are refused and schedules are wrong`, fix)
    : !systemTime.isSet() && warning(`NTP has not set the clock, which says ${time}`, fix);
  const hasSchedules = [CONFIG_TABLE, GROUP_TABLE].some((table) =>
    rowsOf<AccessColumns>(router, table).some(({ schedule }) => schedule.length > 0)
  );
  const isDefaultZone = isOpenWrt(router) && systemFile(router, "/etc/TZ") === "UTC";
  return faultsOr([
    fault,
    hasSchedules && isDefaultZone &&
    warning("No time zone is set, so schedules follow UTC", "set it in LuCI, under System"),
  ], `It is ${time}, ${zone}`);
}

/** OpenWrt keeps its overlay in RAM, under /tmp/root, while it cannot mount the flash. */
function isInRam(machine: Machine, path: string): boolean {
  const place = `${realLocation(path)}/`;
  const mounts = systemFile(machine, "/proc/self/mounts").split("\n").map((line) => line.split(" "))
    .filter(([, point = "?"]) => place.startsWith(point === "/" ? point : `${point}/`));
  // The sort is stable, so the later of two mounts on one folder comes last.
  const [source, , type] = mounts.sort((a, b) => a[1].length - b[1].length).at(-1) ?? [];
  return type === "tmpfs" || type === "ramfs" || source === "overlayfs:/tmp/root";
}

function inUnits(bytes: number): string {
  if (bytes < MIB) return `${Math.ceil(bytes / 1024)} KiB`;
  return bytes < 10_240 * MIB
    ? `${Math.round(bytes / MIB)} MiB`
    : `${Math.round(bytes / 1024 / MIB)} GiB`;
}
