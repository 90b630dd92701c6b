// Runs the bundle beside this file as a script. Deno would first parse a module once more, to find
// its imports. Its cache makes that cheap, but a router keeps the cache in RAM: at boot it is empty,
// and that parse is a third of the agent's start.
const url = new URL("ovsagent.js", import.meta.url);
const text = Deno.readTextFileSync(url).replaceAll("import.meta.url", "mainUrl");
const AsyncFunction = (async () => {}).constructor;
await new AsyncFunction("mainUrl", `"use strict";${text}\n//# sourceURL=${url}`)(import.meta.url);
