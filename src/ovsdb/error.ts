/**
 * Failures that a client is told about (RFC 7047, 3.1). Clients branch on the tag. The details are
 * for people and may be logged, so they name tables and columns but quote no string that a row holds.
 * @module
 */
import { UserError } from "../base/errors.ts";
import type { JsonObject } from "../json/json.ts";

export type Tag =
  | "aborted"
  | "constraint violation"
  | "domain error"
  | "duplicate uuid"
  | "duplicate uuid-name"
  | "I/O error"
  | "internal error"
  | "invalid parameters"
  | "not allowed"
  | "not owner"
  | "not supported"
  | "ovsdb error"
  | "range error"
  | "referential integrity violation"
  | "resources exhausted"
  | "syntax error"
  | "timed out"
  | "unknown column"
  | "unknown database"
  | "unknown function"
  | "unknown mutator";

export class OvsdbError extends UserError {
  constructor(readonly tag: Tag, readonly details: string, options?: ErrorOptions) {
    super(`${tag}: ${details}`, 1, options);
  }

  toJSON(): JsonObject {
    return { error: this.tag, details: this.details };
  }
}

/**
 * A commit stage cannot work just now, as when another process has locked its file. The server runs
 * the transaction again shortly and serves others meanwhile. If it lasts, it is an I/O error.
 */
export class Busy extends OvsdbError {
  constructor(details: string, options?: ErrorOptions) {
    super("I/O error", details, options);
  }
}

export function syntaxError(details: string): OvsdbError {
  return new OvsdbError("syntax error", details);
}

/** The same error, with its place in front of the details. */
export function errorAt(place: string, error: unknown): unknown {
  if (!(error instanceof OvsdbError)) return error;
  return new OvsdbError(error.tag, `${place}: ${error.details}`);
}

/** A name from a client, cut to a length that suits a message. */
export function quoted(name: string): string {
  return JSON.stringify(name.length > 80 ? `${name.slice(0, 80).toWellFormed()}...` : name);
}
