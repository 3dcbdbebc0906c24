import { isThenable } from "./json.js";
import type { Trace } from "./proto.js";
import { TraceBuilder } from "./trace-builder.js";

/** For an agent that records its own steps. */
export class ManualAdapter {
  constructor(private readonly agentId?: string) {}

  createBuilder(): TraceBuilder {
    return new TraceBuilder(this.agentId);
  }

  capture(fn: (builder: TraceBuilder) => PromiseLike<unknown>): Promise<Trace>;
  capture(fn: (builder: TraceBuilder) => unknown): Trace;
  capture(fn: (builder: TraceBuilder) => unknown): Trace | Promise<Trace> {
    const builder = this.createBuilder();
    const returned = fn(builder);
    return isThenable(returned) ? Promise.resolve(returned).then(() => builder.build()) : builder.build();
  }
}
