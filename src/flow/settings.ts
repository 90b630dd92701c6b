/** The keys `bridges` and `workers` of the configuration. @module */
import * as v from "valibot";
import {
  boolean,
  byName,
  type Complain,
  integer,
  interfaceName,
  isInterfaceName,
  names,
  NOT_AN_INTERFACE,
  object,
  optional,
  rule,
} from "../base/values.ts";
import type { ConfigWith } from "../manager/feature.ts";
import type { BridgeSetting, BridgeSettings } from "./bridge.ts";

const MAX_WORKERS = 256;
/** OpenFlow reserves the numbers above this. */
const MAX_PORT_NUMBER = 0xfeff;

export type FlowConfig = ConfigWith<typeof flowSettings>;

export function kernelBridgeNames({ bridges }: Pick<FlowConfig, "bridges">): string[] {
  return [...bridges].filter(([, { kernel }]) => kernel).map(([name]) => name);
}

export function flowSettings() {
  return {
    bridges: optional(
      "By name, as in the bridge column of Openflow_Config.",
      v.pipe(byName(bridge()), rule<Map<string, BridgeSetting>>(checkBridges)),
      {},
    ),
    workers: optional(
      "Forwarding threads. Default: one per core. None run without a bridge.",
      integer(1, MAX_WORKERS),
    ),
  };
}

function bridge() {
  const members = object({
    ports: optional(
      "Network interfaces, numbered from 1 in this order. Each belongs to one bridge only.",
      names(),
    ),
    kernel: optional(
      "The bridge is an existing Linux bridge, and its rules run in the kernel. It takes no ports.",
      boolean(),
    ),
    portNumbers: optional(
      "For a kernel bridge: fixed numbers, by interface. One outside the bridge is for output only.",
      byName(integer(1, MAX_PORT_NUMBER), interfaceName()),
    ),
  });
  return v.pipe(
    members,
    rule(({ kernel, ports, portNumbers }: v.InferOutput<typeof members>, complain) => {
      if (kernel && ports) {
        complain("cannot go with kernel: a Linux bridge's ports are whatever it has", "ports");
      } else if (!kernel && portNumbers) {
        complain('needs "kernel": true; "ports" are numbered by their order', "portNumbers");
      }
    }),
    // The same rule, for editors.
    v.metadata({
      if: { properties: { kernel: { const: true } }, required: ["kernel"] },
      then: { properties: { ports: false } },
      else: { properties: { portNumbers: false } },
    }),
    v.transform(({ kernel, ports = [], portNumbers = new Map() }): BridgeSetting =>
      kernel ? { ports, kernel, portNumbers } : { ports }
    ),
  );
}

function checkBridges(bridges: BridgeSettings, complain: Complain): void {
  const portsSoFar = new Set<string>();
  for (const [name, { kernel, ports, portNumbers }] of bridges) {
    if (kernel && !isInterfaceName(name)) complain(NOT_AN_INTERFACE, name);
    ports.forEach((port, index) => {
      if (portsSoFar.has(port)) complain(`names "${port}" a second time`, name, "ports", index);
      portsSoFar.add(port);
    });
    const portsByNumber = new Map<number, string>();
    for (const [port, number] of portNumbers ?? []) {
      const other = portsByNumber.get(number);
      const place = [name, "portNumbers", port];
      if (port === name) complain("is the bridge itself, whose port is LOCAL", ...place);
      if (other !== undefined) complain(`has the same number as ${other}`, ...place);
      portsByNumber.set(number, port);
    }
  }
}
