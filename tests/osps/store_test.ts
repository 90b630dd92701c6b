import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { StoreBusy } from "../../src/osps/disk.ts";
import { encodeRecord } from "../../src/osps/record.ts";
import { describeDamage, Store } from "../../src/osps/store.ts";
import { eraseAllStores, eraseStore, storeAt, whenUnlocked } from "../../src/osps/stores.ts";
import { needs, SHARED, testWith } from "../support/needs.ts";
import { run, tempFolder } from "../support/processes.ts";
import { Random, rounds } from "../support/random.ts";
import { EIO, ENOSPC, FaultyDisk } from "./faulty_disk.ts";
import {
  bytes,
  contents,
  holdLock,
  joinRecords,
  NEEDS_PYTHON,
  put,
  readAsOpenSync,
} from "./support.ts";

function install(folder, file) {
  Deno.mkdirSync(`${folder.path}/data`, { recursive: true });
  Deno.writeFileSync(`${folder.path}/data/s`, file);
  return storeAt(folder.path, "s");
}

const sample = (name) => Deno.readFileSync(`${SHARED}/opensync/stores/${name}`);

testWith([needs.shared()], "OpenSync's files read as its osps reads them, and take writes", () => {
  const names = [...Deno.readDirSync(`${SHARED}/opensync/stores`)]
    .flatMap(({ name }) => /^(.*)\.psfs$/.exec(name)?.[1] ?? []);
  assert.equal(names.length, 8);
  for (const name of names) {
    using folder = tempFolder();
    const store = install(folder, sample(`${name}.psfs`));
    const expected = Object.entries(JSON.parse(Buffer.from(sample(`${name}.expected.json`))));
    const read = (store) =>
      store.read(() =>
        store.keys().map((key) => [key, Buffer.from(store.get(key)).toString("base64")])
      );
    assert.deepEqual(read(store), expected, name);
    assert.equal(describeDamage(store) !== undefined, /torn|bad/.test(name), name);

    put(store, { "!": "new" });
    const reopened = storeAt(folder.path, "s");
    assert.deepEqual(read(reopened), [["!", "bmV3"], ...expected], name);
    assert.equal(describeDamage(reopened), undefined);
  }
});

testWith([needs.shared()], "a prune gives the bytes of OpenSync's prune", () => {
  using folder = tempFolder();
  const store = install(folder, sample("overwritten-deleted.psfs"));
  store.batch(() => store.prune());
  assert.deepEqual(Deno.readFileSync(store.path), sample("pruned.psfs"));
});

Deno.test("one change is one record, in a private file", () => {
  using folder = tempFolder();
  const store = storeAt(`${folder.path}/a/b`, "s");
  put(store, { k: "v" });
  assert.equal(Deno.readFileSync(store.path).toHex(), "50534653000000036b00760d806ad8ff");
  const modeOf = (path) => Deno.statSync(path).mode & 0o777;
  assert.deepEqual([modeOf(store.path), modeOf(`${folder.path}/a/b/data`)], [0o600, 0o700]);
  store.batch(() => store.prune());
  assert.equal(modeOf(store.path), 0o600);
});

Deno.test("changes show at once, and reach the file at sync or close", () => {
  using folder = tempFolder();
  const store = storeAt(folder.path, "s");
  assert.equal(store.exists(), false);
  store.open("write");
  store.set("b", bytes("1"));
  store.set("a", bytes("2"));
  store.set("c", bytes("3"));
  store.delete("c");
  assert.deepEqual([store.keys(), store.get("a"), store.get("c")], [
    ["a", "b"],
    bytes("2"),
    undefined,
  ]);
  assert.equal(Deno.statSync(store.path).size, 0);
  store.close();
  assert.deepEqual(contents(storeAt(folder.path, "s")), { a: "2", b: "1" });

  assert.throws(() => store.read(() => store.set("a", bytes("3"))), /not open to write/);
  assert.throws(() => store.get("a"), /not open to read/);
  assert.throws(() => put(store, { a: "dropped", "\x01in": "x" }), /a key cannot/);
  assert.deepEqual(contents(store), { a: "2", b: "1" });
});

Deno.test("plain and preserved stores are apart, and can be erased", () => {
  using folder = tempFolder();
  const plain = storeAt(folder.path, "s"),
    preserved = storeAt(folder.path, "s", { preserved: true });
  put(plain, { k: "plain" });
  put(preserved, { k: "preserved" });
  Deno.writeTextFileSync(`${folder.path}/data/.s.tmp`, "left by a cut prune");
  assert.equal(eraseStore(plain), true);
  assert.deepEqual([...Deno.readDirSync(`${folder.path}/data`)].map(({ name }) => name), ["s"]);
  assert.deepEqual([contents(plain), contents(preserved)], [{}, { k: "preserved" }]);
  eraseAllStores(folder.path);
  assert.deepEqual([plain.exists(), preserved.exists(), eraseStore(plain)], [false, false, false]);
});

Deno.test("a name cannot leave the folder", () => {
  for (const name of ["", ".", "..", "../s", "/s", "a/b", "a\0", ".s.tmp", "x".repeat(251)]) {
    assert.throws(() => storeAt("/nonexistent", name), /cannot name a store/, name);
  }
});

Deno.test("keys that are not UTF-8 outlive a prune", () => {
  using folder = tempFolder();
  const file = joinRecords([0xfe, 0xff].map((key) => encodeRecord(Uint8Array.of(key), bytes("v"))));
  const store = install(folder, file);
  store.batch(() => store.prune());
  assert.deepEqual(Deno.readFileSync(store.path), file);
});

Deno.test("a batch is whole or absent at every length, and OpenSync reads it", async () => {
  using folder = tempFolder();
  const store = storeAt(folder.path, "s"), before = { a: "1", b: "2" }, after = { b: "3", c: "4" };
  put(store, before);
  const start = Deno.statSync(store.path).size;
  put(store, { a: "", ...after });
  const file = Deno.readFileSync(store.path);
  assert.deepEqual(await readAsOpenSync(file), { values: after, skipped: 0 });

  const foreign = joinRecords([encodeRecord(bytes("z"), bytes("theirs"))]);
  for (let length = start; length < file.length - 3; length++) {
    const torn = file.subarray(0, length);
    assert.deepEqual(contents(install(folder, torn)), before);
    const appendedTo = contents(install(folder, joinRecords([torn, foreign])));
    assert.deepEqual(appendedTo, { ...before, z: "theirs" }, `at ${length}`);
  }
});

Deno.test("a batch is absent if any sector of it is missing", () => {
  for (let shift = 0; shift < 512; shift += 4) {
    const disk = new FaultyDisk(new Random()), store = new Store(disk, "s");
    const before = { first: "x".repeat(1 + shift) };
    put(store, before);
    const start = store.usage.fileBytes;
    put(store, { a: "a".repeat(498), b: "b", c: "c".repeat(600) });
    const inode = disk.names.get("s"), whole = inode.cached;
    for (let sector = start & ~511; sector < whole.length; sector += 512) {
      inode.cached = whole.slice().fill(0, Math.max(start, sector), sector + 512);
      assert.deepEqual(contents(new Store(disk, "s")), before, `${shift}, ${sector}`);
    }
  }
});

Deno.test("an unchanged value costs nothing, and a change one sync", () => {
  const store = new Store(new FaultyDisk(new Random()), "s");
  put(store, { k: "v" });
  const { syncs, bytesWritten } = store.usage;
  put(store, { k: "v", absent: "" });
  assert.deepEqual([store.usage.syncs, store.usage.bytesWritten], [syncs, bytesWritten]);
  put(store, { k: "w", l: "x" });
  assert.equal(store.usage.syncs, syncs + 1);
});

Deno.test("the file stays within 8 KiB or twice its live records", () => {
  const random = new Random(), disk = new FaultyDisk(random), store = new Store(disk, "s");
  const model = {};
  for (let i = 0; i < rounds(1500); i++) {
    const change = () => [`k${random.below(60)}`, "v".repeat(random.pick([0, random.below(600)]))];
    const changes = Object.fromEntries(Array.from({ length: 1 + random.below(3) }, change));
    put(store, changes);
    Object.assign(model, changes);
    assert(disk.names.get("s").cached.length <= Math.max(8192, 2 * store.usage.liveBytes));
  }
  const live = Object.fromEntries(Object.entries(model).filter(([, value]) => value !== ""));
  assert.deepEqual(contents(new Store(disk.afterPowerCut(), "s")), live);
});

Deno.test("a prune that fails at any step says so and keeps every key", () => {
  const values = Object.fromEntries(Array.from({ length: 10 }, (_, i) => [`k${i}`, "v"]));
  for (const failing of ["create", "write", "sync", "rename", "syncDirectory"]) {
    const disk = new FaultyDisk(new Random()), store = new Store(disk, "s");
    put(store, values);
    disk.failure = (step) => step === failing ? EIO : undefined;
    assert.throws(
      () => store.batch(() => store.prune()),
      /cannot write \/flash\/s: Input\/output error$/,
    );
    assert.deepEqual([...disk.names.keys()], ["s"]);
    assert.deepEqual(contents(new Store(disk.afterPowerCut(), "s")), values);
  }
});

Deno.test("with no room to prune a key is still deleted, and scrubbed by a later write", () => {
  const disk = new FaultyDisk(new Random()), store = new Store(disk, "s");
  const file = () => Buffer.from(disk.names.get("s").cached).toString();
  put(store, { k: "hunter2" });
  disk.failure = (step) => step === "create" ? ENOSPC : undefined;
  store.batch(() => (store.delete("k"), store.sync({ scrub: true })));
  assert.deepEqual(contents(new Store(disk.afterPowerCut(), "s")), {});
  assert.equal(store.usage.pruneFailure, "No space left on device");
  disk.failure = () => {};
  put(store, { other: "x" });
  assert.deepEqual([file().includes("hunter2"), store.usage.pruneFailure], [false, undefined]);
});

Deno.test("a store notices what another program has written", () => {
  using folder = tempFolder();
  const ours = storeAt(folder.path, "s"), theirs = storeAt(folder.path, "s");
  put(ours, { k: "1" });
  const { generation } = ours;
  assert.deepEqual([contents(ours), ours.generation], [{ k: "1" }, generation]);
  theirs.batch(() => (theirs.erase(), theirs.set("k", bytes("2"))));
  assert.deepEqual([contents(ours), ours.generation], [{ k: "2" }, generation + 1]);
});

Deno.test("something other than a file is refused by name", () => {
  using folder = tempFolder();
  Deno.mkdirSync(`${folder.path}/data/s`, { recursive: true });
  assert.throws(() => storeAt(folder.path, "s").exists(), /data\/s: it is not a regular file/);
});

testWith([NEEDS_PYTHON], "locks interlock with another process's fcntl locks", async () => {
  using folder = tempFolder();
  const store = storeAt(folder.path, "s");
  put(store, { k: "v" });
  {
    await using _reader = await holdLock(store.path, "LOCK_SH");
    assert.deepEqual(contents(store), { k: "v" });
    assert.throws(() => put(store, { k: "w" }), StoreBusy);
  }
  await using writer = await holdLock(store.path);
  assert.throws(() => contents(store), StoreBusy);
  const waiting = whenUnlocked(() => put(store, { k: "w" }));
  await writer.stop();
  await waiting;

  const probe = `import fcntl, sys; fcntl.lockf(open(sys.argv[1]), fcntl.LOCK_SH | fcntl.LOCK_NB)`;
  const canLock = async () => (await run(["python3", "-c", probe, store.path])).code === 0;
  store.open("write");
  store.prune();
  Deno.readFileSync(store.path); // Closing this descriptor would drop a plain POSIX lock.
  assert.equal(await canLock(), false);
  store.close();
  assert.equal(await canLock(), true);
});
