/** ATTEST_MUTATE: workers keep what each test evaluated, and the main process hands it all to `attestd mutate`. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { type Assertion, AttestError, environmentFlag, requestText, resolveEngine, type Trace } from "@attest-ai/core";
import type { TestModule, Vitest } from "vitest/node";
import type { Attempt } from "./attempt.js";
import { entriesOf } from "./record.js";
import { hasSummary } from "./run.js";

interface Meta {
  /** Each batch of the test's last attempt, as JSON. */
  attestBatches?: string[];
}

const batchesOf = new WeakMap<Attempt, string[]>();

function scorePath(vitest: Vitest): string | undefined {
  const name = (process.env.ATTEST_MUTATION_REPORT ?? vitest.config.env?.ATTEST_MUTATION_REPORT)?.trim();
  return name ? resolve(vitest.config.root, name) : undefined;
}

function isWanted(): boolean {
  return environmentFlag("ATTEST_MUTATE") || Boolean(process.env.ATTEST_MUTATION_REPORT?.trim());
}

/** In a worker. */
export function noteBatch(attempt: Attempt, trace: Trace, assertions: Assertion[]): void {
  if (!isWanted()) return;
  if (!hasSummary())
    throw new AttestError("a mutation score needs Attest's reporter or its global setup in the config");
  const batches = batchesOf.get(attempt) ?? [];
  batchesOf.set(attempt, batches);
  batches.push(requestText({ trace, assertions }));
  (attempt.test.meta as Meta).attestBatches = batches;
}

/** If this run dies, the gate must not read the last one's score. */
export function removeOldScore(vitest: Vitest): void {
  const path = scorePath(vitest);
  if (path) rmSync(path, { force: true });
}

/** Call it once the report is written. A fault is one line on stderr. It fails the run if a file was asked for. */
export async function measureMutation(modules: readonly TestModule[], vitest: Vitest, report?: string): Promise<void> {
  const lines = modules.flatMap((module) =>
    [...module.children.allTests()].flatMap((task) => {
      const { attestBatches } = task.meta() as Meta;
      const test = attestBatches && [...entriesOf(task, vitest.config.root)][0]?.test;
      if (!test) return [];
      return `{"test_id":${JSON.stringify(test.test_id)},"passed":${test.outcome === "passed"},"batches":[${attestBatches}]}\n`;
    }),
  );
  if (lines.length === 0 && !isWanted()) return;
  const project = modules[0]?.project ?? vitest.getRootProject();
  const paths = Object.entries({ out: scorePath(vitest), "tests-report": report });
  const flags = paths.flatMap(([flag, path]) => (path ? `--${flag}=${path}` : []));
  try {
    const named = project.getProvidedContext().attestOptions?.enginePath ?? project.config.env?.ATTEST_ENGINE_PATH;
    const env = { ...process.env, ...project.config.env, PYTHONIOENCODING: "utf-8" };
    const child = spawn(await resolveEngine(named), ["mutate", "-", "--tests-in=typescript", ...flags], { env });
    child.stdin.on("error", () => {});
    for (const line of lines) child.stdin.write(line);
    child.stdin.end();
    const [shown, said, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (shown) vitest.logger.log(shown);
    if (code !== 0) throw new Error(said.trim() || "the engine stopped");
  } catch (error) {
    vitest.logger.error(`attest: there is no mutation score: ${error instanceof Error ? error.message : error}`);
    if (scorePath(vitest)) process.exitCode = 1;
  }
}
