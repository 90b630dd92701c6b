/** A snapshot of the WAN as netifd and the kernel report it, and our actions on them. @module */
import type { Table } from "../../openwrt/ubus/bus.ts";
import type { UciConfig } from "../../openwrt/uci.ts";

/** At most 9 characters, since `pppoe-` and the name must fit a device's name. */
export const OUR_INTERFACE = "ovswan";
/** The DHCPv6 client on our interface. */
export const OUR_IPV6 = "ovswan6";
/** An interface that never starts. netifd reports only on devices that an interface names. */
export const PORT_PROBE = "ovsport";
export const OWN_WAN = "wan";

export interface InterfaceView {
  readonly proto: string;
  /** False once somebody has taken the interface down. */
  readonly autostart: boolean;
  /** True if the interface is up, or is being set up. */
  readonly isRunning: boolean;
  /** netifd's code for the last failure. */
  readonly error: string | undefined;
  /** Undefined unless the interface is up with an IPv4 address. */
  readonly address: Address | undefined;
}

export interface Address {
  /** The device that has the address. */
  readonly device: string;
  /** The address with its prefix length, such as `192.0.2.1/24`. */
  readonly ip: string;
  readonly gateway: string | undefined;
  readonly dns: string[];
}

/** The way to the ISP. */
export interface Port {
  /** The device for rows without a VLAN. */
  readonly device: string;
  /** The device that a `vlan` row's VLAN is made on. */
  readonly trunk: string;
}

/** A member is missing if the link does not need it, or the device cannot be probed. */
export interface KernelView {
  readonly isGatewaySilent?: boolean;
  readonly mtu?: number;
}

export interface View {
  /** The interface that the agent adds. */
  readonly ours: InterfaceView | undefined;
  readonly ourIpv6: InterfaceView | undefined;
  /** True if pppd's script has started a DHCPv6 client on our interface. */
  readonly hasPppdIpv6: boolean;
  readonly hasProbe: boolean;
  /** The router's own `wan`. */
  readonly ownWan: InterfaceView | undefined;
  /** True until an own `wan` that was taken down has ended its lease or its PPPoE session. */
  readonly ownWanHasLink: boolean;
  /** `/etc/config/network`, if it could be read. `wan` and `wan6` have their firewall's `zone`. */
  readonly ownConfig: UciConfig | undefined;
  /** Undefined if no device is configured, and the router's own `wan` has none. */
  readonly port: Port | undefined;
  /**
   * The port is `idle` while no interface uses it: its carrier is then unknown. It is `unknown` if
   * no interface even names it.
   */
  readonly portState: "carrier" | "no carrier" | "absent" | "idle" | "unknown";
  readonly kernel: KernelView;
}

export interface DeviceMtu {
  readonly device: string;
  readonly mtu: number;
}

export type NetifdAction =
  | { readonly kind: "add"; readonly name: string; readonly options: Table }
  | { readonly kind: "remove"; readonly name: string; readonly isRunning: boolean }
  | { readonly kind: "stop own wan" }
  | { readonly kind: "start own wan" };

export type Action = NetifdAction | DeviceMtu & { readonly kind: "set mtu" };
