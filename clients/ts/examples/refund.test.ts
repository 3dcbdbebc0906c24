import { attestExpect } from "@attest-ai/core";
import { evaluate, trials } from "@attest-ai/vitest";
import { it } from "vitest";
import { refundAgent } from "./refund-agent.js";

it("refunds no more than was paid", async () => {
  const run = await refundAgent({ order: "ORD-7" });
  await evaluate(
    attestExpect(run)
      .outputMatchesSchema({ type: "object", required: ["refund"] })
      .toolCardinality("refund", { per: "order", atMost: 1 })
      .precondition("refund", {
        source: ["find_order"],
        on: "order",
        require: [{ arg: "cents", op: "lte", result: "cents" }],
      })
      .costUnder(0.01, { soft: true }),
  );
});

it("never refunds an order that it cannot find", async (context) => {
  const body = async () => evaluate(attestExpect(await refundAgent({ order: "ORD-0" })).forbiddenTools(["refund"]));
  await trials(body, { n: 5, context });
});

// Skipped, with the reason, until a judge is configured.
it("apologises politely", async (context) => {
  const run = await refundAgent({ order: "ORD-0" });
  await evaluate(attestExpect(run).passesJudge("Does it apologise, and say what went wrong?"), { context });
});
