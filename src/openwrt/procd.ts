/** procd, which runs OpenWrt's services. Each function rejects with a UbusError. @module */
import type { Bus, Table, Value } from "./ubus/bus.ts";

/**
 * Returns one type of a service's data: settings in RAM that other programs read. They outlast the
 * agent and the owner's `uci commit`, but not a reboot.
 */
export async function getServiceData(
  bus: Bus,
  name: string,
  type: string,
): Promise<Value | undefined> {
  const service = (await bus.call("service", "get_data", { name, type }))[name] as
    | Table
    | undefined;
  // OpenWrt 25 shows a service's own data as that of an instance "*".
  return ((service?.["*"] ?? service) as Table | undefined)?.[type];
}

/** Replaces the data of a service that has no process. procd then reloads those that read it. */
export async function setServiceData(bus: Bus, name: string, data: Table): Promise<void> {
  await bus.call("service", "set", { name, data });
  // Deleting the service alone would reload nobody.
  if (Object.keys(data).length === 0) await bus.call("service", "delete", { name });
}

/** Has procd reload the services that read `/etc/config/CONFIG`, as `reload_config` would. */
export async function announceConfigChange(bus: Bus, config: string): Promise<void> {
  await bus.call("service", "event", { type: "config.change", data: { package: config } });
}

/** The instance must be running: procd would otherwise signal whatever has its last pid now. */
export async function signalInstance(
  bus: Bus,
  name: string,
  instance: string,
  signal: "SIGHUP" | "SIGTERM",
): Promise<void> {
  await bus.call("service", "signal", { name, instance, signal: signal === "SIGHUP" ? 1 : 15 });
}

/** Starts a service's instances that have exited, without waiting for their respawn. */
export async function spawnInstances(bus: Bus, name: string): Promise<void> {
  await bus.call("service", "state", { name, spawn: true });
}

/** Calls `wake` when the service, or one of its instances, has started or stopped. Returns the undo. */
export function watchService(bus: Bus, name: string, wake: () => void): () => void {
  return bus.subscribe("service", (_, { service }) => {
    if (service === name) wake();
  });
}
