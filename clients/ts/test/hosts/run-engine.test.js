import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { startJudge } from "../support/judge.js";
import { isAlive } from "../support/processes.js";
import { Project, VITEST_3, VITEST_4, WORKSPACE } from "../support/project.js";

const testFile = (body) => `
  import { randomUUID } from "node:crypto";
  import fs from "node:fs";
  import { dirname } from "node:path";
  import { attestExpect, config, OpenAIAdapter, TraceBuilder } from "@attest-ai/core";
  import { inspect, useAttest } from "@attest-ai/vitest";
  import { expect, inject, it, vi } from "vitest";
  const chain = () => attestExpect(new TraceBuilder().setOutput({ message: randomUUID() }).build());
  const judged = async () => {
    const [{ status, reason }] = (await inspect(chain().passesJudge("Polite?"))).assertionResults;
    return reason ?? status;
  };
  it("holds", async () => { ${body} });`;

function projectOf(vitest, bodies, config) {
  const test = { testTimeout: 60_000, globalSetup: ["@attest-ai/vitest/setup"], ...config };
  const files = Object.entries(bodies).map(([name, body]) => [`${name}.test.js`, testFile(body)]);
  return new Project(inject("installed"), vitest)
    .write({ "vitest.config.js": `export default ${JSON.stringify({ test })}`, ...Object.fromEntries(files) })
    .watchEngines();
}

describe.each([
  [VITEST_3, "threads"],
  [VITEST_4, "forks"],
])("on %s, in %s", (vitest, pool) => {
  it("one engine serves each worker with its own settings, in a rerun too, and ends with the run", async () => {
    const judge = await startJudge();
    const bodies = {
      configured: 'expect(await judged()).toBe("pass")',
      simulated: 'config({ simulation: true }); expect(await judged()).toBe("simulation")',
      keyless: `for (const name of ["BASE_URL", "API_KEY"]) vi.stubEnv("ATTEST_JUDGE_" + name, "");
        expect(await judged()).toBe("provider_not_configured")`,
      blocking: `const reply = { choices: [{ message: { role: "assistant", content: "Hi" } }] };
        expect(new OpenAIAdapter().traceFromResponse(reply).output.message).toBe("Hi");
        expect(fs.statSync(dirname(inject("attestSocket"))).mode & 0o077).toBe(0);
        fs.writeFileSync("socket.json", JSON.stringify(inject("attestSocket")))`,
    };
    const project = projectOf(vitest, bodies, { pool, env: judge.env }).write({
      "watch.js": `
        import { startVitest } from "vitest/node";
        const vitest = await startVitest("test", [], { watch: true });
        await vitest.rerunTestSpecifications(await vitest.globTestSpecifications());
        await vitest.close();
        process.exit();`,
    });
    const { stdout } = await project.node(["watch.js"]);
    expect(stdout.match(/Tests {2}4 passed \(4\)/g), stdout).toHaveLength(2);
    expect([judge.calls, project.enginePids.length]).toEqual([2, 1]);
    expect(await isAlive(project.enginePids[0])).toBe(false);
    expect(existsSync(dirname(project.json("socket.json")))).toBe(false);
  });
});

it("the run's engine offers the acp judge", async () => {
  const project = projectOf(VITEST_4, { acp: 'expect(await judged()).toBe("pass")' });
  const agent = join(WORKSPACE, "../../tests/support/acp_agent.py");
  const { code, stdout, stderr } = await project.vitest([], {
    ATTEST_JUDGE_PROVIDER: "acp",
    ATTEST_JUDGE_ACP_COMMAND: `python ${agent} ${project.path("agent.log")}`,
    CI: undefined,
  });
  expect([code, project.enginePids.length], stdout + stderr).toEqual([0, 1]);
});

it("the engine ends when the runner is killed", async () => {
  const body = `await judged();
    fs.writeFileSync("socket.json", JSON.stringify(inject("attestSocket")));
    process.kill(process.pid, "SIGKILL")`;
  const project = projectOf(VITEST_4, { killed: body }, { pool: "threads" });
  expect((await project.vitest([])).code).toBe(null);
  expect(project.enginePids).toHaveLength(1);
  await expect.poll(() => isAlive(project.enginePids[0]), { timeout: 20_000 }).toBe(false);
  expect(existsSync(dirname(project.json("socket.json")))).toBe(false);
});

it("a worker that cannot share the engine starts its own, within the run's budget", async () => {
  const judge = await startJudge();
  const body = `expect(await judged()).toBe("pass");
    const count = () => fs.readFileSync("pids", "utf8").trim().split("\\n").length;
    expect(count()).toBe(1);
    await useAttest().stop();
    vi.stubEnv("NO_PROXY", "127.0.0.1,other.test");
    expect([await judged(), count()]).toEqual(["pass", 2]);
    await useAttest().stop();
    vi.unstubAllEnvs();
    fs.rmSync(inject("attestSocket"));
    expect([await judged(), count()]).toEqual(["budget_exhausted", 3]);`;
  const { code, stdout, stderr } = await projectOf(VITEST_4, { apart: body }).vitest([], {
    ...judge.env,
    ATTEST_MAX_JUDGE_CALLS: "2",
  });
  expect(code, stdout + stderr).toBe(0);
});
