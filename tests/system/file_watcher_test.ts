import assert from "node:assert/strict";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { mustRun, tempFolder } from "../support/processes.ts";

testWith(
  [needs.root(), needs.program("unshare")],
  "a file is followed into a file system that is mounted over its folder",
  async () => {
    using folder = tempFolder();
    const script = `import { watchFile } from "${ROOT}/src/base/file_watcher.ts";
      let wake;
      const stop = watchFile("${folder.path}/file", () => wake());
      for (const line of ["mount -t tmpfs none $0", "touch $0/file", "umount $0", "touch $0/file"]) {
        const woken = new Promise((resolve) => wake = resolve);
        await new Deno.Command("sh", { args: ["-c", line, "${folder.path}"] }).output();
        if (line.startsWith("touch")) await woken;
      }
      stop();
      console.log("woken twice");`;
    const command = ["unshare", "-m", "timeout", "30", Deno.execPath(), "eval", script];
    assert.equal(await mustRun(command), "woken twice\n");
  },
);
