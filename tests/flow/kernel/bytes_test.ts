import assert from "node:assert/strict";
import { buildProgram, CLANG, OUTPUT } from "../../../scripts/bpf_program.ts";
import { needs, testWith } from "../../support/needs.ts";

testWith([needs.program(CLANG)], "the committed BPF program is what its C builds to", async () => {
  const isFresh = Deno.readTextFileSync(OUTPUT) === await buildProgram();
  assert(isFresh, "run `deno task bpf`, and then `deno task test:vm` for the routers' verifiers");
});
