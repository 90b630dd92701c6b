/** A configured bridge. @module */

export interface Bridge {
  readonly name: string;
  /** Its number in flow keys. */
  readonly index: number;
  /** Port number N is `ports[N - 1]`. */
  readonly ports: readonly string[];
  /** The index of its first port among the ports of all bridges. */
  readonly firstPort: number;
}

export type BridgeSettings = ReadonlyMap<string, { readonly ports: readonly string[] }>;

export function numberBridges(settings: BridgeSettings): Bridge[] {
  let portsSoFar = 0;
  return [...settings].map(([name, { ports }], index) => {
    portsSoFar += ports.length;
    return { name, index, ports, firstPort: portsSoFar - ports.length };
  });
}
