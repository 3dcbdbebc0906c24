import { AgentRun, runningAgent } from "./agent-run.js";
import { copyEvidence, isPlainObject } from "./json.js";
import type { JsonObject, Trace } from "./proto.js";
import { AgentResult } from "./result.js";
import type { TraceBuilder } from "./trace-builder.js";

export type AgentFunction<Args, Returned = unknown> = (builder: TraceBuilder, args: Args) => Returned;

/**
 * Runs a function with a fresh builder. Its arguments become the trace's input, and its return value the output.
 * If another agent is running, this one becomes its sub-agent.
 */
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

/** Records `fn` as a sub-agent of the running agent. If it throws, its calls are kept, and its step has the error. */
export async function delegate<T>(agentId: string, fn: (child: TraceBuilder) => T): Promise<Awaited<T>> {
  if (!runningAgent()) throw new Error("delegate() works only inside a running agent");
  const child = new AgentRun(agentId);
  const finish = (value: unknown) => {
    child.build(); // throws if it has no output
    return value as Awaited<T>;
  };
  return child.perform(() => fn(child), finish);
}

function start<Args extends object>(
  name: string,
  fn: AgentFunction<Args> | undefined,
  args = {} as Args,
): AgentResult | Promise<AgentResult> {
  if (!fn) throw new Error(`agent "${name}" has no function to run; pass one, or use withTrace()`);
  const builder = new AgentRun(name).setInput(args);
  const finish = (value: unknown) => {
    if (value instanceof AgentResult) builder.endWith(value.trace, { nested: true });
    else if (isTrace(value)) builder.endWith(value, { nested: false });
    else if (value !== undefined || !builder.hasOutput) builder.setOutput(outputOf(value));
    return new AgentResult(builder.build());
  };
  return builder.perform(() => fn(builder, args), finish);
}

/** An agent's own output may well have a `trace_id` and `steps`, so their shapes count too. */
function isTrace(value: unknown): value is Trace {
  if (!isPlainObject(value) || typeof value.trace_id !== "string" || !isPlainObject(value.output)) return false;
  return Array.isArray(value.steps) && value.steps.every((step) => typeof step?.type === "string" && "name" in step);
}

function outputOf(returned: unknown): object {
  if (isPlainObject(returned)) return returned;
  const result = copyEvidence(returned, "trace.output.result") ?? null;
  // Upstream's suites look for text in `result`; the content checks look in `message`.
  return typeof returned === "string" ? { message: result, result } : { result };
}
