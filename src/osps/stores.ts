/** The stores of one device: plain ones in data/, and in pdata/ those that outlive an upgrade. @module */
import { Folder, StoreBusy } from "./disk.ts";
import { Store } from "./store.ts";

const LOCK_WAIT_MS = 30_000;
const LOCK_RETRY_MS = 20;

/** The same name with and without `preserved` is two stores. Touches no file yet. */
export function storeAt(stateDir: string, name: string, { preserved = false } = {}): Store {
  return new Store(new Folder(`${stateDir}/${preserved ? "pdata" : "data"}`), name);
}

/** Repeats `attempt` while it finds a store locked, for 30 s at most, without blocking the thread. */
export async function whenUnlocked<T>(attempt: () => T): Promise<T> {
  for (const deadline = performance.now() + LOCK_WAIT_MS;;) {
    try {
      return attempt();
    } catch (error) {
      if (!(error instanceof StoreBusy) || performance.now() > deadline) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, LOCK_RETRY_MS));
  }
}

/** Empties a store. Returns false, and creates nothing, if it does not exist. */
export function eraseStore(store: Store): boolean {
  if (!store.exists()) return false;
  store.batch(() => store.erase());
  return true;
}

/** Removes every store, plain and preserved. */
export function eraseAllStores(stateDir: string): void {
  for (const folder of [new Folder(`${stateDir}/data`), new Folder(`${stateDir}/pdata`)]) {
    const names = folder.list();
    for (const name of names) folder.remove(name);
    if (names.length > 0) folder.syncDirectory();
  }
}
