/** The demo's agent: `agent.ts CONFIG [SIZE]`. With SIZE, it watches a made-up home. @module */
import { Agent } from "../../src/agent/agent.ts";
import { loadConfig } from "../../src/agent/config.ts";
import { Log } from "../../src/server/daemon/log.ts";
import { exitWithParent } from "./child.ts";
import { makeUpHome } from "./stand_ins.ts";

exitWithParent();
const [configPath, size] = Deno.args;
const config = loadConfig(configPath);
const home = size === undefined ? undefined : await makeUpHome(Number(size));
home?.fillHistory(config.runDir);
const configWithHome = { ...config, home };
await Agent.start(configWithHome, new Log({ level: config.logLevel }), () => Deno.exit());
