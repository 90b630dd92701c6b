import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { inflateRawSync } from "node:zlib";
import { writeApk } from "../../scripts/build/apk.ts";
import { EXECUTABLE, placeLink, placeText, READABLE } from "../../scripts/build/files.ts";
import { tempFolder } from "../support/processes.ts";

// Debian 12 has no apk-tools. Version 3.0.6 verified and extracted the package with this digest.
// After a change to the format, do that again: `apk verify --allow-untrusted FILE`.
const CHECKED = "0814f5177e67f2bd83c21b4a66619dba8cd72af5226d387b0bf0028be870cbd0";

Deno.test("an .apk has the bytes that apk-tools accepted", async () => {
  using folder = tempFolder();
  const tree = `${folder.path}/tree`;
  placeText("#!/bin/sh\n", `${tree}/usr/lib/demo/demo`, EXECUTABLE);
  placeText("", `${tree}/usr/lib/demo/empty`, READABLE);
  placeText("{}\n", `${tree}/etc/demo.jsonc`, READABLE);
  placeLink("../lib/demo/demo", `${tree}/usr/bin/demo`);
  const info = {
    name: "demo",
    version: "1.0",
    description: "A demonstration",
    depends: { name: "demo-runtime", version: "2.9.6~0123abcd" },
    replaces: "older",
    conffiles: ["/etc/demo.jsonc"],
    hooks: { preinst: "#!/bin/sh\ntrue\n", prerm: "#!/bin/sh\n:\n" },
  };
  const apk = Buffer.from(Deno.readFileSync(await writeApk(tree, info, `${folder.path}/demo.apk`)));
  assert.equal(apk.toString("latin1", 0, 4), "ADBd");
  assert.equal(createHash("sha256").update(inflateRawSync(apk.subarray(4))).digest("hex"), CHECKED);
});
