/** Fills Deno's code cache with what the agent and its short commands compile as they run. @module */
import { CHECKOUT, scratchFolder, spawnTool } from "./task.ts";

const SHORT_COMMANDS = [
  "ovsh i WAN_Config priority:=1 type:=dhcp",
  "ovsh s WAN_Config -w priority==1",
  "status",
  "osps set notes key value",
  "osps get notes key",
  // With no bridge the agent refuses this, by when most of the tool has run.
  "flow trace br0 udp",
];

/** Starts and stops an agent in a scratch folder. If that fails, later starts are only slower. */
export async function warmUp(launcher: string): Promise<void> {
  const config = `${scratchFolder()}/ovsagent.jsonc`;
  // With a schema file, the code that reads one is cached too. The host's ubusd is left alone.
  const schema = `${CHECKOUT}/schemas/builtin.schema.json`;
  const settings = { runDir: "run", stateDir: "state", ubusSocket: "absent", schema };
  Deno.writeTextFileSync(config, JSON.stringify(settings));
  // The empty socket keeps `ovsh` away from a server that the user's own environment names.
  const env = { OVSAGENT_CONFIG: config, OVSAGENT_WARM_UP: "1", PLUME_OVSDB_SOCK_PATH: "" };
  const agent = spawnTool([launcher, "serve"], { env, stdin: "null", stderr: "piped" });
  for await (const text of agent.stderr.pipeThrough(new TextDecoderStream())) {
    if (!text.includes("serving on")) continue;
    for (const line of SHORT_COMMANDS) {
      const quiet = { env, stdin: "null", stdout: "null", stderr: "null" } as const;
      await spawnTool([launcher, ...line.split(" ")], quiet).status;
    }
    agent.kill("SIGTERM");
  }
  await agent.status;
}
