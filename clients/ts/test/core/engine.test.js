import { join } from "node:path";
import * as attest from "@attest-ai/core";
import { describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { scriptedEngine, startClient, temporaryFolder } from "../support/engine.js";
import { startJudge } from "../support/judge.js";
import { isAlive, startDaemon } from "../support/processes.js";
import { Project } from "../support/project.js";

const chain = (message = "parcel sent") => attest.attestExpect({ trace_id: "t", output: { message } });

async function outcome(client, { trace, assertions }, options) {
  const [row] = (await client.evaluateBatch(trace, assertions, options)).results;
  return row.reason ?? row.status;
}

describe("the manager", () => {
  it("starts, answers overlapping calls, survives a refusal and stops", async () => {
    const client = await startClient();
    const words = ["parcel", "letter", "sent", "lost"];
    const long = `${"é😀".repeat(100_000)} parcel sent \ud83d`;
    const outcomes = await Promise.all(words.map((word) => outcome(client, chain(long).outputContains(word))));
    expect(outcomes).toEqual(["pass", "hard_fail", "pass", "hard_fail"]);
    await expect(client.evaluateBatch({ trace_id: "t" }, [])).rejects.toMatchObject({
      name: "ProtocolError",
      code: 1001,
    });
    await expect(outcome(client, chain("x".repeat(17 * 2 ** 20)).costUnder(1))).rejects.toThrow("too large");
    expect(await client.queryDrift("new")).toMatchObject({ count: 0, status: "ok" });
    expect(() => new attest.AttestClient(client.engine)).toThrow("already has a client");
    await client.engine.stop();
    expect(client.engine.isRunning).toBe(false);
    await expect(client.queryDrift("new")).rejects.toThrow("not started");
  });

  it("says why an engine did not start", async () => {
    await expect(startClient({}, { ATTEST_BUDGET_USD: "lots" })).rejects.toThrow(
      /exited with code 1: .*ATTEST_BUDGET_USD/,
    );
  });

  it("replaces an engine that died, without renewing its budget", async () => {
    const judge = await startJudge();
    const project = new Project(inject("installed")).watchEngines();
    const client = await startClient(
      { enginePath: project.path("engine") },
      { ...judge.env, ATTEST_MAX_JUDGE_CALLS: "1" },
    );
    expect(await outcome(client, chain("first").passesJudge("Polite?"))).toBe("pass");
    process.kill(project.enginePids[0], "SIGKILL");
    await expect.poll(() => client.engine.isRunning, { timeout: 30_000 }).toBe(false);
    expect(await outcome(client, chain("second").passesJudge("Polite?"))).toBe("budget_exhausted");
    await client.engine.restart();
    expect(await outcome(client, chain("third").passesJudge("Polite?"))).toBe("budget_exhausted");
    await client.engine.stop();
    expect(await Promise.all(project.enginePids.map(isAlive))).toEqual([false, false, false]);
  });

  it("restarts after a timeout, and fails what was pending", async () => {
    const answer = ({ method }) => method === "pid" && { pid: process.pid };
    const client = await startClient({ enginePath: scriptedEngine({ answer }) });
    const before = await client.sendRequest("pid");
    const lost = await Promise.allSettled([
      client.sendRequest("hang", {}, { timeout: 20 }),
      client.sendRequest("hang"),
    ]);
    expect(lost.map(({ reason }) => reason.name)).toEqual(["EngineTimeoutError", "ConnectionError"]);
    expect(client.engine.isRunning).toBe(true);
    expect(await client.sendRequest("pid")).not.toEqual(before);
  });

  it.each([
    ["no rows", () => ({ results: [] })],
    ["another assertion's row", () => ({ results: [{ assertion_id: "other", status: "pass" }] })],
    ["stray text", () => console.log("hello")],
  ])("does not take %s for a verdict", async (_, answer) => {
    const client = await startClient({ enginePath: scriptedEngine({ answer }) });
    await expect(outcome(client, chain().costUnder(1))).rejects.toThrow(attest.ProtocolDesyncError);
  });

  it("reads an unknown status as not evaluated, and names a missing capability", async () => {
    const answer = ({ params }) => ({ results: params.assertions.map((each) => ({ ...each, status: "great" })) });
    const client = await startClient({ enginePath: scriptedEngine({ answer }) });
    expect(await outcome(client, chain().costUnder(1))).toBe("not_evaluated");
    await expect(outcome(client, chain().grounded(["id"]))).rejects.toThrow(
      "grounded needs the capability conversation_checks",
    );
  });

  it("calls no model in simulation mode", async () => {
    const judge = await startJudge();
    attest.config({ simulation: true });
    onTestFinished(attest.resetConfig);
    const client = await startClient({}, judge.env);
    expect(await outcome(client, chain().passesJudge("Polite?"))).toBe("simulation");
    expect(await client.generateUserMessage(attest.FRIENDLY_USER, [])).toBe("[simulation] Hello from friendly_user");
    expect(judge.calls).toBe(0);
  });

  it("has a simulated user write the next message", async () => {
    const client = await startClient({}, (await startJudge()).env);
    const history = [{ role: "assistant", content: "Hello" }];
    expect(await client.generateUserMessage(attest.FRIENDLY_USER, history)).toContain("scripted");
  });

  it.each(["module", "commonjs"])("neither keeps Node alive nor outlives it, in a %s script", async (type) => {
    const project = new Project(inject("installed")).watchEngines();
    const load = type === "module" ? 'await import("@attest-ai/core")' : 'require("@attest-ai/core")';
    const script = `new (${load}).EngineManager().start().then((info) => console.log(info.engine_version))`;
    expect(await project.node([`--input-type=${type}`, "-e", script])).toMatchObject({ code: 0, stdout: "1.1.0\n" });
    await expect.poll(() => isAlive(project.enginePids[0]), { timeout: 30_000 }).toBe(false);
  });
});

describe("the shared daemon", () => {
  it("gets the session's variables, and not the client's keys", async () => {
    const judge = await startJudge();
    const socket = join(temporaryFolder(), "d.sock");
    onTestFinished(await startDaemon(socket, judge.env));
    vi.stubEnv("ATTEST_SOCKET", socket).stubEnv("ATTEST_JUDGE_API_KEY", "the daemon would refuse this");
    const client = await startClient({ enginePath: "/not/used" }, { ATTEST_MAX_JUDGE_CALLS: "1" });
    expect(await outcome(client, chain("one").passesJudge("Polite?"))).toBe("pass");
    expect(await outcome(client, chain("two").passesJudge("Polite?"))).toBe("budget_exhausted");
  });

  it("is never replaced by an engine of our own", async () => {
    await expect(startClient({}, { ATTEST_SOCKET: join(temporaryFolder(), "none") })).rejects.toThrow(
      "no daemon answers",
    );
  });
});

describe("plugins", () => {
  it("are loaded from direct dependencies, past a broken one", async () => {
    const project = new Project(inject("installed")).write({
      "package.json": '\ufeff{"dependencies": {"broken": "1", "absent": "1"},\r\n"devDependencies": {"@a/tone": "1"}}',
      "node_modules/broken/package.json": '{"attest": {"plugins": ["missing.js"]}}',
      "node_modules/@a/tone/package.json": '{"exports": {}, "attest": {"plugins": ["tone.mjs"]}}',
      "node_modules/@a/tone/tone.mjs": 'export default { name: "tone", pluginType: "assertion", execute() {} }',
    });
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    const registry = new attest.PluginRegistry();
    expect(await attest.loadPackagePlugins(registry, project.root)).toBe(1);
    expect([registry.listPlugins(), registry.listPlugins("assertion")]).toEqual([["assertion/tone"], ["tone"]]);
    expect(warn).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("missing.js of broken"));
  });

  it("time out", async () => {
    const stuck = { name: "stuck", execute: () => new Promise(() => {}) };
    await expect(attest.executePluginAssertion(stuck, {}, {}, null, "t", "a", { timeout: 1 })).rejects.toThrow(
      "timed out",
    );
  });
});
