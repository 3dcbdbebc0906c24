import { agent } from "@attest-ai/core";

const PAID_CENTS = new Map([["ORD-7", 4999]]);

/** Stands in for a real agent: it refunds an order that it can find, and apologises otherwise. */
export const refundAgent = agent("refunds", async (builder, { order }: { order: string }) => {
  const cents = PAID_CENTS.get(order);
  builder.setMetadata({ cost_usd: 0.003 });
  if (cents === undefined) {
    builder.addToolCall("find_order", { args: { order }, error: "no such order" });
    return { message: `Sorry, I cannot find ${order}.` };
  }
  builder.addToolCall("find_order", { args: { order }, result: { cents } });
  builder.addToolCall("refund", { args: { order, cents }, result: { id: "R-1" } });
  return { message: `I have refunded ${order}.`, structured: { refund: "R-1" } };
});
