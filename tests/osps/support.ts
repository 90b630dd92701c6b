import { aligned, paddedChunks } from "../../src/osps/record.ts";
import { needs } from "../support/needs.ts";
import { startProcess, until } from "../support/processes.ts";

export const bytes = (text) => new TextEncoder().encode(text);

/** Keys and values as text. */
export function contents(store) {
  const decoder = new TextDecoder();
  return store.read(() =>
    Object.fromEntries(store.keys().map((key) => [key, decoder.decode(store.get(key))]))
  );
}

export function put(store, values) {
  store.batch(() => Object.entries(values).forEach(([key, text]) => store.set(key, bytes(text))));
}

export const NEEDS_PYTHON = needs.program("python3");

/** Another process that holds the kind of lock that OpenSync's managers take, until it is stopped. */
export async function holdLock(path, kind = "LOCK_EX") {
  const script = `import fcntl, signal, sys
file = open(sys.argv[1], "r+b")
fcntl.lockf(file, fcntl.${kind})
print("held", flush=True)
signal.pause()`;
  const holder = startProcess(["python3", "-c", script, path]);
  await until("the lock to be held", () => holder.stdout.includes("held"));
  return holder;
}

/** OpenSync's reading of a file, from its description: it knows nothing of batches. */
export async function readAsOpenSync(file) {
  const { crc32 } = await import("node:zlib"), { Buffer } = await import("node:buffer");
  const data = Buffer.from(file), values = {};
  let skipped = 0;
  for (let at = 0; at < data.length;) {
    const isHeader = at + 8 <= data.length && data.toString("latin1", at, at + 4) === "PSFS";
    const end = isHeader ? at + 8 + data.readUInt32BE(at + 4) : Infinity;
    const nul = data.indexOf(0, at + 8);
    if (
      end + 4 > data.length || nul < 0 || nul >= end ||
      crc32(data.subarray(at, end)) !== data.readUInt32LE(end)
    ) {
      at += 4;
      skipped += 4;
      continue;
    }
    const key = data.toString("utf8", at + 8, nul);
    if (nul + 1 === end) delete values[key];
    else values[key] = data.toString("utf8", nul + 1, end);
    at = (end + 7) & ~3;
  }
  return { values, skipped };
}

/** The records as they stand in a file. */
export function joinRecords(records) {
  const size = records.reduce((sum, { length }) => sum + aligned(length), 0);
  return Uint8Array.from(
    Array.from(paddedChunks(records, size), (chunk) => [...chunk]).flat(),
  );
}
