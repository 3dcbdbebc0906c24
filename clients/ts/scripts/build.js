// Builds the package in the working directory. Each entry point is one file, because Vitest loads it anew for every test file.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { buildSync } from "esbuild";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const bundled = { bundle: true, packages: "external", platform: "node", target: "node20" };
const entryPoints = Object.keys(manifest.exports)
  .map((subpath) => `src/${subpath === "." ? "index" : subpath}.ts`)
  .filter(existsSync);

rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, [createRequire(import.meta.url).resolve("typescript/bin/tsc")], { stdio: "inherit" });

if (manifest.exports["."].require) {
  cpSync("dist/esm", "dist/cjs", { recursive: true });
  writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
  buildSync({
    ...bundled,
    entryPoints,
    format: "cjs",
    outdir: "dist/cjs",
    supported: { "dynamic-import": true },
    define: { "import.meta.url": "moduleUrl" },
    banner: { js: '"use strict";\nconst moduleUrl = require("node:url").pathToFileURL(__filename).href;' },
  });
}
if (manifest.bin) entryPoints.push({ in: "src/cli.ts", out: "cli" });
buildSync({ ...bundled, entryPoints, format: "esm", outdir: "dist/esm" });
