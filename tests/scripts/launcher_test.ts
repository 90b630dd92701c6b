import assert from "node:assert/strict";
import { EXECUTABLE, placeText } from "../../scripts/build/files.ts";
import { launcherText } from "../../scripts/build/launcher.ts";
import { run, tempFolder } from "../support/processes.ts";

Deno.test("a router's launcher warms the cache once for each short command", async () => {
  using folder = tempFolder();
  const { path } = folder;
  placeText('#!/bin/sh\nprintf %s "$OVSAGENT_WARM_UP"', `${path}/bin/ovsagent`, EXECUTABLE);
  placeText(launcherText(path, path, `${path}/cache`), `${path}/launcher`, EXECUTABLE);
  const warms = async (...args) => {
    const { code, stdout, stderr } = await run([`${path}/launcher`, ...args]);
    assert.deepEqual([code, stderr], [0, ""]);
    return stdout === "1";
  };
  assert(!await warms("status"), "the runtime has yet to make the folder");
  Deno.mkdirSync(`${path}/cache`);
  assert(await warms("--config", "file", "status"));
  assert(!await warms("status"));
  assert(await warms("ovsh", "s", "WAN_Config"));
  assert(!await warms("serve") && !await warms("run", "manager.ts"));
});
