// Installs the engine for this user, and both packages into the project in the working folder.
// Nothing of ours comes from a registry, where these names are other people's.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const USAGE = `usage, in your project: node PATH/TO/attestd/clients/ts/install.js [--extras ui,local] [--no-engine]

  --extras     also install these optional parts of the engine
  --no-engine  install only the packages: for a team's daemon, or an engine that is on PATH`;

const WORKSPACE = dirname(fileURLToPath(import.meta.url));
const CLONE = join(WORKSPACE, "../..");
const IS_WINDOWS = process.platform === "win32";
const ENGINE = IS_WINDOWS ? "attest-engine.exe" : "attest-engine";
const PYTHONS = ["python3", "python", "py", "python3.14", "python3.13", "python3.12", "python3.11"];
const MANAGERS = { "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun" };
const SETUP = 'globalSetup: ["@attest-ai/vitest/setup"]';
const CONFIG = `import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    ${SETUP},
    testTimeout: 60_000, // Vitest's 5 s is short for an agent and a judge
  },
});
`;

const readJson = (path) => JSON.parse(fs.readFileSync(path, "utf8"));

function run(program, args, options) {
  const { status, error, stdout, stderr } = spawnSync(program, args, { encoding: "utf8", ...options });
  if (status !== 0) throw new Error(`${[program, ...args].join(" ")} failed:\n${error?.message ?? stdout + stderr}`);
}

// On Windows these are scripts, which only a shell starts. None of their arguments needs quoting.
const runManager = (program, args, cwd) => run(program, args, { cwd, shell: IS_WINDOWS });

function installEngine(extras) {
  const isRecent = ["-c", "import sys; sys.exit(sys.version_info < (3, 11))"];
  const python = PYTHONS.find((name) => spawnSync(name, isRecent).status === 0);
  if (!python) throw new Error("the engine needs Python 3.11 or later, and none is on PATH");
  const home = join(homedir(), ".attest");
  const programs = join(home, "engine", IS_WINDOWS ? "Scripts" : "bin");
  console.log(`Installing the engine in ${dirname(programs)}`);
  run(python, ["-m", "venv", dirname(programs)]);
  run(join(programs, "python"), ["-m", "pip", "install", "--quiet", extras ? `.[${extras}]` : "."], { cwd: CLONE });
  // Where the client looks last. The launcher names its Python by a whole path, so a copy works.
  const found = join(home, "bin", readJson(join(WORKSPACE, "packages/core/package.json")).version, ENGINE);
  fs.mkdirSync(dirname(found), { recursive: true });
  fs.rmSync(found, { force: true });
  fs.copyFileSync(join(programs, ENGINE), found);
  if (process.env.ATTEST_ENGINE_PATH || !spawnSync(ENGINE, ["version"]).error) {
    console.log("Note: the attest-engine on PATH or in ATTEST_ENGINE_PATH comes first. Upgrade or remove that one.");
  }
}

/** Builds in a copy, so that the clone stays as it is. Returns the tarballs' paths. */
function pack() {
  console.log("Building the packages into vendor/");
  const copy = fs.mkdtempSync(join(tmpdir(), "attest-install-"));
  try {
    const filter = (path) => !["node_modules", "dist"].includes(basename(path)) && !path.endsWith(".tgz");
    fs.cpSync(WORKSPACE, copy, { recursive: true, filter });
    runManager("npm", ["ci", "--include=dev"], copy);
    runManager("npm", ["pack", "--workspaces", "--ignore-scripts=false"], copy);
    const tarballs = fs.readdirSync(copy).filter((name) => name.endsWith(".tgz"));
    for (const name of tarballs) fs.cpSync(join(copy, name), join("vendor", name));
    // The usual .gitignore of a Node project hides *.tgz, and CI could then not install them.
    const rules = join("vendor", ".gitignore");
    if (!fs.existsSync(rules)) fs.writeFileSync(rules, "!attest-ai-*.tgz\n");
    return tarballs.map((name) => `./vendor/${name}`);
  } finally {
    fs.rmSync(copy, { recursive: true, force: true });
  }
}

/** In a monorepo, the lock file is in a folder above. */
function managerOf(folder) {
  if (fs.existsSync(join(folder, "package-lock.json"))) return "npm";
  const lock = Object.keys(MANAGERS).find((name) => fs.existsSync(join(folder, name)));
  return MANAGERS[lock] ?? (dirname(folder) === folder ? "npm" : managerOf(dirname(folder)));
}

function addPackages(tarballs) {
  if (!fs.existsSync("package.json"))
    fs.writeFileSync("package.json", '{\n  "private": true,\n  "type": "module"\n}\n');
  const { dependencies, devDependencies } = readJson("package.json");
  // Vitest 5 needs Node 22.
  const vitest = Number.parseInt(process.versions.node, 10) < 22 ? "vitest@4" : "vitest@5";
  const wanted = [...tarballs, ...((dependencies?.vitest ?? devDependencies?.vitest) ? [] : [vitest])];
  const manager = managerOf(process.cwd());
  console.log(`Adding them with ${manager}`);
  runManager(manager, ["add", "-D", ...wanted]);
}

function configure() {
  const config = fs.readdirSync(".").findLast((name) => /^vite(?:st)?\.config\.[cm]?[jt]s$/.test(name));
  if (!config) {
    fs.writeFileSync("vitest.config.mts", CONFIG);
    console.log("Wrote vitest.config.mts");
  } else if (!fs.readFileSync(config, "utf8").includes("@attest-ai/vitest")) {
    console.log(`So that all test files share one engine, add this under \`test\` in ${config}:\n  ${SETUP}`);
  }
}

try {
  const flag = { type: "boolean" };
  const { values } = parseArgs({ options: { extras: { type: "string" }, "no-engine": flag, help: flag } });
  if (values.help) console.log(USAGE);
  else if (["", join("clients", "ts")].includes(relative(CLONE, "."))) throw new Error(`this is the clone\n\n${USAGE}`);
  else {
    if (!values["no-engine"]) installEngine(values.extras);
    addPackages(pack());
    configure();
    console.log("Done. Commit vendor/, so that CI finds the packages. For a sample test: npx attest init");
  }
} catch (error) {
  console.error(`install: ${error.message}`);
  process.exitCode = 1;
}
