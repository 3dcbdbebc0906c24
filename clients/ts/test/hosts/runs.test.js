import { describe, expect, inject, it, onTestFinished } from "vitest";
import { startJudge } from "../support/judge.js";
import { isAlive, startDaemon } from "../support/processes.js";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const REPORTER = ["--reporter=default", "--reporter=@attest-ai/vitest/reporter", "--outputFile.attest=report.json"];
const SETUP = { globalSetup: ["@attest-ai/vitest/setup"] };

const testFile = (body) => `
  import { randomUUID } from "node:crypto";
  import { attestExpect, TraceBuilder } from "@attest-ai/core";
  import { evaluate, inspect, trials } from "@attest-ai/vitest";
  import { afterAll, beforeAll, describe, expect, it } from "vitest";
  const chain = () => attestExpect(new TraceBuilder().setOutput({ message: randomUUID() }).build());
  const judged = () => chain().passesJudge("Polite?");
  ${body}`;
const configFile = (test) => `export default ${JSON.stringify({ test: { testTimeout: 60_000, ...test } })}`;
const JUDGED_FILES = Object.fromEntries(
  ["a", "b"].map((name) => [`${name}.test.js`, testFile('it("judged", () => inspect(judged()))')]),
);

describe.each([VITEST_3, VITEST_4])("on %s", (vitest) => {
  const projectOf = (files, config) =>
    new Project(inject("installed"), vitest).write({ "vitest.config.js": configFile(config), ...files });

  it.each(["forks", "threads"])(
    "workers in the %s pool share one budget, and leave no engine, with nothing set up",
    async (pool) => {
      const judge = await startJudge();
      const project = projectOf(JUDGED_FILES, { pool }).watchEngines();
      // A second run has a budget of its own. What tells runs apart depends on the pool alone.
      for (const callsSoFar of vitest === VITEST_4 ? [1, 2] : [1]) {
        expect((await project.vitest([], { ...judge.env, ATTEST_MAX_JUDGE_CALLS: "1" })).code).toBe(0);
        expect(judge.calls).toBe(callsSoFar);
      }
      expect(project.enginePids.length).toBeGreaterThanOrEqual(2);
      for (const pid of project.enginePids) await expect.poll(() => isAlive(pid), { timeout: 30_000 }).toBe(false);
    },
  );

  it.each([
    ["the global setup", SETUP],
    ["the reporter", { reporters: ["@attest-ai/vitest/reporter"], isolate: false }],
  ])("each run in watch mode has a fresh budget, given %s", async (_, config) => {
    const judge = await startJudge();
    const script = `
      import { startVitest } from "vitest/node";
      const vitest = await startVitest("test", [], { watch: true });
      await vitest.rerunTestSpecifications(await vitest.globTestSpecifications());
      await vitest.close();
      process.exit();`;
    await projectOf({ ...JUDGED_FILES, "watch.js": script }, config).node(["watch.js"], {
      ...judge.env,
      ATTEST_MAX_JUDGE_CALLS: "1",
    });
    expect(judge.calls).toBe(2);
  });

  it("a test's budget holds across parallel evaluations and trials, and all spending is reported", async () => {
    const judge = await startJudge();
    const project = projectOf({
      "a.test.js": testFile(`
        beforeAll(() => inspect(judged()), 60_000);
        it("parallel", () => Promise.all([1, 2, 3].map(() => inspect(judged(), { testBudget: { maxJudgeCalls: 2 } }))));
        it("trials", () => trials(() => evaluate(judged()), { n: 3, budget: { maxJudgeCalls: 1 } }));
        it("session", () => expect(inspect(judged(), { budget: 0.04 })).rejects.toThrow("cost $0.050000 > budget $0.040000"));
        it("retried", { retry: 1 }, async ({ task }) => expect(await inspect(judged()) && task.result.retryCount).toBe(1));`),
    });
    expect(await project.vitest(REPORTER, judge.env)).toMatchObject({ code: 0 });
    const { summary, total_cost } = project.json("report.json");
    expect(summary).toMatchObject({ passed: 5, not_evaluated: 3, usage: { judge_calls: 7, budget_refused: 3 } });
    expect([judge.calls, total_cost]).toEqual([7, expect.closeTo(0.07)]);
  });

  it("whatever fails a run is a failed test in the report, which the gate blocks", async () => {
    const project = projectOf({
      "policy.yaml": "",
      "sub/unloadable.test.js": 'import "./missing.js";',
      "hooks.test.js": testFile(`
        describe("before", () => { beforeAll(() => { throw new Error("no") }); it("unrun", () => {}) });
        describe("after", () => { afterAll(() => { throw new Error("no") }); it("run", () => {}) });
        it("cut \\ud83d", () => evaluate(chain().stepCount("eq", 0)));
        it.todo("later");
        it("stray", () => { Promise.reject(new Error("stray")); return inspect(judged()) });`),
    });
    await project.vitest(REPORTER);
    expect(
      project
        .json("report.json")
        .tests.map((test) => `${test.test_id}: ${test.outcome}`)
        .sort(),
    ).toEqual([
      "hooks.test.js > after > run: failed",
      "hooks.test.js > before > unrun: failed",
      "hooks.test.js > cut \ufffd: passed",
      "hooks.test.js > later: skipped",
      "hooks.test.js > stray: passed",
      "sub/unloadable.test.js: failed",
      "vitest > unhandled errors: failed",
    ]);
    const gate = await project.run("attestd", ["policy", "evaluate", "--policy=policy.yaml", "--report=report.json"]);
    expect(gate).toMatchObject({ code: 1, stdout: expect.stringContaining("4 tests failed") });
  });

  it("a config can import the package's root, and the setup's options reach the workers", async () => {
    const project = projectOf({
      "setup.js": `import { attestGlobalSetup } from "@attest-ai/vitest";
        export const { setup, teardown } = attestGlobalSetup({ enginePath: "./engine", minPassRate: 0.5 });`,
      "vitest.config.js": `import { AttestReporter } from "@attest-ai/vitest";
        const reporters = [new AttestReporter({ outputFile: "r.json" })];
        export default { test: { globalSetup: "setup.js", reporters, testTimeout: 60_000 } };`,
      "a.test.js": testFile('it("half", () => trials((n) => evaluate(chain().stepCount("eq", n - 1)), { n: 2 }))'),
    }).watchEngines();
    await project.vitest([], { ATTEST_ENGINE_PATH: "/not/used" });
    expect(project.json("r.json").tests).toMatchObject([{ outcome: "passed", trials: 2 }]);
  });
});

it("workers share one budget on the daemon, and start no engine, and the summary lists the rules that never fired", async () => {
  const judge = await startJudge();
  const project = new Project(inject("installed")).watchEngines().write({
    ...JUDGED_FILES,
    "vitest.config.js": configFile(SETUP),
    "c.test.js": testFile(
      'it("judged", () => inspect(judged())); it("idle", () => evaluate(chain().noToolLoops("wipe")))',
    ),
  });
  onTestFinished(await startDaemon(project.path("d.sock"), judge.env));
  const { stdout } = await project.vitest([], {
    ATTEST_SOCKET: project.path("d.sock"),
    ATTEST_MAX_JUDGE_CALLS: "2",
  });
  expect(stdout).toContain(
    "attest usage: 2 model calls · 300 tokens (0 cached) · $0.0200 · retry cost $0.0000 · 1 calls refused",
  );
  expect(stdout).toMatch(/Attest rules that never fired.*idle: .*there was no call to wipe/s);
  expect([judge.calls, project.enginePids]).toEqual([2, []]);
});
