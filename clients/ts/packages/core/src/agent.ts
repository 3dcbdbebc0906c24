import { AsyncLocalStorage } from "node:async_hooks";
import { copyEvidence, isPlainObject, isThenable } from "./json.js";
import type { JsonObject, Trace } from "./proto.js";
import { AgentResult } from "./result.js";
import { shared } from "./shared.js";
import { TraceBuilder } from "./trace-builder.js";

/** The builder of the agent that is running. */
export const activeBuilder = shared("activeBuilder", () => new AsyncLocalStorage<TraceBuilder>());

export type AgentFunction<Args, Returned = unknown> = (builder: TraceBuilder, args: Args) => Returned;

/** Runs a function with a fresh builder. Its arguments become the trace's input, and its return value the output. */
export class Agent<Args extends object = JsonObject> {
  constructor(
    readonly name: string,
    private readonly fn?: AgentFunction<Args>,
  ) {
    if (typeof name !== "string") throw new TypeError('an agent needs a name first, as in agent("support", fn)');
  }

  run(args?: Args): AgentResult {
    const result = start(this.name, this.fn, args);
    if (result instanceof AgentResult) return result;
    // The mistake is reported below, so the abandoned run must not also crash the process.
    result.catch(() => {});
    throw new TypeError(`agent "${this.name}" is asynchronous: use await arun() instead of run()`);
  }

  async arun(args?: Args): Promise<AgentResult> {
    return start(this.name, this.fn, args);
  }

  withTrace(trace: Trace): AgentResult {
    return new AgentResult(trace);
  }
}

export interface WrappedAgent<Args extends object, Returned> {
  (args?: Args): Returned extends PromiseLike<unknown> ? Promise<AgentResult> : AgentResult;
  agent: Agent<Args>;
}

/** An agent as a plain function, which is asynchronous if `fn` is. */
export function agent<Args extends object = JsonObject, Returned = unknown>(
  name: string,
  fn: AgentFunction<Args, Returned>,
): WrappedAgent<Args, Returned> {
  const run = (args?: Args) => start(name, fn, args);
  return Object.assign(run, { agent: new Agent(name, fn) }) as WrappedAgent<Args, Returned>;
}

/** Records `fn` as a sub-agent of the running agent. If it throws, nothing is recorded. */
export async function delegate<T>(agentId: string, fn: (child: TraceBuilder) => T): Promise<Awaited<T>> {
  const parent = activeBuilder.getStore();
  if (!parent) throw new Error("delegate() works only inside a running agent");
  const child = new TraceBuilder(agentId).setParentTraceId(parent.getTraceId());
  parent.delegatesAtWork++;
  try {
    const returned = activeBuilder.run(child, fn, child);
    // A synchronous agent cannot await, so a synchronous child is recorded at once.
    const value = isThenable(returned) ? await returned : returned;
    const trace = child.build();
    parent.addStep({ type: "agent_call", name: agentId, result: trace.output, sub_trace: trace });
    return value as Awaited<T>;
  } finally {
    parent.delegatesAtWork--;
  }
}

function start<Args extends object>(
  name: string,
  fn: AgentFunction<Args> | undefined,
  args = {} as Args,
): AgentResult | Promise<AgentResult> {
  if (!fn) throw new Error(`agent "${name}" has no function to run; pass one, or use withTrace()`);
  const builder = new TraceBuilder(name).setInput(args);
  const finish = (value: unknown) => {
    if (value !== undefined || !builder.hasOutput) builder.setOutput(outputOf(value));
    return new AgentResult(builder.build());
  };
  const returned = activeBuilder.run(builder, fn, builder, args);
  return isThenable(returned) ? Promise.resolve(returned).then(finish) : finish(returned);
}

function outputOf(returned: unknown): object {
  if (isPlainObject(returned)) return returned;
  const result = copyEvidence(returned, "trace.output.result") ?? null;
  // Upstream's suites look for text in `result`; the content checks look in `message`.
  return typeof returned === "string" ? { message: result, result } : { result };
}
