/**
 * A typed client for any OVSDB server, on Deno and on Node. docs/managers.md is its manual.
 *
 * ```ts
 * const db = await connect<Schema>();
 * const tags = await db.watch("Openflow_Tag");
 * tags.onChange(({ before, after }) => console.log(before?.name, after?.name));
 * await db.transact((tx) => tx.insert("Openflow_Tag", { name: "guests" }));
 * ```
 * @module
 */
export { connect } from "./connect.ts";
export { DatabaseError, type FailedOperation } from "./error.ts";
export { listen } from "./listen.ts";
export type * from "./api.ts";
