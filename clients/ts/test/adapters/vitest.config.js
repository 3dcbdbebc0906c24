import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

// No test sees the developer's keys or settings, and no library calls home.
for (const name of Object.keys(process.env))
  if (/^(ATTEST|LANGSMITH|LANGCHAIN)_|_API_KEY$/.test(name)) delete process.env[name];
const env = {
  ATTEST_CACHE_DIR: mkdtempSync(join(tmpdir(), "attest-adapters-")),
  LANGSMITH_TRACING: "false",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
};

export default {
  test: { root: import.meta.dirname, env, unstubEnvs: true, testTimeout: 120_000, hookTimeout: 120_000 },
};
