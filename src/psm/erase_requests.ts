/**
 * OpenSync's requests to erase settings, made in `Node_Config` and answered in `Node_State`.
 * @module
 */
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import type { Json } from "../base/json/json.ts";
import type { Disk } from "../osps/disk.ts";
import { whenUnlocked } from "../osps/stores.ts";
import type { ChangeSet, RowChange } from "../ovsdb/change_set.ts";
import { permissionError } from "../ovsdb/rbac.ts";
import type { Row } from "../ovsdb/row.ts";
import { hasLostRows } from "./damage.ts";
import type { Persister } from "./persister.ts";
import { headOf } from "./format/row_records.ts";
import { erasePlainStore } from "./plain_stores.ts";

/** What `history` shows as the cause of a change that a request has made. */
export const ERASE_REQUEST = "erase request";
export const REQUEST_TABLE = "Node_Config";
export const ANSWER_TABLE = "Node_State";
export const ANSWER = { module: "PSM", key: "erase_op_status" };

type Eraser = (persister: Persister, plainStores: Disk) => Promise<unknown>;

const ERASERS = new Map<string, Eraser>([
  ["erase_wan_ps", (persister) => eraseTable(persister, "WAN_Config")],
  ["erase_lte_ps", (persister) => eraseTable(persister, "Lte_Config")],
  ["erase_gw_offline_ps", async (persister, plainStores) => {
    await persister.replaceRows(REQUEST_TABLE, { module: "PM", key: "gw_offline_mon" });
    await eraseNamed(persister, plainStores, "pm_gw_offline_store");
  }],
  [
    "erase_topology_snapshot_ps",
    (persister, plainStores) => eraseNamed(persister, plainStores, "pm_last_parent_store"),
  ],
]);

/** A `Node_Config` row, by column name. */
type ConfigRow = Readonly<Record<string, unknown>>;

/**
 * Returns the request if this change has made the row one. Editing an old request does not count.
 */
export function newRequest(before?: ConfigRow, after?: ConfigRow): string | undefined {
  const request = requestIn(after);
  return request === requestIn(before) ? undefined : request;
}

/** The guard counts a request as a change, even where its table is not guarded. */
export function requestMadeBy({ table, before, after }: RowChange): string | undefined {
  if (table.name !== REQUEST_TABLE) return undefined;
  const byName = (row?: Row) =>
    row && Object.fromEntries(["module", "key", "value"].map((it) => [it, table.get(row, it)]));
  return newRequest(byName(before), byName(after));
}

/** A request erases tables that the role has no permission for, so `Node_Config`'s is not enough. */
export function refuseRequestOfRole({ author, changes }: ChangeSet): void {
  if (author.isConfined && changes.some(requestMadeBy)) throw permissionError("ask for an erase");
}

function requestIn({ module, key, value }: ConfigRow = {}): string | undefined {
  const isRequest = module === ANSWER.module && value === "true";
  return isRequest && typeof key === "string" && key.startsWith("erase_") ? key : undefined;
}

/**
 * Carries out a request and answers it. It never rejects: a failure goes in the answer and the log.
 */
export async function answerRequest(
  request: string,
  persister: Persister,
  plainStores: Disk,
  logger: Logger,
): Promise<void> {
  const chosen = [...ERASERS].filter(([name]) => name === request || request === "erase_all_ps");
  let succeeded = chosen.length > 0;
  if (!succeeded) logger.warn(`${REQUEST_TABLE} contains an erase request of an unknown kind`);
  for (const [name, erase] of chosen) {
    try {
      await erase(persister, plainStores);
      logger.info(`carried out ${name}`);
    } catch (error) {
      succeeded = false;
      logger.error(`${name} failed: ${messageOf(error)}`);
    }
  }
  try {
    await persister.replaceRows(ANSWER_TABLE, ANSWER, { ...ANSWER, value: String(succeeded) });
  } catch (error) {
    logger.error(`cannot answer an erase request in ${ANSWER_TABLE}: ${messageOf(error)}`);
  }
}

export function whereEqual(columns: Record<string, string>): Json[] {
  return Object.entries(columns).map(([name, value]) => [name, "==", value]);
}

/** Erases the table's persistent rows, and its held rows too. */
async function eraseTable(persister: Persister, name: string): Promise<void> {
  await persister.revise({
    cause: ERASE_REQUEST,
    edit: (rows) => ({
      remove: Array.from(rows, headOf).filter(({ table }) => table === name),
      add: [],
    }),
    clears: (table) => table === name,
  });
  // A damaged copy would keep the table's passwords.
  const { store } = persister.index;
  if (hasLostRows(store)) await whenUnlocked(() => store.discardDamage());
}

function eraseNamed({ index }: Persister, plainStores: Disk, name: string): Promise<void> {
  return whenUnlocked(() => erasePlainStore(plainStores, name, index.store));
}
