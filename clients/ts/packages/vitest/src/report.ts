/** A finished run as report-v2. */
import { relative, sep } from "node:path";
import { type AssertionResult, isSimulationMode, type Status, type Trace, type Usage } from "@attest-ai/core";
import type { TestCase, TestModule, TestSuite } from "vitest/node";
import { addTotals, type Meta, NO_TOTALS, rowsOf, type TaskRecord } from "./record.js";

export interface Place {
  test_id: string;
  file: string;
  line: number;
}

export interface TestRow extends Place {
  name: string;
  outcome: "passed" | "failed" | "skipped";
  duration_ms?: number;
  assertion_ids?: string[];
  not_evaluated_reasons?: string[];
  trials?: number;
}

export interface Report {
  report_version: 2;
  timestamp: string;
  id_scheme: 2;
  effect_world_excluded: true;
  simulated: boolean;
  budget_exceeded: boolean;
  summary: Record<"total" | "passed" | Exclude<Status, "pass">, number> & { usage: Usage };
  tests_collected: number;
  total_cost: number;
  total_duration_ms: number;
  results: (AssertionResult & Place & { trace_id?: string })[];
  tests: TestRow[];
  traces?: Record<string, Trace>;
}

/** A test, or a suite that has only spending to report. */
export interface Entry {
  test?: TestRow;
  record?: TaskRecord;
}

export function* entriesOf(task: TestModule | TestSuite | TestCase, root: string, broken = false): Generator<Entry> {
  // Suites have no meta() before Vitest 3.1.
  const record = (task.meta?.() as Meta | undefined)?.attest;
  if (task.type === "test") {
    const { state } = task.result();
    const outcome = broken || state === "pending" ? "failed" : state;
    yield {
      record,
      test: { ...rowOf(task, root, outcome), duration_ms: Math.round(task.diagnostic()?.duration ?? 0) },
    };
    return;
  }
  const failed = task.errors().length > 0;
  // A file that fails to load has no tests, and must not vanish from the report.
  const empty = task.children.allTests().next().done;
  yield { record, test: failed && empty ? rowOf(task, root, "failed") : undefined };
  for (const child of task.children) yield* entriesOf(child, root, broken || failed);
}

export function reportOf(entries: readonly Entry[]): Report {
  const results: Report["results"] = [];
  const tests: TestRow[] = [];
  const traces = new TraceTable();
  for (const { test, record } of entries) {
    if (!test) continue;
    const { test_id, file, line } = test;
    for (const { rows, trace } of record?.batches ?? []) {
      const trace_id = trace && traces.add(trace);
      for (const row of rows) results.push({ ...row, trace_id, test_id, file, line });
    }
    const rows = rowsOf(record?.batches ?? []);
    const reasons = [...new Set(rows.flatMap((row) => row.reason ?? []))];
    tests.push({
      ...test,
      assertion_ids: [...new Set(rows.map((row) => row.assertion_id))],
      not_evaluated_reasons: reasons.length ? reasons : undefined,
      trials: record?.trials?.run,
    });
  }
  const totals = entries.reduce((sum, { record }) => (record ? addTotals(sum, record.totals) : sum), NO_TOTALS);
  const count = (status: Status) => results.filter((row) => row.status === status).length;
  return {
    report_version: 2,
    timestamp: new Date().toISOString().replace(/\.\d+/, ""),
    id_scheme: 2,
    effect_world_excluded: true,
    simulated: isSimulationMode() || entries.some(({ record }) => record?.simulated),
    budget_exceeded: totals.budgetExceeded,
    summary: {
      total: results.length,
      passed: count("pass"),
      soft_fail: count("soft_fail"),
      hard_fail: count("hard_fail"),
      not_evaluated: count("not_evaluated"),
      usage: totals.usage,
    },
    tests_collected: tests.length,
    total_cost: totals.totalCost,
    total_duration_ms: totals.totalDurationMs,
    results,
    tests,
    traces: traces.byKey.size ? Object.fromEntries(traces.byKey) : undefined,
  };
}

function rowOf(task: TestModule | TestSuite | TestCase, root: string, outcome: TestRow["outcome"]): TestRow {
  const path = (task.type === "module" ? task : task.module).moduleId;
  const from = (folder: string) => relative(folder, path).replaceAll(sep, "/");
  // As in the worker, an id starts from the project's root.
  const id = from(task.project.config.root);
  const [test_id, name] = task.type === "module" ? [id, id] : [`${id} > ${task.fullName}`, task.name];
  return { test_id, name, file: from(root), line: task.location?.line ?? 1, outcome };
}

/** Equal traces share a key. Different traces with one id become `<id>#2`, `<id>#3` and so on. */
class TraceTable {
  readonly byKey = new Map<string, Trace>();
  readonly #keysByText = new Map<string, string>();
  readonly #lastSuffixes = new Map<string, number>();

  add(trace: Trace): string {
    const text = JSON.stringify(trace);
    let key = this.#keysByText.get(text);
    if (key !== undefined) return key;
    key = trace.trace_id;
    while (this.byKey.has(key)) {
      const suffix = (this.#lastSuffixes.get(trace.trace_id) ?? 1) + 1;
      this.#lastSuffixes.set(trace.trace_id, suffix);
      key = `${trace.trace_id}#${suffix}`;
    }
    this.#keysByText.set(text, key);
    this.byKey.set(key, trace);
    return key;
  }
}
