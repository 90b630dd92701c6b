/** netifd, OpenWrt's network daemon, as the WAN manager reads and drives it over ubus. @module */
import type { Clock } from "../../base/clock.ts";
import { watchNetworks } from "../../openwrt/networks.ts";
import type { Bus, Table } from "../../openwrt/ubus/bus.ts";
import { STATUS, UbusError } from "../../openwrt/ubus/error.ts";
import { readUci, type UciConfig } from "../../openwrt/uci.ts";
import { withZones } from "./interfaces.ts";
import { applyMtu } from "./kernel.ts";
import { devicesToRead, readView } from "./netifd_replies.ts";
import { type Action, type NetifdAction, OWN_WAN, type View } from "./view.ts";

export const NO_NETIFD = "netifd is not running";
/** No event announces an edit of `/etc/config/network`, so it is read again after this long. */
const OWN_CONFIG_LIFE_MS = 5000;

/** Its methods reject with a UserError. */
export class Netifd {
  #ownConfig: UciConfig | undefined;
  #firewall: UciConfig = {};
  #ownConfigReadMs = -Infinity;

  /** `device` is the configured port, if there is one. */
  constructor(
    private readonly bus: Bus,
    private readonly clock: Clock,
    private readonly device?: string,
  ) {}

  /**
   * Calls `onChange` when an interface, netifd or ubusd has come or gone. Returns a function that
   * stops watching.
   */
  watch(onChange: () => void): () => void {
    return watchNetworks(this.bus, onChange);
  }

  async look(needsOwnConfig: boolean): Promise<View> {
    const ownConfig = needsOwnConfig ? await this.#readOwnConfig() : undefined;
    const dump = await this.bus.call("network.interface", "dump").catch((error: UbusError) => {
      throw error.status === STATUS.notFound ? new UbusError(NO_NETIFD) : error;
    });
    // When its queue is full, ubusd drops a reply's data and still delivers the success.
    if (dump.interface === undefined) throw new UbusError("netifd's list of interfaces was lost");
    const sources = { dump, ownConfig, device: this.device };
    const devices = new Map<string, Table>();
    for (const name of devicesToRead(sources)) {
      const status = this.bus.call("network.device", "status", { name });
      devices.set(name, await status.catch(allowAbsence));
    }
    return readView(sources, devices);
  }

  async perform(action: Action): Promise<void> {
    if (action.kind === "set mtu") return applyMtu(action);
    const reply = this.bus.call(...callFor(action));
    await (action.kind === "add" ? reply : reply.catch(allowAbsence));
  }

  /** A failed read keeps the last result, or the link would be dialled anew without its options. */
  async #readOwnConfig(): Promise<UciConfig | undefined> {
    if (this.clock.now() - this.#ownConfigReadMs < OWN_CONFIG_LIFE_MS) return this.#ownConfig;
    const network = await readUci(this.bus, "network");
    if (network !== undefined) {
      this.#firewall = await readUci(this.bus, "firewall") ?? this.#firewall;
      this.#ownConfig = withZones(network, this.#firewall);
    }
    if (this.#ownConfig !== undefined) this.#ownConfigReadMs = this.clock.now();
    return this.#ownConfig;
  }
}

/** netifd answers with one of these two statuses if the name is unknown, or is being removed. */
function allowAbsence(error: UbusError): Table {
  if (error.status === STATUS.notFound || error.status === STATUS.invalidArgument) return {};
  throw error;
}

export function callFor(action: NetifdAction): [path: string, method: string, data: Table] {
  switch (action.kind) {
    case "add":
      return ["network", "add_dynamic", { ...action.options, name: action.name }];
    case "remove": {
      // `down` deletes a running interface at once, even one that refuses `remove`. An interface
      // that is not running needs `remove`.
      const method = action.isRunning ? "down" : "remove";
      return ["network.interface", method, { interface: action.name }];
    }
    case "stop own wan":
      return ["network.interface", "down", { interface: OWN_WAN }];
    case "start own wan":
      return ["network.interface", "up", { interface: OWN_WAN }];
  }
}
