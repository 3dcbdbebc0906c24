import { describe, expect, inject, it } from "vitest";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const REPORTERS = ["--reporter=./outcomes-reporter.js", "--reporter=@attest-ai/vitest/reporter"];
const csv = (...cells) => `\ufeffid;reply\r\n${cells.map((cell, at) => `c${at + 1};${cell}\r\n`).join("")}`;
const HEAD = `
  import { cases, evaluate, trials } from "@attest-ai/vitest";
  import { expect, test } from "vitest";
  import { failing, meetingOf, passing, unjudged } from "./chains.js";
  const chains = { yes: passing, no: failing, unknown: unjudged };
  const play = async ({ reply }, { expect }) => {
    if (reply === "forget") return void passing();
    if (reply === "soft") return void expect.soft(1).toBe(2);
    await evaluate(chains[reply]());
  };`;

describe.each([VITEST_3, VITEST_4])("cases in %s", (vitest) => {
  const run = async (files, ...args) => {
    const project = new Project(inject("installed"), vitest).copy("test/scenarios").write(files);
    const common = ["rows.test", ...REPORTERS, "--outputFile.attest=report.json"];
    const ended = await project.vitest([...common, ...args]);
    const { tests, errors } = project.json("outcomes.json");
    return { ...ended, errors, tests, states: tests.map(({ state }) => state), report: project.json("report.json") };
  };

  it("shows failures within the rate, and runs cases and trials together", async () => {
    const source = `${HEAD}
      const meet = meetingOf(7);
      cases("rows.csv", { minPassRate: 0.7, concurrency: 7 })("says", async (...given) => { await meet(); await play(...given); });
      let running = 0;
      cases("rows.csv", { concurrency: 2 })("two at most", async () => {
        expect(++running).toBeLessThan(3);
        await evaluate(passing());
        running--;
      });
      test.concurrent.each([1, 2])("each %d", () => evaluate(passing()));
      test("trials", () => {
        const together = meetingOf(3);
        const body = async (trial) => { await together(); await evaluate(trial === 2 ? failing() : passing()); };
        return trials(body, { n: 3, concurrency: 3, minPassRate: 0.6 });
      });`;
    const rows = csv("no", "soft", "yes", "yes", "yes", "yes", "yes");
    const { code, stdout, states, report } = await run({ "rows.test.js": source, "rows.csv": rows }, "--bail=1");
    expect(states).toEqual(["skipped", "skipped", ...Array(15).fill("passed")]);
    expect(code).toBe(0);
    expect(stdout).toContain("rows.test.js > says: 5/7 cases passed (71.4%), 2 failed; meets the minimum of 70%");
    expect(stdout).toMatch(/failed: c2\s+expected 1 to be 2/);
    expect(report.tests[0]).toMatchObject({ test_id: "rows.test.js > says > c1", outcome: "failed" });
    expect(report.tests[0].line).toBeGreaterThan(1);
    expect(report.cases.filter((it) => it.tolerated).map((it) => it.id)).toEqual(["c1", "c2"]);
    const statuses = (end) => report.results.filter((row) => row.test_id.endsWith(end)).map((row) => row.status);
    expect([statuses("says > c1"), statuses("each 2")]).toEqual([["hard_fail"], ["pass"]]);
    expect(statuses("trials")).toEqual(["pass", "hard_fail", "pass"]);
  });

  it("fails a set that misses its rate, a forgotten chain and an empty file", async () => {
    const source = `${HEAD}
      cases("low.csv", { minPassRate: 0.5 })("chosen low", play);
      cases("unproven.csv", { minPassRate: 0.5 })("chosen unproven", play);
      cases("forgets.csv", { minPassRate: 0.5 })("chosen forgets", play);
      cases("low.csv", { minPassRate: 0.5 })("picked", play);`;
    const { code, stdout, states, errors, report } = await run(
      {
        "rows.test.js": source,
        "void-rows.test.js": `${HEAD}\ncases("empty.csv")("empty", play);`,
        "low.csv": csv("no", "no", "yes"),
        "unproven.csv": csv("unknown", "unknown", "yes"),
        "forgets.csv": csv("forget", "yes"),
        "empty.csv": csv(),
      },
      "-t=chosen|picked c1",
    );
    expect(code).toBe(1);
    expect(states.join(" ")).toBe("skipped failed passed skipped skipped passed failed passed failed skipped skipped");
    expect(errors.join()).toContain("empty.csv: has no cases");
    expect(stdout).toContain("unproven: 1/3 cases passed (33.3%), 2 skipped or not evaluated; below the minimum");
    expect(stdout).toContain("picked: 0/1 cases passed");
    const low = report.tests.filter((test) => test.test_id.includes("chosen low"));
    expect(low.map((test) => test.outcome)).toEqual(["failed", "failed", "passed"]);
  });
});
