import assert from "node:assert/strict";
import { watchFile } from "../../src/base/file_watcher.ts";
import { readIfPresent } from "../../src/base/files.ts";
import { sleep, until } from "../support/processes.ts";

/** `run` gets a folder, and a function that watches a path in it. */
function watchTest(name, run) {
  Deno.test({ name, sanitizeOps: false, sanitizeResources: false }, async () => {
    const folder = Deno.makeTempDirSync();
    const stops = [];
    const watch = (name) => {
      const user = {
        wakes: 0,
        stop: watchFile(`${folder}/${name}`, () => user.wakes++),
        async isWokenBy(change) {
          await sleep(10);
          user.wakes = 0;
          change();
          await until(`a notice after ${change}`, () => user.wakes > 0, 5000);
        },
      };
      stops.push(user.stop);
      return user;
    };
    try {
      await run(folder, watch);
    } finally {
      for (const stop of stops) stop();
      Deno.removeSync(folder, { recursive: true });
    }
  });
}

const write = (path) => Deno.writeTextFileSync(path, "x", { append: true });

watchTest("a file is followed through each kind of change", async (folder, watch) => {
  const path = `${folder}/leases`;
  const user = watch("leases");
  await user.isWokenBy(() => write(path));
  await user.isWokenBy(() => write(path));
  await user.isWokenBy(() => Deno.truncateSync(path));
  const stillOpen = Deno.openSync(path);
  write(`${path}.new`);
  await user.isWokenBy(() => Deno.renameSync(`${path}.new`, path));
  stillOpen.close();
  await user.isWokenBy(() => write(path));
  await user.isWokenBy(() => Deno.renameSync(path, `${path}.old`));
  await user.isWokenBy(() => Deno.renameSync(`${path}.old`, path));
  await user.isWokenBy(() => Deno.removeSync(path));
  await user.isWokenBy(() => write(path));
});

watchTest("a file's folders may come and go", async (folder, watch) => {
  const user = watch("a/b/file");
  for (let round = 0; round < 2; round++) {
    await user.isWokenBy(() => {
      Deno.mkdirSync(`${folder}/a/b`, { recursive: true });
      write(`${folder}/a/b/file`);
    });
    await user.isWokenBy(() => Deno.removeSync(`${folder}/a`, { recursive: true }));
  }
});

watchTest("a folder further up may be swapped for another", async (folder, watch) => {
  const user = watch("state/data/file");
  for (const name of ["state", "backup"]) {
    Deno.mkdirSync(`${folder}/${name}/data`, { recursive: true });
  }
  write(`${folder}/backup/data/file`);
  await user.isWokenBy(() => write(`${folder}/state/data/file`));
  await user.isWokenBy(() => Deno.renameSync(`${folder}/state`, `${folder}/old`));
  await user.isWokenBy(() => Deno.renameSync(`${folder}/backup`, `${folder}/state`));
  await user.isWokenBy(() => write(`${folder}/state/data/file`));
});

watchTest("a link is followed before its target exists", async (folder, watch) => {
  Deno.mkdirSync(`${folder}/other`);
  Deno.symlinkSync("other/target", `${folder}/link`);
  const user = watch("link");
  await user.isWokenBy(() => write(`${folder}/other/target`));
  await user.isWokenBy(() => write(`${folder}/other/target`));
});

watchTest("a folder may be removed or replaced while it is open", async (folder, watch) => {
  const user = watch("state/file");
  const replacements = [
    () => Deno.removeSync(`${folder}/state`),
    () => Deno.renameSync(Deno.makeTempDirSync({ dir: folder }), `${folder}/state`),
  ];
  Deno.mkdirSync(`${folder}/state`);
  for (const replace of replacements) {
    using _open = Deno.openSync(`${folder}/state`);
    await sleep(50);
    replace();
    await user.isWokenBy(() => {
      Deno.mkdirSync(`${folder}/state`, { recursive: true });
      write(`${folder}/state/file`);
    });
    await user.isWokenBy(() => Deno.removeSync(`${folder}/state/file`));
  }
});

watchTest("a link on the way may be pointed elsewhere", async (folder, watch) => {
  const point = (name, target) => {
    Deno.symlinkSync(target, `${folder}/new`);
    Deno.renameSync(`${folder}/new`, `${folder}/${name}`);
  };
  for (const name of ["a", "b", "empty"]) Deno.mkdirSync(`${folder}/${name}`);
  for (const name of ["a", "b"]) write(`${folder}/${name}/file`);
  point("var", "a");
  point("link", "empty/file");
  const [inFolder, link] = [watch("var/file"), watch("link")];
  await inFolder.isWokenBy(() => point("var", "b"));
  await link.isWokenBy(() => point("link", "a/file"));
  await link.isWokenBy(() => point("link", "b/file"));
  for (const user of [inFolder, link]) await user.isWokenBy(() => write(`${folder}/b/file`));
});

watchTest("users of one folder or file do not disturb each other", async (folder, watch) => {
  const [absent, first, second] = [watch("absent"), watch("file"), watch("file")];
  await first.isWokenBy(() => write(`${folder}/file`));
  await second.isWokenBy(() => write(`${folder}/file`));
  first.stop();
  first.wakes = 0;
  await second.isWokenBy(() => write(`${folder}/file`));
  assert.deepEqual([absent.wakes, first.wakes], [0, 0]);
  await absent.isWokenBy(() => write(`${folder}/absent`));
});

watchTest("once a file exists, the kernel reports no other file", async (folder, watch) => {
  Deno.mkdirSync(`${folder}/run`);
  await watch("run/file").isWokenBy(() => write(`${folder}/run/file`));
  await sleep(100);
  const infos = "/proc/self/fdinfo";
  const text = [...Deno.readDirSync(infos)].map(({ name }) => readIfPresent(`${infos}/${name}`));
  for (const path of [folder, `${folder}/run`]) {
    const line = new RegExp(` ino:${Deno.statSync(path).ino.toString(16)} \\S+ mask:(\\w+)`);
    assert.equal(line.exec(text.join(""))[1], "800", "IN_MOVE_SELF alone");
  }
});

watchTest("a path that the kernel will not watch is polled", async (folder, watch) => {
  write(`${folder}/a`);
  const user = watch("a/file");
  await user.isWokenBy(() => {
    Deno.removeSync(`${folder}/a`);
    Deno.mkdirSync(`${folder}/a`);
    write(`${folder}/a/file`);
  });
  await user.isWokenBy(() => write(`${folder}/a/file`));
});
