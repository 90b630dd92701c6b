// Each guide, followed from a clean install.
import { cpSync } from "node:fs";
import { followGuide, GUIDE_NEEDS, newRouter } from "../docs/follow_guide.ts";
import { needs, OPENSYNC_SCHEMA, SHARED, testWith } from "../support/needs.ts";
import { mustRun, tempFolder } from "../support/processes.ts";

const ENGINEER_NEEDS = [needs.shared(), ...["ovs-vsctl", "ovsdb-tool"].map(needs.program)];

testWith([...GUIDE_NEEDS, ...ENGINEER_NEEDS], "the firmware engineer's guide", async (t) => {
  using home = tempFolder();
  await using router = await newRouter(home.path);
  const opensync = `${router.flash}/usr/opensync`;
  router.script("/usr/opensync/bin/psm", "exit 1");
  cpSync(OPENSYNC_SCHEMA, `${opensync}/etc/opensync.ovsschema`);
  cpSync(`${SHARED}/opensync/stores/psm.psfs`, `${opensync}/pdata/ovsdb_persist`);
  await mustRun(["ovsdb-tool", "create", `${opensync}/etc/conf.db.bck`, OPENSYNC_SCHEMA]);
  await followGuide(t, "engineer", router, home.path);
});

testWith([...GUIDE_NEEDS, needs.program("openssl")], "the operator's guide", async (t) => {
  using home = tempFolder();
  await using router = await newRouter(home.path);
  await followGuide(t, "operator", router, home.path);
});
