import { join } from "node:path";
import { attestExpect, watch } from "@attest-ai/core";
import { expect, it, onTestFinished, vi } from "vitest";
import { startClient, temporaryFolder } from "../support/engine.js";
import { startJudge } from "../support/judge.js";
import { startModel } from "../support/model.js";
import { startDaemon } from "../support/processes.js";
import { ask } from "../watching/agent.js";

// One for both tests, since watches keep their session.
const socket = join(temporaryFolder(), "d.sock");

it.each(["SIGTERM", "SIGKILL"])("goes on watching and judging after the daemon's %s and restart", async (signal) => {
  const [judge, model] = [await startJudge(), await startModel()];
  let stop = await startDaemon(socket, judge.env);
  onTestFinished(() => Promise.all([stop(), model.stop()]));
  vi.stubEnv("ATTEST_SOCKET", socket).stubEnv("ATTEST_RECONNECT_S", "60").stubEnv("OPENAI_BASE_URL", model.url);
  const restart = async () => {
    await stop(signal);
    void startDaemon(socket, judge.env).then((next) => (stop = next));
  };
  const client = await startClient({}, { ATTEST_MAX_JUDGE_CALLS: "2" });

  const { trace } = await watch(async () => {
    await ask("one");
    await restart();
    return ask("two");
  });
  expect(trace.metadata.total_tokens).toBe(220);

  const outcome = async (criteria) => {
    const [row] = (await client.evaluateBatch(trace, attestExpect(trace).passesJudge(criteria).assertions)).results;
    return row.reason ?? row.status;
  };
  expect(await outcome("first")).toBe("pass");
  await restart();
  expect(await Promise.all(["second", "third"].map(outcome))).toEqual(["pass", "budget_exhausted"]);
  expect(judge.calls).toBe(2);
});
