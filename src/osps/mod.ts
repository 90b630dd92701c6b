/**
 * `ovsagent/osps`: a manager's own keys and values on flash, in OpenSync's format and under its
 * locks. The manual is docs/osps.md.
 *
 * ```ts
 * const store = openStore("my_manager", { preserved: true });
 * await store.set("key", "text or bytes"); // On flash once it resolves.
 * const value = await store.get("key");
 * ```
 * @module
 */
import { configuredStateDir } from "../base/config_file.ts";
import { resolvePath } from "../base/paths.ts";
import { encodeUtf8 } from "../base/text.ts";
import { type Store, StoreError } from "./store.ts";
import { AGENT_STORE_NAME, eraseStore, storeAt, whenUnlocked } from "./stores.ts";

export interface StoreOptions {
  /** The store is in pdata/, which outlives a firmware upgrade, and not in data/. Default: false. */
  readonly preserved?: boolean;
  /** Default: `stateDir` of the agent's configuration. */
  readonly stateDir?: string;
}

/**
 * Calls take effect in the order in which they are made. Each locks the file only while it runs,
 * and waits up to 30 s for another program's lock. A change that rejects has changed nothing.
 */
export interface KeyValueStore {
  /** The store's file, which exists once something has been set. */
  readonly path: string;
  get(key: string): Promise<Uint8Array | undefined>;
  /** The value is on flash once this resolves. As in OpenSync, an empty value deletes the key. */
  set(key: string, value: string | Uint8Array): Promise<void>;
  /** A key that is absent is no error. */
  delete(key: string): Promise<void>;
  /** In byte order. */
  keys(): Promise<string[]>;
  /** In the order of `keys`, all read under one lock. */
  entries(): Promise<[key: string, value: Uint8Array][]>;
  /** Deletes every key, and leaves no old value in the file. */
  erase(): Promise<void>;
}

/** Opens no file yet, and there is nothing to close. Throws if `name` is not a plain file name. */
export function openStore(name: string, options: StoreOptions = {}): KeyValueStore {
  const { preserved = false, stateDir = configuredStateDir() } = options;
  const store = storeAt(absoluteFolder(stateDir), checkText("name", name), { preserved });
  let lastCall: Promise<unknown> = Promise.resolve();

  // A call that waits for a lock must not be overtaken by a later one.
  function inTurn<T>(action: () => T): Promise<T> {
    const call = lastCall.then(() => whenUnlocked(action));
    lastCall = call.catch(() => {});
    return call;
  }

  function change(action: () => unknown): Promise<void> {
    return inTurn(() => {
      if (preserved && name === AGENT_STORE_NAME) {
        throw new StoreError(`${store.path} is the agent's own; change its rows in the database`);
      }
      if (/\.damaged(\.2)?$/.test(name)) {
        throw new StoreError(`${store.path} is reserved for a damaged copy; use another name`);
      }
      action();
    });
  }

  const read = <T>(use: () => T) => inTurn(() => store.read(use));
  return {
    path: store.path,
    get: (key) => read(() => copyOf(store, checkText("key", key))),
    keys: () => read(() => store.keys()),
    entries: () => read(() => store.entries().map(([key, value]) => [key, value.slice()])),
    async set(key, value) {
      const bytes = bytesOf(value);
      await change(() => write(store, checkText("key", key), bytes));
    },
    delete: (key) => change(() => write(store, checkText("key", key), new Uint8Array())),
    erase: () => change(() => eraseStore(store)),
  };
}

/** A store must stay where it is when the program changes its working directory. */
function absoluteFolder(stateDir: string): string {
  if (checkText("stateDir", stateDir) === "") throw new TypeError("the stateDir must not be empty");
  return stateDir.startsWith("/") ? stateDir : resolvePath(Deno.cwd(), stateDir);
}

function write(store: Store, key: string, value: Uint8Array): void {
  // A delete must not create the store.
  if (value.length > 0 || store.hasFiles()) store.batch(() => store.set(key, value));
}

/** The store's own memory is never handed out, since the caller may change it. */
function copyOf(store: Store, key: string): Uint8Array | undefined {
  return store.get(key)?.slice();
}

/** Returns a copy, so that the caller may reuse its buffer before the write has happened. */
function bytesOf(value: string | Uint8Array): Uint8Array {
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (typeof value === "string") return encodeUtf8(checkText("value", value));
  throw new TypeError("the value must be a string or a Uint8Array");
}

/** Encoding half a surrogate pair would store other text than was given. */
function checkText(what: string, text: string): string {
  if (typeof text === "string" && text.isWellFormed()) return text;
  throw new TypeError(`the ${what} must be a string of whole characters`);
}
