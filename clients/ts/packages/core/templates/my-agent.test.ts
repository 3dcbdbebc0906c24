import { agent, attestExpect } from "@attest-ai/core";
import { evaluate } from "@attest-ai/vitest";
import { it } from "vitest";

// Replace the body with a call to your own agent, and record each step on the builder.
const parcelAgent = agent("parcels", (builder, { code }: { code: string }) => {
  const parcel = { code, city: "Lyon" };
  builder.addToolCall("find_parcel", { args: { code }, result: parcel });
  builder.setMetadata({ cost_usd: 0.002 });
  return { message: `Parcel ${parcel.code} is in ${parcel.city}.` };
});

// Vitest's default of 5 s is short for a real agent and a judge.
it("says where a parcel is", { timeout: 60_000 }, async (context) => {
  const run = parcelAgent({ code: "PX-204" });
  const chain = attestExpect(run).requiredTools(["find_parcel"]).outputContains("Lyon").costUnder(0.01);
  await evaluate(chain, { context });
});
