import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { parseArgs } from "node:util";
import { messageOf } from "../errors.js";

const USAGE = `usage: attest init [--ci github] [--json]

Writes a sample test and a policy. It never overwrites a file.

  --ci github  also write a workflow that runs the tests, the gate and the summary
  --json       print {created, updated, skipped}`;

const FILES = { "attest.policy.yaml": ["attest.policy.yaml"], "tests/my-agent.test.ts": ["my-agent.test.ts"] };
const WORKFLOW = {
  "attest.policy.yaml": ["attest.policy.yaml", "baseline-rules.yaml"],
  ".github/workflows/attest.yml": ["attest.yml"],
};

export function init(args: string[]): number {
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

  const outcome = { created: [] as string[], updated: [], skipped: [] as string[] };
  for (const [path, parts] of Object.entries({ ...FILES, ...(options.ci && WORKFLOW) })) {
    mkdirSync(dirname(path), { recursive: true });
    const exists = lstatSync(path, { throwIfNoEntry: false });
    const texts = parts.map((part) => readFileSync(new URL(`../../templates/${part}`, import.meta.url), "utf8"));
    if (!exists) writeFileSync(path, texts.join(""), { flag: "wx" });
    outcome[exists ? "skipped" : "created"].push(path);
  }
  const lines = [
    ...outcome.created.map((path) => `created ${path}`),
    ...outcome.skipped.map((path) => `kept    ${path}, which already exists`),
    "\nRun the sample: npx vitest run tests/my-agent.test.ts",
    ...(options.ci ? ["For the workflow, set the repository variable ATTESTD_SOURCE to attestd's git URL."] : []),
  ];
  console.log(options.json ? JSON.stringify(outcome, null, 2) : lines.join("\n"));
  return 0;
}

function parse(args: string[]) {
  const options = { ci: { type: "string" }, json: { type: "boolean" }, help: { type: "boolean", short: "h" } } as const;
  const { values } = parseArgs({ args, options });
  if (values.ci !== undefined && values.ci !== "github") throw new Error(`--ci takes only github, not "${values.ci}"`);
  return values;
}
