/** Runs a read command, and gathers a long list from its pages. @module */
import type { Host } from "../host.ts";
import { callAgent, Refusal } from "./ubus.ts";

/**
 * The lists that come in pages, each with the member by which they are ordered. All browsers share
 * one connection to ubusd, which drops replies once 1 MiB waits on it. So a page is under 100 kB.
 */
const PAGED: Partial<Record<string, { key: string; limit: number }>> = {
  devices: { key: "mac", limit: 128 },
  rules: { key: "uuid", limit: 256 },
};

export interface Reading {
  readonly result: unknown;
  /** The number of calls that it took. */
  readonly calls: number;
}

export async function read(host: Host, name: string, args: object): Promise<Reading> {
  const paging = PAGED[name];
  if (paging === undefined) return { result: await readOnce(host, name, args), calls: 1 };
  const result: Record<string, string>[] = [];
  for (let calls = 1;; calls++) {
    const place = { limit: paging.limit, after: result.at(-1)?.[paging.key] };
    const page = await readOnce(host, name, { ...args, ...place }) as typeof result;
    if (page.length === 0) return { result, calls };
    result.push(...page);
  }
}

async function readOnce(host: Host, name: string, args: object): Promise<unknown> {
  // When ubusd drops a reply, it still reports success. The next try usually gets through.
  const table = await callAgent(host, name, args) ?? await callAgent(host, name, args);
  if (table === undefined) throw new Refusal("The router is too busy to answer.");
  // A list comes under the command's name.
  const list: unknown = Reflect.get(table, name);
  return Array.isArray(list) ? list : table;
}
