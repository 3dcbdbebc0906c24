/** Finds the test that owns a chain or an evaluation, and holds it to account when it ends. */
import { AsyncLocalStorage } from "node:async_hooks";
import { observeChains } from "@attest-ai/core";
import { Attempt, type BodyRun } from "./attempt.js";
import type { Meta } from "./record.js";
import { hasRunningTest, isConcurrent, isRunning, type Test, worker } from "./worker.js";

// For evaluations that are still running when the test ends. The engine's own timeout comes first.
const FINISH_TIMEOUT_MS = 10 * 60_000;

const bound = new AsyncLocalStorage<Attempt>();
const attempts = new WeakMap<Test, Attempt>();
// Files in which every test is bound from first hook to last, so that unbound code belongs to no test.
const fullyBound = new WeakSet<object>();
let hasAroundEach = false;

/** Vitest's test context. A test that uses fixtures can pass `{ task }`. */
export interface TestContextLike {
  readonly task: Readonly<Test>;
}

export interface Caller {
  /** Undefined outside any test. */
  attempt: Attempt | undefined;
  bodyRun: BodyRun | undefined;
  skip(reason: string): never;
}

export async function installGuard(): Promise<void> {
  const vitest = await import("vitest");
  observeChains((chain) => {
    const attempt = owner();
    if (attempt?.finished === false) attempt.own(chain);
  });

  hasAroundEach = "aroundEach" in vitest;
  if (hasAroundEach) {
    vitest.aroundEach(async (runTest, { task }) => {
      fullyBound.add(task.file);
      const attempt = unfinished(task) ?? begin(task);
      noteSecretsFirst(vitest.TestRunner.getSuiteHooks(task.suite ?? task.file).afterEach);
      try {
        await bound.run(attempt, runTest);
      } finally {
        await attempt.finish();
      }
    }, FINISH_TIMEOUT_MS);
    return;
  }

  const { getFn, getHooks, setFn } = await import("vitest/suite");
  const bodies = new WeakMap<Test, ReturnType<typeof getFn>>();
  vitest.beforeEach(({ task }) => {
    const attempt = attemptOf(task);
    noteSecretsFirst(getHooks(task.suite ?? task.file).afterEach);
    const body = bodies.get(task) ?? getFn(task);
    bodies.set(task, body);
    setFn(task, () => bound.run(attempt, () => attempt.runBody(body)));
  });
}

function noteSecrets({ task }: TestContextLike): void {
  attempts.get(task)?.noteSecrets();
}

/** The last `afterEach` hook of a test's own suite runs first, so before one that restores the environment. */
function noteSecretsFirst(hooks: unknown[]): void {
  if (!hooks.includes(noteSecrets)) hooks.push(noteSecrets);
}

/** The test on whose behalf `evaluate`, `inspect`, `enforce` or `trials` is called. */
export function callerOf(context: TestContextLike | undefined): Caller {
  const task = context?.task;
  if (context && !task) throw new TypeError("context must be Vitest's test context");
  const inherited = task ? bound.getStore() : owner();
  const attempt = task && inherited?.test !== task ? attemptOf(task) : inherited;
  if (attempt?.finished) throw endedError(attempt.test);
  // `test.each` gives its function no context, and `cases` asks for none. Their async context names the test.
  const needsNone =
    attempt !== undefined && attempt === bound.getStore() && (attempt.test.each || isCase(attempt.test));
  const hasContext = task !== undefined || attempt?.trials?.hasContext || needsNone;
  if (attempt && !hasContext && isConcurrent(attempt.test)) {
    throw new Error(`this test is concurrent, so ${PASS_THE_CONTEXT}`);
  }
  return {
    attempt,
    bodyRun: attempt?.bodyRun,
    skip(reason) {
      const sentence = reason.replace(/\.?$/, ".");
      if (!attempt)
        throw new Error(`${sentence} No test is running that could be skipped; inside one, ${PASS_THE_CONTEXT}`);
      if (!hasContext && !hasAroundEach)
        throw new Error(`${sentence} To skip on Vitest before 4.1, ${PASS_THE_CONTEXT}`);
      return attempt.skip(reason);
    },
  };
}

function isCase(test: Test): boolean {
  return (test.meta as Meta).attestCase !== undefined;
}

const PASS_THE_CONTEXT = 'pass the test context: it("…", async (context) => evaluate(chain, { context }))';

/** The test that the running code belongs to. Unlike `callerOf`, this asks no concurrent test for its context. */
export function owner(): Attempt | undefined {
  const inherited = bound.getStore();
  if (inherited) return inherited;
  const current = worker()?.current;
  if (isRunning(current) && !isConcurrent(current)) return attemptOf(current);
  if (current && !fullyBound.has(current.file) && hasRunningTest(current.file)) throw unboundError();
  return undefined;
}

function unfinished(test: Test): Attempt | undefined {
  const attempt = attempts.get(test);
  return attempt?.finished ? undefined : attempt;
}

function begin(test: Test): Attempt {
  const attempt = new Attempt(test);
  attempts.set(test, attempt);
  return attempt;
}

/** Without `aroundEach`, the attempt ends in a finish handler. Those run last to first. */
function attemptOf(test: Test): Attempt {
  const known = unfinished(test);
  if (known) return known;
  if (!isRunning(test)) throw endedError(test);
  try {
    test.context.onTestFinished(() => attempts.get(test)?.finish(), FINISH_TIMEOUT_MS);
  } catch (cause) {
    // Vitest takes no new handler from inside one.
    throw unboundError(cause);
  }
  return begin(test);
}

function unboundError(cause?: unknown): Error {
  return new Error(
    "Attest cannot bind this concurrent test's chain guard. Build the chain inside the test body, or upgrade to " +
      "Vitest >=4.1. Enable test isolation if the integration is cached.",
    cause ? { cause } : undefined,
  );
}

function endedError(test: Test): Error {
  return new Error(`an evaluation started after its test "${test.name}" had ended; is an await missing?`);
}
