// No test sees the developer's keys, settings or store.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";

for (const name of Object.keys(process.env)) if (/^ATTEST_|_API_KEY$/.test(name)) delete process.env[name];
// With this set, each Node process that a test starts would first read every certificate.
delete process.env.NODE_EXTRA_CA_CERTS;
process.env.ATTEST_RECONNECT_S = "0";
process.env.ATTEST_CACHE_DIR = mkdtempSync(join(inject("installed"), "cache-"));
