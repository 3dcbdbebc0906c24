import { readdirSync, readFileSync } from "node:fs";
import { loadFixture, record, replayRun } from "@attest-ai/core";
import { beforeEach, describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { startJudge } from "../support/judge.js";
import { startModel } from "../support/model.js";
import { expectDeclaredOutcomes } from "../support/outcomes.js";
import { startDaemon } from "../support/processes.js";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";
import { ask } from "../watching/agent.js";

const REPORTERS = ["--reporter=./outcomes-reporter.js", "--reporter=@attest-ai/vitest/reporter"];

let model;
beforeEach(async () => {
  model = await startModel();
  onTestFinished(model.stop);
  vi.stubEnv("OPENAI_BASE_URL", model.url);
  vi.stubEnv("CI", "");
});

function projectOn(vitest) {
  const reporter = readFileSync(new URL("../scenarios/outcomes-reporter.js", import.meta.url));
  return new Project(inject("installed"), vitest).copy("test/watching").write({ "outcomes-reporter.js": reporter });
}

describe.each([
  [VITEST_3, "threads"],
  [VITEST_4, "forks"],
])("%s in the %s pool", (vitest, pool) => {
  const args = (file) => [file, `--pool=${pool}`, ...REPORTERS];

  it("records once, and replays under CI with no key and no model", async () => {
    const [project, judge] = [projectOn(vitest).watchEngines(), await startJudge()];
    if (vitest === VITEST_4) project.withGlobalSetup();
    const recording = await project.vitest(args("replayed"), judge.env);
    expect(project.json("outcomes.json").tests.filter(({ state }) => state !== "passed")).toEqual([]);
    expect(recording.stdout).toContain("attest replay: 0 replayed · 21 live model calls · $0.01");
    // The run's engine, or else one in the worker and one that sums up the run.
    expect(project.enginePids).toHaveLength(vitest === VITEST_4 ? 1 : 2);
    const calls = [model.requests.length, judge.calls];
    const folder = "attest_fixtures/replayed.test";
    const files = () => readdirSync(project.path(folder)).map((name) => [name, project.json(`${folder}/${name}`)]);
    project.write({ [`${folder}/gone.attest.json`]: "{}", "attest_fixtures/gone.test/a.attest.json": "{}" });
    const before = files();

    const variables = { CI: "1", CHANGED: "1", ATTEST_UNUSED: "1", ATTEST_CACHE_DIR: project.path("fresh") };
    const { stdout } = await project.vitest([...args("replayed"), "--outputFile.attest=report.json"], variables);
    expect(expectDeclaredOutcomes(project)).toHaveLength(18);
    expect([model.requests.length, judge.calls]).toEqual(calls);
    expect(files()).toEqual(before);
    expect(stdout).toContain("attest replay: 16 replayed · 0 live model calls · $0.00 · 4 replay misses");
    expect(stdout).toContain(
      `no test uses: 2\n  attest_fixtures/gone.test/a.attest.json\n  ${folder}/gone.attest.json\n`,
    );
    expect(project.json("report.json").summary.replay).toMatchObject({ replayed: 16, misses: 4 });
  });

  it("stops an agent at the test's budget, and at the run's", async () => {
    const project = projectOn(vitest);
    await project.vitest(args("budget"), { ATTEST_BUDGET_USD: "0.005" });
    expect(expectDeclaredOutcomes(project)).toHaveLength(5);
    expect(model.requests.length * 0.00028).toBeLessThanOrEqual(0.005);
  });

  it("replays a named fixture with useReplay", async () => {
    const project = projectOn(vitest);
    await record("hello", () => ask("hello"), { outDir: project.path("tests/attest/fixtures"), emitTest: false });
    await project.vitest(args("use-replay"), { ATTEST_EGRESS_HOSTS: "localhost" });
    expect(expectDeclaredOutcomes(project)).toHaveLength(9);
    expect(model.requests).toHaveLength(1);
  });
});

it("drafts a test that passes, and never writes over it", async () => {
  const project = projectOn();
  const options = { outDir: project.path("fixtures") };
  await expect(record("hello", () => ask("hello").then(JSON.parse), options)).rejects.toThrow(SyntaxError);
  expect(project.json("fixtures/hello.attest.json")).toBeUndefined();
  const result = await record("hello", () => ask("hello"), options);
  expect(result).toMatchObject({ outcome: "verified", testFile: project.path("hello.test.ts") });
  expect(process.env.OPENAI_BASE_URL).toBe(model.url);
  expect(loadFixture(result.fixture)).toMatchObject({ name: "hello", verified: true, replayCapable: true });
  expect(await project.vitest(["hello.test.ts"])).toMatchObject({ code: 0 });

  project.write({ "hello.test.ts": "mine" });
  await record("hello", () => ask("hello"), options);
  expect(readFileSync(result.testFile, "utf8")).toBe("mine");
  await expect(record("hello", () => ask("hello"), { ...options, expectFail: true })).rejects.toThrow(
    "no drafted check fails",
  );
  await expect(record("../hello", () => {}, options)).rejects.toThrow("cannot name a fixture");
});

it("runs a captured command again", async () => {
  const project = projectOn().write({ "main.js": 'import { ask } from "./agent.js"; await ask("hello");' });
  await project.run("attest-engine", ["capture", "--name=hello", "--out-dir=.", "--", "node", "main.js"]);
  const [path, cwd] = [project.path("hello.attest.json"), project.root];
  expect((await replayRun(path, { cwd, command: ["node", "main.js"] })).output.message).toBe("Re: hello");
  await expect(replayRun(path, { cwd, command: ["node", "other.js"] })).rejects.toThrow(
    "was recorded with the command",
  );
  project.write({ "main.js": 'import { ask } from "./agent.js"; await ask("other").catch(() => {});' });
  await expect(replayRun(path, { cwd })).rejects.toThrow("replay miss");
  expect(model.requests).toHaveLength(1);
});

it("watches outside Vitest, from CommonJS, and lets the process end", async () => {
  const main = `const { watch } = require("@attest-ai/core");
    import("./agent.js").then(async ({ ask, askOverHttp }) => {
      const agent = async () => [await ask("one"), await askOverHttp("two", process.env.OPENAI_BASE_URL)];
      console.log((await watch(agent, { replay: "run.attest.json" })).trace.metadata.total_tokens);
    });`;
  const project = projectOn().write({ "main.cjs": main });
  const socket = project.path("daemon.sock");
  onTestFinished(await startDaemon(socket, project.env));
  // It records on the shared daemon, and replays there and on an engine of its own.
  for (const variables of [{ ATTEST_SOCKET: socket }, { ATTEST_SOCKET: socket }, {}])
    expect(await project.node(["main.cjs"], variables)).toEqual({ code: 0, stdout: "220\n", stderr: "" });
  expect(model.requests).toHaveLength(2);
});

it("guards a file that imports nothing of Attest's, through setupFiles", async () => {
  const project = projectOn().write({
    "vitest.config.js": 'export default { test: { setupFiles: ["@attest-ai/vitest"] } };',
    "plain.test.js": `import { it } from "vitest"; import { ask } from "./agent.js";
      it("calls", () => ask("hello", process.env.OPENAI_BASE_URL.replace("127.0.0.1", "localhost")));`,
  });
  const { stderr } = await project.vitest(["plain"], { ATTEST_EGRESS: "block", ATTEST_EGRESS_HOSTS: "localhost" });
  expect(stderr).toContain("tried to reach localhost while egress is blocked");
  expect(model.requests).toEqual([]);
});
