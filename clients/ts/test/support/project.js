import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "./processes.js";

export const WORKSPACE = join(import.meta.dirname, "../..");
export const VITEST_3 = "vitest-3";
export const VITEST_4 = "vitest";

/** A user's project, with the packed packages and one of the workspace's Vitest versions. */
export class Project {
  constructor(installed, vitest = VITEST_4) {
    this.root = mkdtempSync(`${installed}/project-`);
    cpSync(join(installed, "node_modules"), this.path("node_modules"), { recursive: true, verbatimSymlinks: true });
    symlinkSync(join(WORKSPACE, "node_modules", vitest), this.path("node_modules/vitest"));
    this.write({ "package.json": '{ "type": "module" }' });
    this.env = { ATTEST_CACHE_DIR: this.path("cache") };
  }

  path(name) {
    return join(this.root, name);
  }

  write(files, options) {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(this.path(name)), { recursive: true });
      writeFileSync(this.path(name), text, options);
    }
    return this;
  }

  copy(folder) {
    cpSync(join(WORKSPACE, folder), this.root, { recursive: true });
    return this;
  }

  json(name) {
    return existsSync(this.path(name)) ? JSON.parse(readFileSync(this.path(name), "utf8")) : undefined;
  }

  /** Its workers then share the run's engine. */
  withGlobalSetup() {
    return this.write({ "vitest.config.js": 'export default { test: { globalSetup: "@attest-ai/vitest/setup" } };' });
  }

  /** Notes the process id of each engine that starts. */
  watchEngines() {
    const script = `#!/bin/sh\n[ "$1" = version ] || echo $$ >> "${this.path("pids")}"\nexec attest-engine "$@"\n`;
    this.write({ engine: script }, { mode: 0o755 }).write({ pids: "" });
    this.env.ATTEST_ENGINE_PATH = this.path("engine");
    return this;
  }

  get enginePids() {
    return readFileSync(this.path("pids"), "utf8").split("\n").filter(Boolean).map(Number);
  }

  run(program, args, env) {
    return run(program, args, { cwd: this.root, env: { ...this.env, ...env }, onStderr: this.onStderr });
  }

  node(args, env) {
    return this.run(process.execPath, args, env);
  }

  vitest(args, env) {
    // The default of five seconds is too short for an engine's start on a busy machine.
    return this.node(["node_modules/vitest/vitest.mjs", "run", "--testTimeout=60000", ...args], env);
  }
}
