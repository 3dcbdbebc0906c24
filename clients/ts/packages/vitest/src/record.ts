/** What a worker tells the main process in a task's `meta.attest`, and the lines that `finish_run` reads. */
import { relative, sep } from "node:path";
import type { Wire } from "@attest-ai/core";
import type { TestCase, TestModule, TestSuite } from "vitest/node";

type Task = TestModule | TestSuite | TestCase;

export interface Meta {
  attest?: Pick<Wire.RunEntry, "attempt" | "charges">;
  /** The fixtures that its watches asked for. */
  attestFixtures?: string[];
}

export function* entriesOf(task: Task, root: string, broken = false): Generator<Wire.RunEntry> {
  // Suites have no meta() before Vitest 3.1.
  const record = (task.meta?.() as Meta | undefined)?.attest;
  if (task.type === "test") {
    const { state } = task.result();
    const outcome = broken || state === "pending" ? "failed" : state;
    const duration_ms = Math.round(task.diagnostic()?.duration ?? 0);
    yield { ...record, test: { ...testOf(task, root, outcome), duration_ms } };
    return;
  }
  const failed = task.errors().length > 0;
  // A file that fails to load has no tests, and must not vanish from the report.
  const empty = task.children.allTests().next().done;
  yield { ...record, test: failed && empty ? testOf(task, root, "failed") : undefined };
  for (const child of task.children) yield* entriesOf(child, root, broken || failed);
}

/** One line for each test id. */
export function linesOf(entries: readonly Wire.RunEntry[]): Buffer {
  const byTest = new Map<string | undefined, Wire.RunEntry[]>();
  for (const entry of entries) {
    if (!byTest.has(entry.test?.test_id)) byTest.set(entry.test?.test_id, []);
    byTest.get(entry.test?.test_id)?.push(entry);
  }
  return Buffer.concat([...byTest.values()].map((namesakes) => Buffer.from(`${JSON.stringify(namesakes)}\n`)));
}

function testOf(task: Task, root: string, outcome: Wire.RunnerTest["outcome"]): Wire.RunnerTest {
  const path = (task.type === "module" ? task : task.module).moduleId;
  const from = (folder: string) => relative(folder, path).replaceAll(sep, "/");
  // As in the worker, an id starts from the project's root.
  const id = from(task.project.config.root);
  const [test_id, name] = task.type === "module" ? [id, id] : [`${id} > ${task.fullName}`, task.name];
  return { test_id, name, file: from(root), line: task.location?.line ?? 1, outcome };
}
