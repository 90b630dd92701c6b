/**
 * A manager that loads the leases, and says when each has changed. replica.py does the same.
 * @module
 */
import { connect } from "ovsagent/client";

const startMs = performance.now();
const db = await connect();
const leases = await db.watch("DHCP_leased_IP");
console.log("loaded", leases.rows.size, performance.now() - startMs);
let changes = 0;
leases.onChange(() => {
  changes++;
  if (changes % leases.rows.size === 0) console.log("changed", changes);
});
