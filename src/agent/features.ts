/** The agent's features. To add one, add its record to this list. @module */
import { checkpointFeature, historyFeature } from "../features/checkpoint/feature.ts";
import { devicesFeature } from "../features/devices/feature.ts";
import { settingsFeature } from "../features/devices/settings/feature.ts";
import { forwardsFeature } from "../features/forwards/feature.ts";
import { reservationsFeature } from "../features/reservations/feature.ts";
import { routerStateFeature } from "../features/router_state/feature.ts";
import { wanFeature } from "../features/wan/feature.ts";
import { flowsFeature, leftoversFeature } from "../flow/feature.ts";
import type { Feature } from "../manager/feature.ts";
import { persistenceFeature } from "../psm/feature.ts";
import { remotesFeature } from "../server/remotes/feature.ts";
import type { AgentParts } from "./parts.ts";

/** In the order in which they start. */
export const FEATURES: readonly Feature<AgentParts>[] = [
  persistenceFeature,
  historyFeature,
  // Checkpoints come early, so that no feature acts on rows whose time ran out while the agent was down.
  checkpointFeature,
  leftoversFeature,
  flowsFeature,
  // Devices follow the flows, whose program enforces their access.
  devicesFeature,
  wanFeature,
  reservationsFeature,
  forwardsFeature,
  settingsFeature,
  routerStateFeature,
  // Remotes come last, since they let clients in.
  remotesFeature,
];
