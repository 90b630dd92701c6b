/**
 * The part of `serve --check` that tries the TLS files. The start does not, because a router with a
 * bad key must still enforce its rules.
 * @module
 */
import { UserError } from "../base/errors.ts";
import { silentLogger } from "../base/logger.ts";
import { PlainDatabase } from "../manager/plain_database.ts";
import { CredentialFiles } from "../net/tls_credentials.ts";
import type { TlsSetting } from "../net/tls_settings.ts";
import { whenUnlocked } from "../osps/stores.ts";
import { AGENT } from "../ovsdb/change_set.ts";
import type { Database } from "../ovsdb/database.ts";
import { columnsOf } from "../psm/format/row_records.ts";
import { readRows, rowStoreAt, type StoredRows } from "../psm/format/row_store.ts";
import {
  columnValues,
  isColumnReference,
  resolveColumn,
} from "../server/remotes/column_reference.ts";
import type { Config } from "./config.ts";

/** Throws a UserError that names each file that is there and cannot be used. */
export async function checkTlsFiles({ tls, stateDir }: Config, seeded: Database): Promise<void> {
  const specs = [tls!.privateKey, tls!.certificate, tls!.caCert];
  const stored = specs.some(isColumnReference)
    ? await whenUnlocked(() => readRows(rowStoreAt(stateDir)))
    : undefined;
  const [privateKey, certificate, caCert] = specs.map((spec): TlsSetting | undefined => {
    const value = isColumnReference(spec) ? valueAfterBoot(spec, seeded, stored!) : spec;
    return value ? { value, label: spec } : undefined;
  });
  const faults = new CredentialFiles(silentLogger).faultsOf({ privateKey, certificate, caCert });
  if (faults.length > 0) throw new UserError(faults.join("; "));
}

/** A row on flash takes the place of the seed's. */
function valueAfterBoot(spec: string, seeded: Database, stored: StoredRows): string | undefined {
  const databases = new Map([[seeded.name, new PlainDatabase(seeded, AGENT)]]);
  const reference = resolveColumn(spec, databases, false);
  for (const row of stored) {
    if (row.table !== reference.table) continue;
    const value = columnsOf(row)[reference.column];
    return typeof value === "string" ? value : undefined;
  }
  return columnValues(reference)[0];
}
