import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { parseArgs } from "node:util";
import { resolveEngine } from "../engine/discovery.js";
import { messageOf } from "../errors.js";

const USAGE = `usage: attest init [--ci github] [--skills] [--mcp] [--json]

Writes a sample test and a policy, unless they exist.

  --ci github  also write a workflow that runs the tests, the gate and the summary
  --skills     also install the skills for coding agents
  --mcp        also enter the MCP server in coding agents' settings
  --json       print {created, updated, skipped}`;

const FILES = { "attest.policy.yaml": ["attest.policy.yaml"], "tests/my-agent.test.ts": ["my-agent.test.ts"] };
const WORKFLOW = {
  "attest.policy.yaml": ["attest.policy.yaml", "baseline-rules.yaml"],
  ".github/workflows/attest.yml": ["attest.yml"],
};

/** The files' names, by what happened to them. */
type Outcome = { created: string[]; updated: string[]; skipped: string[]; conflict?: string[] };
type Installed = Omit<Outcome, "skipped"> & { unchanged: string[] };

export async function init(args: string[]): Promise<number> {
  let options: ReturnType<typeof parse>;
  try {
    options = parse(args);
  } catch (error) {
    console.error(`attest init: ${messageOf(error)}\n\n${USAGE}`);
    return 2;
  }
  if (options.help) {
    console.log(USAGE);
    return 0;
  }

  const server = existsSync("pnpm-lock.yaml") ? ["pnpm", "exec"] : ["npx", "--no"];
  const installs = [
    ...(options.skills ? [["skills", "install"]] : []),
    ...(options.mcp ? [["mcp", "install", "--command", JSON.stringify([...server, "attest", "mcp"])]] : []),
  ];
  const outcome: Outcome = { created: [], updated: [], skipped: [] };
  for (const command of installs) {
    const installed = install(await resolveEngine(), command);
    if (!installed) return 1;
    outcome.created.push(...installed.created);
    outcome.updated.push(...installed.updated);
    outcome.skipped.push(...installed.unchanged);
    outcome.conflict ??= installed.conflict;
  }
  for (const [path, parts] of Object.entries({ ...FILES, ...(options.ci && WORKFLOW) })) {
    mkdirSync(dirname(path), { recursive: true });
    const exists = lstatSync(path, { throwIfNoEntry: false });
    const texts = parts.map((part) => readFileSync(new URL(`../../templates/${part}`, import.meta.url), "utf8"));
    if (!exists) writeFileSync(path, texts.join(""), { flag: "wx" });
    outcome[exists ? "skipped" : "created"].push(path);
  }
  const lines = [
    ...outcome.created.map((path) => `created ${path}`),
    ...outcome.updated.map((path) => `updated ${path}`),
    ...(outcome.conflict ?? []).map((path) => `kept    ${path}, whose attest entry differs; see attest mcp install -h`),
    ...outcome.skipped.map((path) => `kept    ${path}, which already exists`),
    "\nRun the sample: npx vitest run tests/my-agent.test.ts",
    ...(options.ci ? ["For the workflow, set the repository variable ATTESTD_SOURCE to attestd's git URL."] : []),
  ];
  console.log(options.json ? JSON.stringify(outcome, null, 2) : lines.join("\n"));
  return 0;
}

/** Returns nothing if the engine refused, and so has printed why. */
function install(engine: string, command: string[]): Installed | undefined {
  const done = spawnSync(engine, [...command, "--json"], { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  if (done.error) throw done.error;
  return done.status === 0 ? JSON.parse(done.stdout) : undefined;
}

function parse(args: string[]) {
  const flag = { type: "boolean" } as const;
  const options = {
    ci: { type: "string" },
    skills: flag,
    mcp: flag,
    json: flag,
    help: { ...flag, short: "h" },
  } as const;
  const { values } = parseArgs({ args, options });
  if (values.ci !== undefined && values.ci !== "github") throw new Error(`--ci takes only github, not "${values.ci}"`);
  return values;
}
