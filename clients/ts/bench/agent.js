/** The trace of a run with a look-up, `turns` model calls of `words` words each way, and a write. */
export function runAgent(order, turns = 48, words = 280) {
  const thoughts = Array.from({ length: turns }, (_, turn) => ({
    type: "llm_call",
    name: "think",
    args: { prompt: `${turn} `.repeat(words) },
    result: { completion: `${order} `.repeat(words) },
  }));
  return {
    trace_id: `run-${order}`,
    steps: [
      { type: "tool_call", name: "find", args: { order }, result: { city: "Lyon" } },
      ...thoughts,
      { type: "tool_call", name: "ship", args: { order }, result: { label: "L-1" } },
    ],
    output: { message: `Parcel PX-${order} shipped`, structured: { label: "L-1" } },
    metadata: { cost_usd: 0.001, latency_ms: 5 },
  };
}

export function checksOf(chain, order) {
  return chain
    .outputMatchesSchema({ type: "object", required: ["label"] })
    .costUnder(1)
    .toolsCalledInOrder(["find", "ship"])
    .outputContains(`PX-${order}`)
    .outputMatchesRegex("PX-\\d+")
    .outputNotContains("sorry");
}
