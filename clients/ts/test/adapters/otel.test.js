import { context, trace as tracing } from "@opentelemetry/api";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { expect, test } from "vitest";
import { OTelAdapter, OTLPConversionError, toOtelSpans } from "../../packages/core/src/index.ts";
import { ANSWER, calls, client, expectRefundRun, HISTORY, REPLIES } from "./refunds.js";

function refundSpans() {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("test");
  const root = tracer.startSpan("invoke_agent support", { attributes: { "gen_ai.operation.name": "invoke_agent" } });
  const record = (operation, attributes) => {
    const options = { attributes: { "gen_ai.operation.name": operation, ...attributes } };
    tracer.startSpan(operation, options, tracing.setSpan(context.active(), root)).end();
  };
  const [asks, answers] = REPLIES.chat.map(({ choices }) => choices[0].message);
  const chat = (prompt, reply) =>
    record("chat", {
      "gen_ai.input.messages": JSON.stringify(prompt),
      "gen_ai.output.messages": JSON.stringify([reply]),
      "gen_ai.usage.input_tokens": 10,
      "gen_ai.usage.output_tokens": 5,
    });
  chat(HISTORY, asks);
  record("execute_tool", { "gen_ai.tool.name": "refund", "gen_ai.tool.call.result": '{"eur": 12}' });
  chat([...HISTORY, asks], answers);
  root.end();
  return exporter.getFinishedSpans();
}

test("the SDK's spans convert, with or without a client", async () => {
  for (const options of [undefined, { client }]) {
    const trace = await OTelAdapter.fromSpans(refundSpans(), undefined, options);
    await expectRefundRun(trace);
    expect(trace.agent_id).toBe("support");
  }
});

test("a trace goes out as spans and comes back from text or bytes", async () => {
  const spans = await toOtelSpans(await OTelAdapter.fromSpans(refundSpans(), "a", { client }), { client });
  const lines = spans
    .map((span) => JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] }))
    .join("\n");
  for (const source of [lines, Buffer.from(lines)]) {
    const trace = await OTelAdapter.fromOtlp(source, undefined, { client });
    expect([trace.agent_id, trace.output.message, calls(trace)[0].result]).toEqual(["a", ANSWER, { eur: 12 }]);
  }
});

test("spans of two traces are refused", async () => {
  const converting = OTelAdapter.fromSpans([...refundSpans(), ...refundSpans()], undefined, { client });
  await expect(converting).rejects.toThrow(OTLPConversionError);
});
