/** A configured bridge: one that the Workers forward for, or a Linux bridge (`kernel`). @module */
import { PortNumbers } from "./kernel/port_numbers.ts";

/** What gives a port's name its number. In a list, port number N is the Nth name. */
export type PortNames = readonly string[] | PortNumbers;

export interface Bridge {
  readonly name: string;
  /** Its number in flow keys. */
  readonly index: number;
  /** The Workers' ports, so none for a kernel bridge. Port number N is `ports[N - 1]`. */
  readonly ports: readonly string[];
  /** The index of its first port among the ports of all bridges. */
  readonly firstPort: number;
  /** Whether it is a Linux bridge, whose rules run in the kernel. */
  readonly kernel: boolean;
  /** For the names in its rules. */
  readonly portNames: PortNames;
}

export interface BridgeSetting {
  readonly ports: readonly string[];
  readonly kernel?: boolean;
  readonly portNumbers?: ReadonlyMap<string, number>;
}

export type BridgeSettings = ReadonlyMap<string, BridgeSetting>;

export function numberBridges(settings: BridgeSettings): Bridge[] {
  let portsSoFar = 0;
  return [...settings].map(([name, { ports, kernel = false, portNumbers }], index) => {
    const firstPort = portsSoFar;
    portsSoFar += ports.length;
    const portNames = kernel ? new PortNumbers(name, portNumbers) : ports;
    return { name, index, ports, firstPort, kernel, portNames };
  });
}

/** On a kernel bridge, every name that an interface can have has a number. */
export function portNumberOf(names: PortNames, name: string): number | undefined {
  if (names instanceof PortNumbers) return names.numberOf(name);
  return names.indexOf(name) + 1 || undefined;
}

/** Whether the configuration has the name. Only such a name is an action by itself. */
export function isConfiguredPort(names: PortNames, name: string): boolean {
  return names instanceof PortNumbers ? names.fixed.has(name) : names.includes(name);
}
