import { expect, onTestFinished, test, vi } from "vitest";
import {
  AlertDispatcher,
  AttestClient,
  ContinuousEvalRunner,
  EngineManager,
  Sampler,
} from "../../packages/core/src/index.ts";
import { chatReply, client, serve } from "./refunds.js";

const target = "output.message";
const POLITE = { assertion_id: "polite", type: "content", spec: { target, check: "contains", value: "please" } };
const JUDGED = { assertion_id: "", type: "llm_judge", spec: { target, criteria: "Helps", threshold: 0.5 } };
const NEVER = new Promise(() => {});
const trace = (message, trace_id = "t") => ({ trace_id, steps: [], output: { message } });
const scores = (score) => chatReply({ content: JSON.stringify({ explanation: "scripted", score }) });

async function drain(runner, ...traces) {
  runner.start();
  for (const each of traces) runner.submit(each);
  await runner.stop();
  return runner.stats;
}

async function judgedClient(...replies) {
  const judge = await serve(...replies);
  const engine = new EngineManager();
  await engine.start({
    ATTEST_JUDGE_BASE_URL: judge.url,
    ATTEST_JUDGE_API_KEY: "scripted",
    ATTEST_JUDGE_MODEL: "gpt-4.1",
  });
  onTestFinished(() => engine.stop());
  return { judge, client: new AttestClient(engine) };
}

test("a failure alerts both targets", async () => {
  const { url, requests } = await serve({});
  const options = { name: "shop", alertWebhook: `${url}/hook`, alertSlackUrl: `${url}/slack` };
  const stats = await drain(
    new ContinuousEvalRunner(client, [POLITE], options),
    trace("please"),
    trace("no", "<!channel>"),
  );
  const bodies = Object.fromEntries(requests.map(({ path, body }) => [path, body]));
  expect(bodies["/hook"]).toMatchObject({
    runner: "shop",
    status: "hard_fail",
    baseline_count: 1,
    static_threshold: null,
  });
  expect(bodies["/slack"].text).toMatch(
    /^\[attest] drift alert — runner=shop assertion=polite .* trace_id=&lt;!channel&gt;$/,
  );
  expect(stats).toMatchObject({ evaluated: 2, alerts: 1, errors: 0 });
});

test("a passing score that drifts alerts", async () => {
  const { client } = await judgedClient(...Array(10).fill(scores(0.95)), scores(0.6));
  const { url, requests } = await serve({});
  const traces = Array.from({ length: 11 }, (_, number) => trace(`answer ${number}`));
  await drain(new ContinuousEvalRunner(client, [JUDGED], { alertWebhook: url, drainTimeoutMs: 100_000 }), ...traces);
  expect(requests).toMatchObject([{ body: { status: "drift_detected", result_status: "pass", baseline_count: 10 } }]);
});

test("a stuck engine never holds the application", async () => {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  const { judge, client } = await judgedClient(promise);
  const runner = new ContinuousEvalRunner(client, [JUDGED], { maxSize: 2, drainTimeoutMs: 0 });
  runner.start();
  runner.submit(trace("first"));
  await vi.waitUntil(() => judge.requests.length, 60_000);
  expect([1, 2, 3].map(() => runner.submit(trace("more")))).toEqual([true, true, false]);
  await runner.stop();
  expect([runner.submit(trace("late")), runner.stats.dropped]).toEqual([false, 4]);
  resolve(scores(0.9));
});

test("errors never stop the loop", async () => {
  const errors = [];
  const onError = async (error) => {
    errors.push(error.message);
    throw new Error("a broken handler");
  };
  const options = { alertSlackUrl: `${(await serve(500)).url}/SECRET`, onError };
  const stats = await drain(
    new ContinuousEvalRunner(client, [POLITE], options),
    undefined,
    trace("no"),
    trace("please"),
  );
  expect(stats).toMatchObject({ evaluated: 2, alerts: 1, errors: 2 });
  expect(errors[1]).toBe("the Slack alert was not delivered: HTTP 500");
});

test("a webhook that hangs times out", async () => {
  const onError = vi.fn();
  await new AlertDispatcher({ webhookUrl: (await serve(NEVER)).url, timeoutMs: 50, onError }).dispatch({});
  expect(onError.mock.calls[0][0].message).toContain("TimeoutError");
});

test("sampling, and settings that are refused", async () => {
  const never = new ContinuousEvalRunner(client, [POLITE], { sampleRate: 0 });
  expect([await never.evaluateTrace(trace("no")), never.submit(trace("no")), never.stats.sampledOut]).toEqual([
    null,
    true,
    2,
  ]);
  for (const rate of [-0.1, 1.1, Number.NaN]) expect(() => new Sampler(rate)).toThrow("from 0 to 1");
  expect(() => new ContinuousEvalRunner(client, [], { maxSize: 0 })).toThrow("maxSize");
});
