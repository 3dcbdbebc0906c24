/** Conversions that the engine makes: chat transcripts and OpenTelemetry spans. */
import { readFile } from "node:fs/promises";
import type { AttestClient } from "../engine/client.js";
import { EngineManager } from "../engine/manager.js";
import { AttestError, ProtocolError } from "../errors.js";
import { randomId } from "../ids.js";
import { known } from "../options.js";
import type * as Proto from "../proto.js";
import { tellWorlds } from "../world/running.js";
import { BaseAdapter } from "./base.js";
import { type Loose, runState } from "./values.js";

export class OTLPConversionError extends AttestError {
  override name = "OTLPConversionError";
}

export interface ConversionOptions {
  /** Names a transcript's trace, or picks one of an export's traces. */
  traceId?: string;
  /** RE2. A tool result in a message that matches marks its call as failed. */
  errorPattern?: string;
  /** A started client to ask. Without one, each call starts and stops an engine. */
  client?: AttestClient;
}

export type Trace = Proto.Trace;
export const Trace = {
  /** Reads a chat transcript as an SDK or a framework has it, a LangGraph state or the Agents SDK's RunState. */
  fromMessages(given: readonly unknown[] | object, options?: ConversionOptions): Promise<Trace> {
    const messages = runState(given) ?? given;
    return toTrace({ messages }, { ...options, traceId: options?.traceId ?? randomId("trc_", 12) });
  },
};

/** Each method takes the spans of one trace, or a `traceId` that picks one. */
export class OTelAdapter extends BaseAdapter {
  /** The SDK's finished spans, as an InMemorySpanExporter returns them. */
  static fromSpans(spans: Iterable<unknown>, agentId?: string, options?: ConversionOptions): Promise<Trace> {
    return OTelAdapter.fromOtelSpanDicts([...spans].map(fromSdk), agentId, options);
  }

  /** Spans in OTLP/JSON. */
  static fromOtelSpanDicts(spans: Iterable<object>, agentId?: string, options?: ConversionOptions): Promise<Trace> {
    return OTelAdapter.fromOtlp({ resourceSpans: [{ scopeSpans: [{ spans: [...spans] }] }] }, agentId, options);
  }

  /** An OTLP/JSON export or a collector's JSON Lines: a `file:` URL, text, bytes or an object. */
  static async fromOtlp(source: object | string, agentId?: string, options?: ConversionOptions): Promise<Trace> {
    const content = source instanceof URL ? await readFile(source) : source;
    const otlp = ArrayBuffer.isView(content) ? new TextDecoder().decode(content as Uint8Array) : content;
    try {
      return { ...(await toTrace({ otlp }, options)), ...(agentId !== undefined && { agent_id: agentId }) };
    } catch (error) {
      throw error instanceof ProtocolError ? new OTLPConversionError(error.message) : error;
    }
  }
}

/** OTLP/JSON spans in the GenAI conventions: one for the agent, and one for each step. */
export async function toOtelSpans(trace: Trace, options?: { client?: AttestClient }): Promise<Proto.JsonObject[]> {
  return (await convert({ trace }, known(options, "client").client)).spans;
}

async function toTrace(source: object, options: ConversionOptions | undefined): Promise<Trace> {
  const { traceId, errorPattern, client } = known(options, "traceId", "errorPattern", "client");
  tellWorlds("trace");
  return (await convert({ ...source, trace_id: traceId, error_pattern: errorPattern }, client)).trace;
}

async function convert(params: object, client: AttestClient | undefined): Promise<Loose> {
  const engine = client?.engine ?? new EngineManager();
  try {
    if (!client) await engine.start();
    await engine.requireCapability("trace_conversion", "converting");
    return await engine.sendRequest("convert_trace", params);
  } finally {
    if (!client) await engine.stop();
  }
}

function fromSdk(span: Loose, position: number): object {
  // The SDK's start times are whole milliseconds. Within one, the order in which the spans finished decides.
  const nanos = ([seconds, rest]: [number, number]) => String(BigInt(seconds) * 10n ** 9n + BigInt(rest + position));
  const { traceId, spanId } = span.spanContext();
  return {
    traceId,
    spanId,
    parentSpanId: span.parentSpanContext?.spanId ?? span.parentSpanId,
    flags: span.parentSpanContext?.isRemote ? 0x300 : 0,
    name: span.name,
    library: (span.instrumentationScope ?? span.instrumentationLibrary)?.name,
    startTimeUnixNano: nanos(span.startTime),
    endTimeUnixNano: nanos(span.endTime),
    attributes: attributesOf(span.attributes),
    droppedAttributesCount: span.droppedAttributesCount,
    events: span.events.map((event: Loose) => ({ name: event.name, attributes: attributesOf(event.attributes) })),
    status: span.status,
  };
}

function attributesOf(attributes: object = {}): object[] {
  return Object.entries(attributes).map(([key, value]) => ({ key, value: anyValue(value) }));
}

function anyValue(value: unknown): object {
  if (Array.isArray(value)) return { arrayValue: { values: value.map(anyValue) } };
  if (typeof value === "number") return Number.isSafeInteger(value) ? { intValue: value } : { doubleValue: value };
  return typeof value === "boolean" ? { boolValue: value } : { stringValue: value };
}
