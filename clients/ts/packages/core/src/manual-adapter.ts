import { AgentRun, runningAgent } from "./agent-run.js";
import { isThenable } from "./json.js";
import type { Trace } from "./proto.js";
import { TraceBuilder } from "./trace-builder.js";

/** For an agent that records its own steps. */
export class ManualAdapter {
  constructor(private readonly agentId?: string) {}

  createBuilder(): TraceBuilder {
    return new TraceBuilder(this.agentId);
  }

  /** An agent that `fn` calls nests in the trace or, if the capture is itself inside an agent, in that agent's. */
  capture(fn: (builder: TraceBuilder) => PromiseLike<unknown>): Promise<Trace>;
  capture(fn: (builder: TraceBuilder) => unknown): Trace;
  capture(fn: (builder: TraceBuilder) => unknown): Trace | Promise<Trace> {
    if (!runningAgent()) {
      const run = new AgentRun(this.agentId, false);
      return run.perform(
        () => fn(run),
        () => run.build(),
      );
    }
    const builder = this.createBuilder();
    const returned = fn(builder);
    return isThenable(returned) ? Promise.resolve(returned).then(() => builder.build()) : builder.build();
  }
}
