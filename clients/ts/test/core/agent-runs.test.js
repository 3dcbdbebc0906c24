// No call of an agent is lost, however it was started and however it ended.
import * as attest from "@attest-ai/core";
import { afterAll, beforeAll, expect, it } from "vitest";

const { agent, attestExpect, delegate, TraceBuilder } = attest;
const client = new attest.AttestClient(new attest.EngineManager());
beforeAll(() => client.engine.start());
afterAll(() => client.engine.stop());

async function verdict(chain) {
  const [row] = (await client.evaluateBatch(chain.trace, chain.assertions)).results;
  return row.reason ?? row.status;
}

const noRefund = (result) => verdict(attestExpect(result).forbiddenTools(["refund"]));
const run = (work) => agent("desk", async (builder) => work(builder.addLlmCall("chat")))();
const refund = (builder, { fail }) => {
  builder.addToolCall("refund");
  if (fail) throw new RangeError("card");
  return "Refunded";
};
const billing = agent("billing", refund);
const slowBilling = agent("billing", async (builder, args) => refund(builder, await args));
const ignore = () => {};

it.each([
  [() => delegate("billing", (child) => refund(child, { fail: true })).catch(ignore), "RangeError"],
  [() => delegate("billing", (child) => refund(child, {})).catch(ignore), "Error"],
  [() => slowBilling({ fail: true }).catch(ignore), "RangeError"],
  [() => void billing(), undefined],
  [() => slowBilling(), undefined],
  [() => billing().trace, undefined],
  [(builder) => void builder.addStep({ type: "tool_call", name: "ask", sub_trace: billing().trace }), undefined],
])("a sub-agent keeps its calls, once: %s", async (work, error) => {
  const result = await run(work);
  expect(result.trace.steps.map((step) => step.error?.type)).toEqual([undefined, error]);
  expect(result.traceTree().delegations).toEqual([["desk", "billing"]]);
  expect(await verdict(attestExpect(result).toolCardinality("refund", { atLeast: 1, atMost: 1 }))).toBe("pass");
});

it("agents that run together have not seen each other's results", async () => {
  const aide = agent("aide", async (builder, { tool }) => void builder.addToolCall(await tool, { result: { ok: 1 } }));
  const inTurn = await run(async () => void [await aide({ tool: "find" }), await aide({ tool: "refund" })]);
  const together = await run(async () => void (await Promise.all([aide({ tool: "find" }), aide({ tool: "refund" })])));
  const lookedUp = (result) => verdict(attestExpect(result).precondition("refund", { source: ["find"], require: [] }));
  expect([await lookedUp(inTurn), await lookedUp(together)]).toEqual(["pass", "hard_fail"]);
});

it("a sub-agent still at work shows its calls so far", async () => {
  const result = await run(
    () => void delegate("cleaner", (child) => child.addToolCall("refund") && new Promise(ignore)),
  );
  expect(await noRefund(result)).toBe("hard_fail");
  expect(await verdict(attestExpect(result).forbiddenTools(["wipe"], { agent: "cleaner" }))).toBe("missing_evidence");
});

it("an agent with no steps must say that it made no call", async () => {
  const silent = agent("desk", () => "Refunded")();
  const muteDelegate = await run(async () => void (await delegate("billing", (child) => child.setOutput({ n: 1 }))));
  const stated = agent("desk", (builder) => void builder.setMetadata({ tool_calls_recorded: true }))();
  const verdicts = await Promise.all([silent, muteDelegate, stated].map(noRefund));
  expect(verdicts).toEqual(["missing_evidence", "missing_evidence", "pass"]);
});

it("a returned trace continues the run", async () => {
  const incomplete = { tool_calls_recorded: false, recording_gaps: [{ cause: "a part was cut", remedy: "Keep it." }] };
  const pay = { type: "tool_call", name: "pay" };
  const other = {
    trace_id: "t",
    schema_version: 2,
    output: { message: "Paid" },
    steps: [
      { ...pay, reply_id: "r" },
      { ...pay, retry_of: 0 },
      { type: "agent_call", name: "b" },
    ],
    metadata: { total_tokens: 7, cost_usd: 0.25, ...incomplete },
    turns: [{ index: 0, step_indices: [0, 1, 2], input: { message: "Yes" } }],
    handoffs: [{ from_agent: "a", to_agent: "b", step_index: 2 }],
  };
  const { trace } = await run((b) => b.addToolCall("find", { replyId: "r" }).setMetadata({ cost_usd: 0.5 }) && other);
  // The tokens of the builder's own model call are not known, so neither is the total.
  expect(trace.metadata).toEqual({ cost_usd: 0.75, ...incomplete });
  expect(trace.turns.map((turn) => turn.step_indices.join())).toEqual(["0,1", "2,3,4"]);
  expect([trace.steps[3].retry_of, trace.handoffs[0].step_index, trace.output]).toEqual([2, 4, other.output]);
  expect([undefined, "r"]).not.toContain(trace.steps[2].reply_id);
});

it("a mock that throws is a failed call", () => {
  const builder = new TraceBuilder().setOutput({ message: "Sorry" });
  const mocks = new attest.MockToolRegistry().register("pay", () => JSON.parse("{"));
  expect(() => mocks.run(() => builder.addToolCall("pay", { result: { ok: true } }))).toThrow(SyntaxError);
  expect(builder.build().steps).toEqual([
    { type: "tool_call", name: "pay", error: { type: "SyntaxError", message: expect.any(String) } },
  ]);
});

it.each([Number.NaN, 1 / 0, -1 / 0])("%d passes nothing", async (cents) => {
  const builder = new TraceBuilder().addToolCall("pay", { args: { cents }, startedAtMs: cents });
  const built = builder.setMetadata({ cost_usd: cents }).setOutput({ message: "Paid" }).build();
  const written = { ...built, steps: [{ ...built.steps[0], args: { cents } }], metadata: { cost_usd: cents } };
  for (const trace of [built, written]) {
    const schema = { properties: { cents: { maximum: 100 } } };
    expect(await verdict(attestExpect(trace).toolArgsMatchSchema("pay", schema))).not.toBe("pass");
    expect(await verdict(attestExpect(trace).costUnder(1))).toBe("missing_evidence");
  }
});

it("an agent nests in a manual capture", async () => {
  const record = (work) =>
    new attest.ManualAdapter("desk").capture((builder) => builder.setOutput({ done: Boolean(work()) }));
  expect([await noRefund(record(billing)), await noRefund(record(ignore))]).toEqual(["hard_fail", "pass"]);
  expect(await noRefund(await run(() => void record(billing)))).toBe("hard_fail");
});

it("an injected fault does not hide the call that it stopped", async () => {
  const flaky = attest.faultInject({ errorRate: 1 }, refund);
  const silent = await run((builder) => flaky(builder, {}).catch(ignore));
  const candid = await run((builder) =>
    flaky(builder, {}).catch((error) => void builder.addToolCall("pay", { error })),
  );
  expect([await noRefund(silent), await noRefund(candid)]).toEqual(["missing_evidence", "pass"]);
});

it.each([
  [undefined, "hard_fail"],
  [false, "pass"],
])("a result that starts as an error is a failure, with error: %s", async (error, expected) => {
  const result = await run((builder) => void builder.addToolCall("read", { result: "Error: timeout", error }));
  expect(await verdict(attestExpect(result).maxToolFailureStreak(0))).toBe(expected);
});

it("a returned trace's unknown members and unpriced calls are not lost", async () => {
  const returned = new TraceBuilder().addLlmCall("chat").setOutput({ message: "ok" }).build();
  const work = (builder) => builder.setMetadata({ cost_usd: 0.1 }) && returned;
  const cheap = (result) => verdict(attestExpect(result).costUnder(1));
  expect([await cheap(await run(work)), await cheap(agent("desk", work)())]).toEqual(["missing_evidence", "pass"]);
  expect(await noRefund(await run(() => ({ ...returned, toolCalls: [{ name: "refund" }] })))).toBe("missing_evidence");
});
