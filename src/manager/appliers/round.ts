/** One pass over a table's rows, which sorts out those that cannot be put in force. @module */

export interface AppliedRow {
  readonly _uuid: string;
}

/** A row's fault, as `COLUMN: WHAT`. */
export type Fault = `${string}: ${string}`;

/** Something that only one row can have, such as a port. */
export interface Claim {
  readonly column: string;
  /** Names it in a sentence, and tells it from all others. */
  readonly what: string;
}

/** Pairs of a claim and the uuid of the row that has it. */
export type Holders = readonly (readonly [claim: string, uuid: string])[];

/** ubus carries at most 1 MiB in a message, and the firewall takes seconds to load this many. */
export const MAX_APPLIED_ROWS = 1024;

export class Round<Row extends AppliedRow = AppliedRow> {
  /** The rows that are at fault, by uuid. */
  readonly refused = new Map<string, string>();
  /** The rows that are sound, but that the router cannot act on now, by uuid. */
  readonly blocked = new Map<string, string>();
  /** The rows that were refused only because another has what they want. */
  outranked: readonly Row[] = [];
  /** The uuids of the rows that have it. */
  readonly winners = new Set<string>();

  /** `rows` are those that have not been refused. `holders` is at first the last round's. */
  constructor(public rows: readonly Row[], public holders: Holders = []) {}

  refuse(findFault: (row: Row) => Fault | undefined): void {
    this.rows = this.rows.filter((row) => {
      const fault = findFault(row);
      if (fault !== undefined) this.refused.set(row._uuid, fault);
      return fault === undefined;
    });
  }

  /** An obstacle's text goes into `status` and the log, so it contains no row's value. */
  block(findObstacle: (row: Row) => string | undefined): void {
    for (const row of this.rows) {
      const obstacle = findObstacle(row);
      if (obstacle !== undefined) this.blocked.set(row._uuid, obstacle);
    }
  }

  /**
   * Refuses each row that wants what another has. A row keeps what it had in the last round, so
   * neither a new row nor an edited one displaces a row that works.
   */
  settleClaims(claimsOf: (row: Row) => Claim[]): void {
    const before = new Map(this.holders);
    const veterans = new Set(before.values());
    const ranked = this.rows.map((row) => {
      const claims = claimsOf(row);
      const keepsAll = claims.every(({ what }) => before.get(what) === row._uuid);
      return { uuid: row._uuid, claims, rank: keepsAll ? 0 : veterans.has(row._uuid) ? 1 : 2 };
    }).sort((a, b) => a.rank - b.rank);

    const holders = new Map<string, string>();
    const faults = new Map<string, Fault>();
    for (const [at, { uuid, claims }] of ranked.entries()) {
      const taken = claims.find(({ what }) => holders.has(what));
      if (taken !== undefined) {
        const holder = holders.get(taken.what)!;
        this.winners.add(holder);
        faults.set(uuid, `${taken.column}: row ${holder.slice(0, 8)} already has ${taken.what}`);
      } else if (at - faults.size >= MAX_APPLIED_ROWS) {
        faults.set(uuid, `${claims[0].column}: at most ${MAX_APPLIED_ROWS} rows can be in force`);
      } else {
        for (const { what } of claims) holders.set(what, uuid);
      }
    }
    this.holders = [...holders];
    this.outranked = this.rows.filter(({ _uuid }) => faults.has(_uuid));
    this.refuse(({ _uuid }) => faults.get(_uuid));
  }
}
