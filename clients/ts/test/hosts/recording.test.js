import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, expect, inject, it } from "vitest";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const PRELUDE = `
  import { AgentResult, attestExpect, TraceBuilder } from "@attest-ai/core";
  import { evaluate } from "@attest-ai/vitest";
  import { it } from "vitest";
  const said = (message) => attestExpect(new AgentResult(new TraceBuilder("desk").setOutput({ message }).build()));
`;
const HOLDS = `${PRELUDE} it("holds", () => evaluate(said("refund").outputContains("refund")));`;
const SUITE = {
  "a.test.js": HOLDS,
  "b.test.js": `${PRELUDE}
    it("breaks", () => evaluate(said("no").outputContains("refund")));
    it("unknown", () => evaluate(said("no").costUnder(1)));
    it("throws", async () => {
      await evaluate(said("refund").outputContains("refund"));
      throw new Error("late");
    });
    for (const word of ["no", "refund"]) it("twin", () => evaluate(said(word).outputContains("refund")));
    it("plain", () => {});`,
};
const REPORTER = ["--reporter=@attest-ai/vitest/reporter", "--outputFile.attest=report.json"];
const SETUP = { "vitest.config.js": 'export default { test: { globalSetup: ["@attest-ai/vitest/setup"] } };' };

async function results(project, args, env) {
  return JSON.parse((await project.run("attestd", ["results", ...args, "--json"], env)).stdout);
}

async function statuses(project) {
  return (await results(project, ["list"])).map(({ name, status }) => `${name}: ${status}`).sort();
}

describe.each([VITEST_3, VITEST_4])("recording under %s", (vitest) => {
  // Tests that share a name are one result, which fails if either did.
  const EXPECTED = ["breaks: Fail", "holds: Pass", "throws: Fail", "twin: Fail", "unknown: Error"];

  it("stores one run, which its report does not repeat", async () => {
    const project = new Project(inject("installed"), vitest).write({ ...SUITE, ...SETUP });
    await project.vitest(REPORTER);
    expect(await results(project, ["import", "report.json"])).toMatchObject({ added: 0 });
    expect(await statuses(project)).toEqual(EXPECTED);
  });

  it("sends no more passing traces than the store takes of a run, and still those that fail", async () => {
    const tests = `${PRELUDE} const long = () => said("yes ".repeat(300_000));
      for (const word of ["yes", "yes", "no"]) it(word, () => evaluate(long().outputContains(word)));`;
    const project = new Project(inject("installed"), vitest).write({
      ...SETUP,
      "a.test.js": tests,
      "b.test.js": tests,
      "offered.js": `export default class {
        onTestCaseResult(test) { if (test.meta().attest.attempt.batches[0].local_trace) console.log("sent", test.name); }
      }`,
    });
    const { stdout } = await project.vitest(["--no-file-parallelism", "--reporter=./offered.js"]);
    expect(stdout.match(/(?<=^sent )\w+/gm).sort()).toEqual(["no", "no", "yes", "yes"]);
  });

  it("needs only the global setup, and joins the shards of one run id", async () => {
    const project = new Project(inject("installed"), vitest).write({ ...SUITE, ...SETUP });
    for (const shard of ["1/2", "2/2"]) await project.vitest([`--shard=${shard}`], { ATTEST_RUN_ID: "ci-1" });
    expect(await statuses(project)).toEqual(EXPECTED);
    expect(await results(project, ["list", "--runs"])).toMatchObject([{ test_run_id: "ci-1", source: "vitest" }]);
  });
});

// Together, so that the others run while one waits for a lock.
describe.concurrent("recording", () => {
  it("keeps what explains a failure, without its secrets", async () => {
    const tests = `it("breaks", () => evaluate(said(\`no \${process.env.SHOP_TOKEN}\`).outputContains("refund")));
      it("crashes", () => undefined.total);`;
    const project = new Project(inject("installed")).write({ "a.test.js": PRELUDE + tests });
    await project.vitest(REPORTER, { SHOP_TOKEN: "correct-horse-battery" });
    const [breaks, crashes] = (await results(project, ["show"])).results;
    expect([breaks.runner_message, crashes.status]).toEqual([null, "Error"]);
    expect(crashes.runner_message).toMatch(/^TypeError: /);
    const { stdout } = await project.run("attestd", ["results", "show", `${breaks.id}`]);
    expect(stdout.split("conversation")[1]).toContain("no [redacted]");
    expect(stdout).not.toContain("horse");
  });

  it.each([VITEST_3, VITEST_4])(
    "keeps out the secrets that tests set while they run, on Vitest %s",
    async (version) => {
      const tests = `import { afterEach, beforeAll, vi } from "vitest";
      beforeAll(() => { process.env.EARLY_TOKEN = ["early", "horse"].join("-"); });
      afterEach(() => vi.unstubAllEnvs());
      const stubbed = (word) => vi.stubEnv("SHOP_KEY", word + "-horse") && process.env.SHOP_KEY;
      it("breaks", () => evaluate(said(stubbed("first") + " " + process.env.EARLY_TOKEN).outputContains("refund")));
      it("holds", () => evaluate(said("refund " + stubbed("second")).outputContains("refund")));
      it("crashes", () => { throw new Error("refused " + stubbed("third") + " " + process.env.FILE_SECRET); });`;
      const project = new Project(inject("installed"), version).write({
        "a.test.js": PRELUDE + tests,
        "setup.js": `process.env.FILE_SECRET = ["setup", "horse"].join("-");`,
        "vitest.config.js": `export default { test: { setupFiles: ["./setup.js"] } };`,
      });
      const json = ["--reporter=json", "--outputFile.json=vitest.json"];
      await project.vitest([...json, ...REPORTER]);
      const stored = JSON.stringify(await results(project, ["show"]));
      expect(stored).toContain("refused [redacted] [redacted]");
      expect(stored).not.toContain("horse");
      expect(JSON.stringify(project.json("report.json"))).toContain("refused [redacted] [redacted]");
      expect(JSON.stringify(project.json("vitest.json").testResults)).not.toContain("attestSecrets");
      const [breaks] = project.json("vitest.json").testResults[0].assertionResults;
      expect(breaks.failureMessages[0]).toMatch(/actual: +\[redacted\] \[redacted\]/);
    },
  );

  it("keeps shards that share a test id, and only the last attempt at one case", async () => {
    const test = `import { it } from "vitest"; import { attestExpect } from "@attest-ai/core";
      import { evaluate } from "@attest-ai/vitest";
      const trace = { trace_id: "t", input: { ask: process.env.CASE }, output: { message: process.env.SAYS } };
      it("case", () => evaluate(attestExpect(trace).outputContains("yes")));`;
    const project = new Project(inject("installed")).write({ "a.test.js": test });
    for (const [CASE, SAYS] of ["one no", "two yes", "one yes"].map((words) => words.split(" "))) {
      await project.vitest(REPORTER, { ATTEST_RUN_ID: "ci-1", CASE, SAYS });
    }
    expect(await statuses(project)).toEqual(["case: Pass", "case: Pass"]);
  });

  it("takes a run that is larger than a request line", async () => {
    const test = `it.each(["a", "b", "c"])("%s", (letter) => evaluate(said(letter.repeat(7e6)).outputContains(letter)));`;
    const project = new Project(inject("installed")).write({ "a.test.js": PRELUDE + test });
    await project.vitest(REPORTER, { ATTEST_REPORT_TRACES: "1" });
    expect(await statuses(project)).toEqual(["a: Pass", "b: Pass", "c: Pass"]);
  });

  it("changes no outcome when the store cannot be used", async () => {
    const project = new Project(inject("installed")).write({ "a.test.js": HOLDS, cache: "not a folder" });
    const { code, stderr } = await project.vitest(REPORTER);
    expect([code, stderr]).toEqual([0, expect.stringContaining("this run was not recorded")]);
  });

  it("explains a wait for a locked store, and loses nothing", async () => {
    const project = new Project(inject("installed")).write({ "a.test.js": HOLDS });
    await results(project, ["list"]);
    const lock = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN IMMEDIATE'); input('held')";
    const holder = spawn("python", ["-c", lock, project.path("cache/attestd.db")]);
    await once(holder.stdout, "data");
    project.onStderr = (text) => text.includes("still storing this run") && holder.kill();
    const { stderr } = await project.vitest(REPORTER).finally(() => holder.kill());
    expect(stderr).toContain("still storing this run");
    expect(await statuses(project)).toEqual(["holds: Pass"]);
  });

  it("starts no engine for a run that never used Attest, unless it needs a report", async () => {
    const project = new Project(inject("installed")).write({ "a.test.js": `${PRELUDE} it("plain", () => {});` });
    await project.watchEngines().vitest([REPORTER[0]]);
    expect(project.enginePids).toEqual([]);
    await project.vitest(REPORTER);
    expect(project.json("report.json").tests).toMatchObject([{ name: "plain", outcome: "passed" }]);
  });

  it("can be turned off", async () => {
    const project = new Project(inject("installed")).write({ "a.test.js": HOLDS });
    await project.vitest(REPORTER, { ATTEST_NO_RECORDING: "1" });
    expect([project.json("report.json").summary.passed, await statuses(project)]).toEqual([1, []]);
  });

  it.each([
    ["no engine can make the report", {}],
    ["the global setup fails", SETUP],
  ])("fails, and leaves no older report, when %s", async (_, config) => {
    const files = { ...config, "a.test.js": `${PRELUDE} it("plain", () => {});`, "report.json": "{}" };
    const project = new Project(inject("installed")).write(files);
    const { code } = await project.vitest(REPORTER, { ATTEST_ENGINE_PATH: project.path("absent") });
    expect([code, project.json("report.json")]).toEqual([1, undefined]);
  });

  it.each([
    ["the reporter", ["--reporter=default", REPORTER[0]], {}],
    ["the global setup", [], SETUP],
    ["nothing set up", [], {}],
  ])("shows why evidence is missing, and no agent's command, with %s", async (_, args, config) => {
    const tests = `it("unknown", (context) => evaluate(said("no").costUnder(1), { context }));
      const command = ["#", "#[error]x\\n:", ":error::y"].join("");
      it("loud", () => evaluate(said(command).outputContains("refund")));`;
    const project = new Project(inject("installed")).write({ ...config, "a.test.js": PRELUDE + tests });
    const { stdout, stderr } = await project.vitest(args);
    expect(stdout + stderr).toMatch(/cost_usd.*\n(.*\n)?\s*hint: /);
    expect(stdout + stderr).toContain("[error]x");
    expect(stdout + stderr).not.toMatch(/##\[|^\s*::error::y/m);
  });
});
