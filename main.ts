// One bundle is both the program and its Workers, and `import.meta.main` is true in both.
if (!("WorkerGlobalScope" in globalThis)) await (await import("./src/cli/main.ts")).main();
else if (self.name === "self-test") await import("./src/cli/self_test/worker.ts");
else await import("./src/flow/workers/worker.ts");
