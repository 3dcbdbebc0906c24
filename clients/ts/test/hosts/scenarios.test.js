import { assertionIdOf } from "@attest-ai/core";
import { beforeAll, describe, expect, inject, it } from "vitest";
import { expectDeclaredOutcomes } from "../support/outcomes.js";
import { isAlive } from "../support/processes.js";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const REPORTERS = ["--reporter=./outcomes-reporter.js", "--reporter=@attest-ai/vitest/reporter"];
// How a worker starts and ends depends on both, so runs.test.js tries that with all four pairs.
const HOSTS = [
  [VITEST_3, "threads"],
  [VITEST_4, "forks"],
];

describe.each(HOSTS)("%s in the %s pool", (vitest, pool) => {
  let project;
  let printed;
  let report;
  const rowsOf = (name) => report.results.filter((row) => row.test_id.includes(`> ${name} =>`));

  beforeAll(async () => {
    project = new Project(inject("installed"), vitest).copy("test/scenarios").watchEngines();
    const args = [`--pool=${pool}`, ...REPORTERS, "--outputFile.attest=out/report.json"];
    printed = (await project.vitest(args, { ATTEST_REPORT_TRACES: "1" })).stdout;
    report = project.json("out/report.json");
  });

  it("gives every scenario the outcome that it declares", () => {
    expect(expectDeclaredOutcomes(project).length).toBeGreaterThan(80);
  });

  it("points at the line that built or evaluated the chain", () => {
    const stackOf = (name) => project.json("outcomes.json").tests.find((test) => test.name.startsWith(name)).stack;
    expect(stackOf("left alone")).toMatch(/guard\.test\.js:\d+/);
    expect(stackOf("on a failure =>")).toMatch(/outcomes\.test\.js:\d+/);
  });

  it("reports every test with its outcome", () => {
    const declared = report.tests.map(({ name }) => / => (\w+)/.exec(name)[1]);
    expect(report.tests.map((test) => test.outcome)).toEqual(declared);
    expect(report.tests_collected).toBe(project.json("outcomes.json").tests.length);
    expect(report.tests.find((test) => test.name.startsWith("not evaluated"))).toMatchObject({
      not_evaluated_reasons: ["provider_not_configured"],
    });
  });

  it("reports rows under stable ids, with their place and trace", () => {
    const test_id = "outcomes.test.js > the outcome table > all pass => passed";
    const spec = { target: "output.message", check: "contains", value: "parcel", case_sensitive: false, soft: false };
    const [row] = rowsOf("all pass");
    const assertion_id = assertionIdOf(test_id, "content", spec, 0);
    expect(row).toMatchObject({ assertion_id, test_id, scope_id: test_id, file: "outcomes.test.js", line: 7 });
    expect(report.traces[row.trace_id].output).toEqual({ message: "parcel sent" });
    expect(rowsOf("in a retried test starts afresh")).toHaveLength(1);
  });

  it("reports a concurrent test's rows under that test", () => {
    const counts = ["a sibling", "one that only inspects", "concurrent", "the owner"].map(
      (name) => rowsOf(name).length,
    );
    expect(counts).toEqual([1, 1, 2, 0]);
  });

  it("reports a row for each trial, under one id", () => {
    const rows = rowsOf("one crash");
    expect(rows.map((row) => `${row.trial} ${row.status}`)).toEqual(["1 pass", "2 hard_fail", "3 pass"]);
    expect(new Set(rows.map((row) => row.assertion_id)).size).toBe(1);
    expect(report.tests.find((test) => test.name.startsWith("a spent budget")).trials).toBe(2);
  });

  it("prints soft failures and trials", () => {
    expect(printed).toContain("> a soft failure => passed: 1 soft (passed)");
    expect(printed).toContain("> partly evaluated => passed: 2/2 trials passed (1 not evaluated)");
    expect(printed).toMatch(/> partly evaluated, and strict => .*: 2\/2 trials passed \(1 not evaluated\)/);
    expect(printed).toContain("stopped after 2 of 5 trials: test budget spent");
  });

  it("leaves no engine running", async () => {
    expect(project.enginePids.length).toBeGreaterThanOrEqual(3);
    for (const pid of project.enginePids) await expect.poll(() => isAlive(pid), { timeout: 30_000 }).toBe(false);
  });

  it("guards a later file under isolate: false, or says why it cannot", async () => {
    const file = `
      import { evaluate } from "@attest-ai/vitest";
      import { it } from "vitest";
      import { passing, UNBOUND, UNEVALUATED } from "./chains.js";
      const cached = globalThis.loadedBefore;
      globalThis.loadedBefore = true;
      const concurrent = cached ? "failed: Enable test isolation if the integration is cached" : UNEVALUATED;
      it("evaluated => passed", () => evaluate(passing()));
      it("sequential => " + UNEVALUATED, () => void passing());
      it.concurrent("concurrent => " + concurrent, () => void passing());`;
    const shared = new Project(inject("installed"), vitest).copy("test/scenarios");
    shared.write({ "cached-a.test.js": file, "cached-b.test.js": file });
    await shared.vitest(["cached-", `--pool=${pool}`, "--no-isolate", "--no-file-parallelism", REPORTERS[0]]);
    expect(expectDeclaredOutcomes(shared).filter((test) => test.name.includes("isolation"))).toHaveLength(1);
  });
});
