/** How TLS is configured. Loading this loads nothing of TLS itself. @module */
import { UserError } from "../base/errors.ts";

/** Each value is as ovsdb-server's option takes it, or `db:DB,TABLE,COLUMN` to read it there. */
export interface TlsSettings {
  readonly privateKey?: string;
  readonly certificate?: string;
  readonly caCert?: string;
  /** More certificates to send after our own. */
  readonly peerCaCert?: string;
  /** A list such as `TLSv1.2,TLSv1.3`. */
  readonly protocols?: string;
}

/** The present value of a setting. */
export interface TlsSetting {
  readonly value: string;
  /** What messages call it. For a column that is the column, as it may hold a pasted key. */
  readonly label: string;
}

export type TlsValues = { readonly [Name in keyof TlsSettings]?: TlsSetting };

const VERSIONS = ["TLSv1.2", "TLSv1.3"] as const;
const OBSOLETE_VERSIONS = ["tlsv1", "tlsv1.1"];

export interface TlsVersions {
  readonly minVersion: typeof VERSIONS[number];
  readonly maxVersion: typeof VERSIONS[number];
}

/** Reads `--ssl-protocols`. Obsolete versions may be listed, but are never used. */
export function parseTlsVersions(list = VERSIONS.join()): TlsVersions {
  const words = list.toLowerCase().split(/[\s,]+/).filter((word) => word !== "");
  const chosen = VERSIONS.filter((version) => words.includes(version.toLowerCase()));
  const known = [...OBSOLETE_VERSIONS, ...chosen.map((version) => version.toLowerCase())];
  if (chosen.length === 0 || words.some((word) => !known.includes(word))) {
    throw new UserError(`the TLS protocols must be a list with ${VERSIONS.join(" or ")} in it`);
  }
  return { minVersion: chosen[0], maxVersion: chosen[chosen.length - 1] };
}

/** Deno 1's TLS server lets in anyone, whatever it is told. */
export function requireTlsRuntime(): void {
  const runtime = globalThis as { Deno?: { version: { deno: string } } }; // Absent on Node.
  const version = runtime.Deno?.version.deno;
  if (version?.startsWith("1.")) {
    throw new UserError(`TLS needs Deno 2, and this copy runs on Deno ${version}`);
  }
}
