/** The flows' part of `ovsagent status`. It loads nothing of the switch. @module */

export type PortStatus = {
  readonly bridge: string;
  readonly number: number;
  readonly name: string;
  readonly state: string;
  readonly problem?: string;
  /** For a port of the Workers: why the router's own stack also gets its frames, if it does. */
  readonly notHidden?: string;
  /** For a port in a kernel bridge's `portNumbers` that is not in the bridge. */
  readonly isOutputOnly?: boolean;
};

export type FlowStatus = {
  readonly bridges: string[];
  readonly rules: number;
  readonly refusedRules: number;
  /** What the rules expand to. */
  readonly flows: number;
  readonly workers: number;
  readonly runningWorkers: number;
  readonly workerRestarts: number;
  readonly packets: number;
  readonly ports: PortStatus[];
};

export function describeState({ state, problem, notHidden, isOutputOnly }: PortStatus): string {
  if (isOutputOnly && state !== "absent") return `${state}; outside the bridge, so for output only`;
  if (notHidden !== undefined) return `${state}; not hidden from the router's stack: ${notHidden}`;
  return problem === undefined ? state : `${state}: ${problem}`;
}

export function renderFlowStatus(status: FlowStatus): string[] {
  const refused = status.refusedRules > 0 ? `, ${status.refusedRules} refused (see flow dump)` : "";
  const restarts = status.workerRestarts > 0 ? `, ${status.workerRestarts} replaced` : "";
  const workers = `; ${status.runningWorkers} of ${status.workers} Workers running${restarts}`;
  return [
    `${status.rules} rules${refused}; ${status.packets} packets${
      status.workers > 0 ? workers : ""
    }`,
    ...status.bridges.map((bridge) => {
      const ports = status.ports.filter((port) => port.bridge === bridge)
        .map((port) => `${port.number} ${port.name} (${describeState(port)})`);
      return `${bridge}: ${ports.join(", ") || "no ports"}`;
    }),
  ];
}
