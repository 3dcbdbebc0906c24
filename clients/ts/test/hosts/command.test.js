import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { parse } from "yaml";
import { Project, VITEST_3, VITEST_4, WORKSPACE } from "../support/project.js";

const attest = (project, args, env) => project.node(["node_modules/.bin/attest", ...args], env);

describe("the attest command", () => {
  it("hands commands and exit codes through to the engine", async () => {
    const project = new Project(inject("installed"));
    expect(await attest(project, ["version"])).toMatchObject({ code: 0, stdout: "attest-engine 1.1.0\n" });
    expect(await attest(project, [])).toMatchObject({ code: 0, stdout: expect.stringContaining("policy") });
    expect((await attest(project, ["policy", "evaluate"])).code).toBe(3);
    expect((await attest(project, ["version"], { ATTEST_ENGINE_PATH: "/no/engine" })).code).toBe(1);
    project.write({ dying: '#!/bin/sh\n[ "$1" = version ] && echo attest-engine 1.1.0 || kill $$\n' }, { mode: 0o755 });
    expect((await attest(project, ["doctor"], { ATTEST_ENGINE_PATH: "./dying" })).code).toBe(143);
  });

  it("init never overwrites a file", async () => {
    const project = new Project(inject("installed")).write({ "attest.policy.yaml": "mine" });
    const { stdout } = await attest(project, ["init", "--json"]);
    expect(JSON.parse(stdout)).toEqual({
      created: ["tests/my-agent.test.ts"],
      updated: [],
      skipped: ["attest.policy.yaml"],
    });
    expect(readFileSync(project.path("attest.policy.yaml"), "utf8")).toBe("mine");
    expect((await attest(project, ["init", "--ci", "jenkins"])).code).toBe(2);
  });

  it("init installs the skills, and enters the server as the package manager starts it", async () => {
    const other = '{"mcpServers": {"attest": {"command": "mine"}}}';
    const project = new Project(inject("installed")).write({ "pnpm-lock.yaml": "", ".cursor/mcp.json": other });
    const outcome = JSON.parse((await attest(project, ["init", "--skills", "--mcp", "--json"])).stdout);
    expect(outcome.created).toEqual(expect.arrayContaining([".claude/skills/attest/SKILL.md", "attest.policy.yaml"]));
    expect(outcome.conflict).toEqual([".cursor/mcp.json"]);
    const { mcpServers } = JSON.parse(readFileSync(project.path(".mcp.json"), "utf8"));
    expect(mcpServers.attest).toEqual({ command: "pnpm", args: ["exec", "attest", "mcp"] });
    project.write({ ".mcp.json": "{" });
    expect(await attest(project, ["init", "--mcp"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(".mcp.json"),
    });
  });

  it("init's workflow passes on the sample, and blocks once the agent breaks", async () => {
    const project = new Project(inject("installed"));
    symlinkSync("../vitest/vitest.mjs", project.path("node_modules/.bin/vitest"));
    await attest(project, ["init", "--ci", "github"]);
    const { steps } = parse(readFileSync(project.path(".github/workflows/attest.yml"), "utf8")).jobs.attest;
    async function runWorkflow(variables = {}) {
      const codes = [];
      for (const step of steps.filter((step) => ["Test", "Gate", "Summary"].includes(step.name))) {
        const env = { GITHUB_STEP_SUMMARY: "summary.md", RUNNER_TEMP: project.root, ...variables };
        const { code } = await project.run("bash", ["-e", "-c", step.run], env);
        codes.push(step["continue-on-error"] ? 0 : code);
      }
      return codes;
    }

    expect(await runWorkflow()).toEqual([0, 0, 0]);
    // As a coverage threshold does, this fails Vitest although every test passes.
    project.write({ "fail.cjs": 'process.on("exit", () => { if (process.env.VITEST) process.exitCode = 1; });' });
    expect(await runWorkflow({ NODE_OPTIONS: `--require=${project.path("fail.cjs")}` })).toEqual([1, 0, 0]);
    const sample = readFileSync(project.path("tests/my-agent.test.ts"), "utf8");
    project.write({ "tests/my-agent.test.ts": sample.replace('city: "Lyon"', 'city: "Oslo"') });
    expect(await runWorkflow()).toEqual([1, 1, 0]);
    expect(readFileSync(project.path("summary.md"), "utf8")).toMatch(/1 passed · 0 failed.*0 passed · 1 failed/s);
  });
});

it.each([VITEST_3, VITEST_4])("the examples, and those in the docs, pass and type-check on %s", async (vitest) => {
  const project = new Project(inject("installed"), vitest).copy("examples");
  const page = readFileSync(join(WORKSPACE, "../../docs/typescript.md"), "utf8");
  for (const [, name, source] of page.matchAll(/```ts\n\/\/ (\S+)\n(.*?)```/gs)) project.write({ [name]: source });
  expect(await project.vitest([])).toMatchObject({ code: 0 });
  project.write({
    "script.test.js": `import { expect, it } from "vitest"; import { check } from "./check.ts";
      it("checks", async () => expect([await check("Lyon"), await check("Oslo")]).toEqual(["pass", "fail"]));`,
    "unguarded.test.js": `import { it } from "vitest"; import { attestExpect } from "@attest-ai/core";
      it.fails("is guarded by setupFiles", () => void attestExpect({ trace_id: "t" }));`,
    "other.config.js": 'export default { test: { globalSetup: "attest.setup.ts", setupFiles: "@attest-ai/vitest" } }',
  });
  const others = ["--config=other.config.js", "script", "unguarded"];
  expect(await project.vitest(others)).toMatchObject({ code: 0 });
  expect(project.json("attest-report.json").tests.length).toBeGreaterThanOrEqual(6);

  await attest(project, ["init"]);
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", types: ["node"] };
  project.write({
    "tsconfig.json": JSON.stringify({
      compilerOptions: { ...compilerOptions, typeRoots: [join(WORKSPACE, "node_modules/@types")] },
    }),
    "common.cts": 'import { TraceBuilder } from "@attest-ai/core";\nnew TraceBuilder().build().output.message;',
  });
  expect(await project.node([join(WORKSPACE, "node_modules/typescript/bin/tsc")])).toMatchObject({
    code: 0,
    stdout: "",
  });
});

const REQUIREMENTS = join(WORKSPACE, "../../../shared/requirements/verdicts.txt");

it.runIf(existsSync(REQUIREMENTS)).each([VITEST_3, VITEST_4])("upstream's examples run on %s", async (vitest) => {
  const [first, second] = readFileSync(REQUIREMENTS, "utf8").match(/import \{.*\nit[.(].*?\);\}\);/gm);
  const prelude = `import { it } from "vitest"; import { Agent, attestExpect } from "@attest-ai/core";
    const refundAgent = new Agent("refunds", (builder) => void builder.addToolCall("lookup_order"));`;
  const project = new Project(inject("installed"), vitest).write({ "a.test.ts": prelude + first, "b.test.ts": second });
  expect((await project.vitest([])).stdout).toContain("Tests  2 passed (2)");
});
