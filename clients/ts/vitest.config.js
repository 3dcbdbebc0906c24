import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/{core,hosts}/*.test.js"],
    globalSetup: ["test/support/pack.js"],
    setupFiles: ["test/support/isolate.js"],
    // The default leaves a core for the main process, which has next to nothing to do here.
    maxWorkers: "100%",
    maxConcurrency: 2,
    unstubEnvs: true,
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
