/** The commands that the page calls, with their arguments and their results. @module */
import type { Finding } from "../../src/agent/doctor/finding.ts";
import type { AgentStatus } from "../../src/agent/status.ts";
import type { CheckpointStatus, HistoryEntry } from "../../src/features/checkpoint/reports.ts";
import type {
  ChangeReport,
  DeviceDetails,
  DeviceReport,
  GroupReport,
  TrafficReport,
} from "../../src/features/devices/reports.ts";
import type {
  DeviceSettings,
  SettingsChange,
} from "../../src/features/devices/settings/reports.ts";
import type { DevicesStatus } from "../../src/features/devices/status.ts";
import type { WanStatus } from "../../src/features/wan/status.ts";
import type { DumpedRule, TraceReport } from "../../src/flow/control/reports.ts";
import type { FlowStatus } from "../../src/flow/status.ts";
import type { RemoteStatus } from "../../src/server/remotes/status_text.ts";

/** A feature that is off has no member. */
export interface Status extends AgentStatus {
  readonly checkpoint?: CheckpointStatus;
  readonly devices?: DevicesStatus;
  readonly flows?: FlowStatus;
  readonly wan?: WanStatus;
  readonly remotes?: readonly RemoteStatus[];
}

export type Device = Omit<DeviceDetails, keyof DeviceSettings> & DeviceSettings;

type None = Record<string, never>;
/** The agent then words its advice for the page. */
type Plain = { plain: true };
type Who = { who: string };
type Protocol = { protocol: string };
/** Text that is not a number is sent as it was typed, so that the agent's refusal can quote it. */
type Typed = number | string;

export interface Reads {
  status(args: Plain): Status;
  history(args: None): HistoryEntry[];
  rules(args: None): DumpedRule[];
  trace(args: { bridge: string; packet: string }): TraceReport;
  devices(args: { chart?: boolean }): DeviceReport[];
  device(args: Who): Device;
  groups(args: None): GroupReport[];
  traffic(args: None): TrafficReport;
  doctor(args: Who & Plain): Finding[];
}

export interface Writes {
  confirm(args: None): object;
  rollback(args: None): object;
  set(
    args: Who & { name?: string; group?: string; access?: string; schedule?: readonly string[] },
  ): ChangeReport;
  pause(args: Who & { seconds?: number }): ChangeReport;
  resume(args: Who & { seconds?: number }): ChangeReport;
  forget(args: Who): ChangeReport;
  reserve(args: Who & { ip_addr?: string }): SettingsChange;
  forward(args: Who & Protocol & { src_port: Typed; dst_port?: Typed }): SettingsChange;
  unforward(args: Who & Protocol & { src_port: number }): SettingsChange;
}

type Commands = Reads & Writes;
export type ArgsOf<Name extends keyof Commands> = Parameters<Commands[Name]>[0];
export type ResultOf<Name extends keyof Commands> = ReturnType<Commands[Name]>;
