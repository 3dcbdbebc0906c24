/** What this package reads of Vitest's worker. Only types are imported, so the config process can load it too. */
import type { RunnerTask, RunnerTestCase, WorkerGlobalState } from "vitest";

export type Test = RunnerTestCase;

/** Undefined outside a worker. */
export function worker(): WorkerGlobalState | undefined {
  return (globalThis as { __vitest_worker__?: WorkerGlobalState }).__vitest_worker__;
}

/** True from before a test's first hook until after its last finish handler. */
export function isRunning(task: RunnerTask | undefined): task is Test {
  return task?.type === "test" && task.result?.startTime !== undefined && task.result.duration === undefined;
}

export function hasRunningTest(task: RunnerTask): boolean {
  return task.type === "suite" ? task.tasks.some(hasRunningTest) : isRunning(task);
}

export function isConcurrent(task: RunnerTask | undefined): boolean {
  return task !== undefined && (task.concurrent === true || isConcurrent(task.suite));
}

/** `<file> > <suite> > … > <test name>` */
export function testIdOf(task: RunnerTask): string {
  return task === task.file ? task.name : `${testIdOf(task.suite ?? task.file)} > ${task.name}`;
}
