import type { Step, Trace } from "./proto.js";

/** A trace and every trace that it delegated to, depth first. */
export class TraceTree {
  constructor(readonly root: Trace) {}

  get agents(): string[] {
    return this.flatten().flatMap((trace) => trace.agent_id ?? []);
  }

  /** A lone root has depth 0. */
  get depth(): number {
    return depthOf(this.root);
  }

  get delegations(): [parent: string, child: string][] {
    return delegationsOf(this.root).map(([parent, child]) => [parent.agent_id ?? "", child.agent_id ?? ""]);
  }

  get aggregateTokens(): number {
    return this.#sum("total_tokens");
  }

  get aggregateCost(): number {
    return this.#sum("cost_usd");
  }

  get aggregateLatency(): number {
    return this.#sum("latency_ms");
  }

  findAgent(agentId: string): Trace | undefined {
    return this.flatten().find((trace) => trace.agent_id === agentId);
  }

  flatten(): Trace[] {
    return [this.root, ...delegationsOf(this.root).map(([, child]) => child)];
  }

  allToolCalls(): Step[] {
    return this.flatten().flatMap((trace) => (trace.steps ?? []).filter((step) => step.type === "tool_call"));
  }

  #sum(figure: "total_tokens" | "cost_usd" | "latency_ms"): number {
    // A figure that is negative or not finite counts as not recorded.
    const figures = this.flatten().map((trace) => trace.metadata?.[figure] ?? 0);
    return figures.filter((each) => Number.isFinite(each) && each > 0).reduce((sum, each) => sum + each, 0);
  }
}

function childrenOf(trace: Trace): Trace[] {
  return (trace.steps ?? []).flatMap((step) => step.sub_trace ?? []);
}

function delegationsOf(parent: Trace): [Trace, Trace][] {
  return childrenOf(parent).flatMap((child): [Trace, Trace][] => [[parent, child], ...delegationsOf(child)]);
}

function depthOf(trace: Trace): number {
  return Math.max(0, ...childrenOf(trace).map((child) => 1 + depthOf(child)));
}
