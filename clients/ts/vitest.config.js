import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/{core,hosts}/*.test.js"],
    globalSetup: ["test/support/pack.js"],
    setupFiles: ["test/support/isolate.js"],
    unstubEnvs: true,
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
