/** What a worker tells the main process in a task's `meta.attest`, and the lines that `finish_run` reads. */
import { relative, sep } from "node:path";
import type { Wire } from "@attest-ai/core";
import type { TestCase, TestModule, TestSuite } from "vitest/node";

type Task = TestModule | TestSuite | TestCase;
type Failure = { name?: string; message?: string };

const MESSAGE_CHARACTERS = 10_000;

export interface Meta {
  attest?: Pick<Wire.RunEntry, "attempt" | "charges">;
  /** Set for a test of `cases`. */
  attestCase?: Wire.RecordedCase;
  /** The errors of a case whose failure the runner shows as a skip. */
  attestTolerated?: Failure[];
  /** The fixtures that its watches asked for. */
  attestFixtures?: string[];
  /** The secrets that its environment held. The recorder takes them off, since other reporters print `meta`. */
  attestSecrets?: string[];
  /** What it has taken of the run's room for the traces of passing tests. */
  attestPassingBytes?: number;
}

/** The error of a suite whose cases missed their minimum. Each of them keeps its own outcome. */
export const PASS_RATE_ERROR = "AttestPassRateError";

/** `broken` has the errors of the suites around the task. */
export function* entriesOf(
  task: Task,
  root: string,
  broken: readonly Failure[] = [],
  isAmongAttestTests = usesAttest(task),
): Generator<Wire.RunEntry> {
  // Suites have no meta() before Vitest 3.1.
  const record = (task.meta?.() as Meta | undefined)?.attest;
  if (task.type === "test") {
    const { state, errors = [] } = task.result();
    const { attestTolerated } = task.meta() as Meta;
    const outcome = broken.length > 0 || state === "pending" || attestTolerated ? "failed" : state;
    const duration_ms = Math.round(task.diagnostic()?.duration ?? 0);
    const message = outcome === "failed" ? messageOf([...errors, ...(attestTolerated ?? []), ...broken]) : undefined;
    // Nothing shows that a test meant to use Attest before it broke, except that others in its file did.
    const uses_attest = (outcome === "failed" && isAmongAttestTests) || undefined;
    yield {
      ...record,
      case: caseOf(task, broken),
      test: { ...testOf(task, root, outcome), duration_ms, message },
      uses_attest,
    };
    return;
  }
  const errors = task.errors().filter(({ name }) => name !== PASS_RATE_ERROR);
  // A file that fails to load has no tests, and must not vanish from the report.
  const empty = task.children.allTests().next().done;
  const test = errors.length > 0 && empty ? { ...testOf(task, root, "failed"), message: messageOf(errors) } : undefined;
  yield { ...record, test };
  for (const child of task.children) yield* entriesOf(child, root, [...broken, ...errors], isAmongAttestTests);
}

function usesAttest(task: Task): boolean {
  const tests = task.type === "test" ? [task] : [...task.children.allTests()];
  return tests.some((test) => (test.meta() as Meta).attest);
}

/** Without Attest's own verdicts, which the rows tell. */
function messageOf(failures: readonly Failure[]): string | undefined {
  const own = failures.filter(({ name }) => name !== "AttestAssertionError");
  return (
    own.map(({ name, message }) => `${name ?? "Error"}: ${message}`.slice(0, MESSAGE_CHARACTERS)).join("\n") ||
    undefined
  );
}

function caseOf(test: TestCase, broken: readonly Failure[]): Wire.RecordedCase | undefined {
  const { attestCase, attestTolerated } = test.meta() as Meta;
  if (!attestCase) return undefined;
  const result = test.result();
  const isSkipped = result.state === "skipped";
  const tolerated = attestTolerated !== undefined && isSkipped && broken.length + test.parent.errors().length === 0;
  const message = (attestTolerated ?? result.errors)?.[0]?.message ?? (isSkipped ? result.note : undefined);
  return { ...attestCase, tolerated, message: message?.slice(0, MESSAGE_CHARACTERS) };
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
  // The tests of `cases` are made after its call has returned, so only their suite has a line.
  const isCase = task.type === "test" && (task.meta() as Meta).attestCase !== undefined;
  const location = task.location ?? (isCase ? task.parent.location : undefined);
  return { test_id, name, file: from(root), line: location?.line ?? 1, outcome };
}
