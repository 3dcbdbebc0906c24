import * as attest from "@attest-ai/core";
import { describe, expect, it, vi } from "vitest";

const { Agent, AgentResult, agent, delegate, TraceBuilder } = attest;
const row = (status, more) => ({
  assertion_id: "a",
  status,
  score: 0,
  explanation: "",
  cost: 0,
  duration_ms: 0,
  ...more,
});
const resultOf = (...rows) => new AgentResult({}, rows);

describe("an agent", () => {
  it.each([
    [{ message: "hi" }, { message: "hi" }],
    ["hi", { message: "hi", result: "hi" }],
    [[1], { result: [1] }],
    [undefined, { result: null }],
  ])("that returns %j has the output %j", (returned, output) => {
    const { trace } = new Agent("clerk", () => returned).run({ code: 1 });
    expect(trace).toMatchObject({
      agent_id: "clerk",
      input: { code: 1 },
      trace_id: expect.stringMatching(/^trc_[0-9a-f]{12}$/),
    });
    expect(trace.output).toEqual(output);
  });

  it("keeps the output that it set, if it returns nothing", () => {
    expect(agent("clerk", (builder) => void builder.setOutput({ n: 1 }))().trace.output).toEqual({ n: 1 });
  });

  it("that is asynchronous needs arun", async () => {
    const wrapped = agent("clerk", async () => ({ n: 1 }));
    expect((await wrapped()).trace.output).toEqual({ n: 1 });
    expect((await wrapped.agent.arun()).trace.output).toEqual({ n: 1 });
    expect(() => wrapped.agent.run()).toThrow("use await arun()");
  });

  it("records nested and parallel delegations", async () => {
    const work = (name, inner) =>
      delegate(name, async (child) => {
        await inner?.();
        child
          .addToolCall(`${name}_tool`)
          .setMetadata({ cost_usd: 1 })
          .setMetadata({ total_tokens: 2 })
          .setOutput({ name });
      });
    const run = await agent("chief", async () => {
      await Promise.all([work("writer", () => work("editor")), work("scout")]);
    })();
    const tree = run.traceTree();
    expect(tree.delegations.map(String).sort()).toEqual(["chief,scout", "chief,writer", "writer,editor"]);
    expect(tree).toMatchObject({ depth: 2, aggregateCost: 3, aggregateTokens: 6, aggregateLatency: 0 });
    expect(tree.findAgent("editor").parent_trace_id).toBe(tree.findAgent("writer").trace_id);
    expect(tree.allToolCalls()).toHaveLength(3);
    await expect(work("alone")).rejects.toThrow("only inside a running agent");
  });

  it("that returns before its delegate does not claim to know every tool call", async () => {
    const cleanUp = () => delegate("cleaner", async (child) => child.addToolCall(await "delete_all").setOutput({}));
    expect(agent("desk", () => void cleanUp())().trace.metadata).toMatchObject({ tool_calls_recorded: false });
    expect((await agent("desk", async () => void (await cleanUp()))()).trace.metadata).toBeUndefined();
  });

  it.each([
    [() => agent(() => "hi"), "needs a name"],
    [() => new TraceBuilder().setMetadata({ costUsd: 1 }), "write cost_usd, not costUsd"],
    [() => attest.tier("1"), "a tier must be a whole number"],
  ])("names mistake %#", (mistake, cause) => expect(mistake).toThrow(cause));

  it("can be captured by hand", async () => {
    const adapter = new attest.ManualAdapter("clerk");
    expect(adapter.capture((builder) => builder.setOutput({ n: 1 })).agent_id).toBe("clerk");
    expect((await adapter.capture(async (builder) => builder.setOutput({ n: await 2 }))).output).toEqual({ n: 2 });
  });
});

describe("a result", () => {
  it("shows the calls around the offending step, in the trace that it belongs to", () => {
    const child = new TraceBuilder("clerk").setOutput({});
    for (let n = 0; n < 9; n++) child.addLlmCall("think").addToolCall("pay", { args: { n }, error: n === 5 && "no" });
    const root = new TraceBuilder().addStep({ type: "agent_call", name: "clerk", sub_trace: child.build() });
    const callsAt = (trace_node_path) =>
      new AgentResult(root.setOutput({}).build(), [row("hard_fail", { type: "trace", trace_node_path })])
        .renderDiagnostics()
        .split("tool calls:")[1]
        .split("\n")
        .map((line) => line.trim());
    const calls = callsAt("steps[0].sub_trace.steps[9].args");
    expect([calls[0], calls[4], calls[5], calls[8]]).toEqual([
      "... 1 earlier",
      '> [9] pay({"n":4})',
      '[11] pay({"n":5}) failed: no',
      "... 1 later",
    ]);
    expect(callsAt("trace.required_tools")).toEqual(["[0] clerk()"]);
  });

  it("keeps what was not evaluated apart from what failed", () => {
    const [soft, unjudged] = [row("soft_fail"), row("not_evaluated", { reason: "simulation" })];
    const result = resultOf(row("pass"), soft, unjudged, unjudged);
    expect(result).toMatchObject({ failedAssertions: [soft], notEvaluated: [unjudged, unjudged], passRate: 0.5 });
    expect([result.notEvaluatedReasons, result.skipReason()]).toEqual([
      { simulation: 2 },
      "not evaluated: simulation ×2",
    ]);
  });

  it("with no rows has not passed", () => {
    expect([resultOf().passed, resultOf().outcome(), resultOf().passRate]).toEqual([false, "skip", null]);
  });

  it("shows an agent's words as one short line", () => {
    const failure = row("hard_fail", { layer: 4, type: "content", actual: `\x1b[2J\n\u202e${"😀".repeat(400)}` });
    expect(resultOf(row("pass"), failure).renderDiagnostics().split("\n")).toEqual([
      "Attest diagnostic — 1 of 2 assertions failed:",
      "  FAIL a — L4 content",
      `    actual:     \\x1b[2J\\n\\u202e${"😀".repeat(262)}...`,
    ]);
  });
});

describe("simulation", () => {
  it("rates only the rounds that were evaluated", async () => {
    const statuses = ["soft_fail", "hard_fail", "not_evaluated"];
    const run = await attest.repeat(3, () => resultOf(row(statuses.shift())))();
    expect(run).toMatchObject({ count: 3, notEvaluated: 1, passRate: 0.5, allPassed: false });
    expect(() => attest.repeat(0, resultOf)).toThrow("at least 1");
  });

  it("mocks tools inside a scenario, and only there", async () => {
    const call = () =>
      new TraceBuilder()
        .addToolCall("find", { args: { n: 2 }, result: { real: true } })
        .setOutput({})
        .build();
    const play = vi.fn(async () => new AgentResult(await Promise.resolve().then(call)));
    const options = { persona: attest.CONFUSED_USER, mockTools: { find: ({ n }) => ({ twice: 2 * n }) }, maxTurns: 2 };
    const { results } = await attest.scenario(options, play)("extra");
    expect(results[1].trace.steps[0].result).toEqual({ twice: 4 });
    expect(play).toHaveBeenLastCalledWith({ persona: attest.CONFUSED_USER, turn: 1 }, "extra");
    expect(call().steps[0].result).toEqual({ real: true });
    await expect(attest.scenario({ faultErrorRate: 1 }, play)()).rejects.toThrow("Injected fault at turn 0");
  });

  it("injects the same faults for the same seed", async () => {
    const pattern = async (seed) => {
      const flaky = attest.faultInject({ errorRate: 0.3, seed }, function pay() {});
      return (await Promise.allSettled(Array.from({ length: 400 }, flaky))).map((each) => each.reason?.message);
    };
    expect(await pattern(1)).toEqual(await pattern(1));
    expect(await pattern(1)).not.toEqual(await pattern(2));
    expect((await pattern(1)).filter((message) => message === "Injected fault in pay").length / 400).toBeCloseTo(
      0.3,
      1,
    );
  });
});
