/** Checks across an agent and those that it delegated to. */
import { known } from "../options.js";
import type { List, SoftOptions } from "./base.js";
import { ConversationChecks } from "./conversation.js";
import type { CaseOptions } from "./output.js";
import type { Pair } from "./tools.js";

export class AgentChecks extends ConversationChecks {
  /** This agent ran somewhere in the tree. */
  agentCalled(agentId: string, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "agent_called", agent_id: agentId }, options);
  }

  /** Delegation went at most this deep. The root is depth 0. */
  delegationDepth(maxDepth: number, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "delegation_depth", max_depth: maxDepth }, options);
  }

  /** That agent's output contains this text. */
  agentOutputContains(agentId: string, value: string, options?: SoftOptions & CaseOptions): this {
    const { soft, caseSensitive = false } = known(options, "caseSensitive", "soft");
    const spec = { check: "agent_output_contains", agent_id: agentId, value, case_sensitive: caseSensitive };
    return this.add("trace_tree", spec, { soft });
  }

  /** The value of `field` in one agent's output is in the other's input. */
  crossAgentDataFlow(from: string, to: string, field: string, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "cross_agent_data_flow", from_agent: from, to_agent: to, field }, options);
  }

  /** Every delegation is one of these [parent, child] pairs. */
  followsTransitions(transitions: List<Pair>, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "follows_transitions", transitions }, options);
  }

  /** Each of these was called by some agent. */
  allToolsCalled(tools: List<string>, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "all_tools_called", tools }, options);
  }

  /** All the agents together cost at most this many US dollars. */
  aggregateCostUnder(maxCost: number, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "aggregate_cost", operator: "lte", value: maxCost }, options);
  }

  /** All the agents together used at most this many tokens. */
  aggregateTokensUnder(maxTokens: number, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "aggregate_tokens", operator: "lte", value: maxTokens }, options);
  }

  /** The agents' latencies add up to at most this many milliseconds. */
  aggregateLatencyUnder(maxMs: number, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "aggregate_latency", operator: "lte", value: maxMs }, options);
  }

  /** The first agent's steps ended before the second's began. Steps need `agentId` and timestamps. */
  agentOrderedBefore(agentA: string, agentB: string, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "agent_ordered_before", agent_a: agentA, agent_b: agentB }, options);
  }

  /** The two agents ran at the same time. Steps need `agentId` and timestamps. */
  agentsOverlap(agentA: string, agentB: string, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "agents_overlap", agent_a: agentA, agent_b: agentB }, options);
  }

  /** That agent's steps took less than this many milliseconds in all. */
  agentWallTimeUnder(agentId: string, maxMs: number, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "agent_wall_time_under", agent_id: agentId, max_ms: maxMs }, options);
  }

  /** Each group of agents ended before the next group began. */
  orderedAgents(groups: List<List<string>>, options?: SoftOptions): this {
    return this.add("trace_tree", { check: "ordered_agents", groups }, options);
  }
}
