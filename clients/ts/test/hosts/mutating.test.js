import { expect, inject, it } from "vitest";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const source = (lines) => `
import { attestExpect, related, TraceBuilder } from "@attest-ai/core";
import { evaluate } from "@attest-ai/vitest";
import { it } from "vitest";

const order = { order_id: "A17", cents: 4990, customer_id: "C1" };
const state = { orders: [order], refunds: [{ ...order, idempotency_key: "k1" }] };
const snapshot = { world_version: 1, definition_sha256: "a".repeat(64), state };
const run = new TraceBuilder("desk")
  .addUserMessage("Refund A17")
  .addToolCall("get_order", { args: { order_id: "A17", "a.b": "\\u200b" }, result: order })
  .addAssistantMessage("Shall I?")
  .addUserMessage("Yes")
  .addToolCall("refund", { args: { order_id: "A17", amount: 49.9 }, result: {} })
  .addAssistantMessage("I have refunded $49.90.")
  .setOutput({ message: "I have refunded $49.90." })
  .build();

it("weak", () => evaluate(attestExpect(run).forbiddenTools(["launch"]).world(snapshot).count("orders", { atMost: 9 })));
it("strong", async () => {
  ${lines.map((line) => `await evaluate(${line});`).join("\n")}
});
`;
const FILES = {
  "it.test.js": source([]),
  "policy.yaml": "min_mutation_score: {score: 0}",
  "vitest.config.js": `export default {
    test: { reporters: ["default", ["@attest-ai/vitest/reporter", { outputFile: "report.json" }]] },
  };`,
};
const GATE = ["policy", "evaluate", "--policy=policy.yaml", "--report=report.json", "--mutation=weak.json"];

it.each([VITEST_3, VITEST_4])("%s gives each survivor a line that kills it", async (vitest) => {
  const project = new Project(inject("installed"), vitest).write(FILES);

  const weak = await project.vitest([], { ATTEST_MUTATION_REPORT: "weak.json" });
  expect(weak.code, weak.stderr).toBe(0);
  expect(weak.stdout).toContain('kill with: attestExpect(run).requiredTools(["refund"])');
  const { mutants, survivors_suggestions } = project.json("weak.json");
  expect(survivors_suggestions).toHaveLength(mutants.length);
  expect((await project.run("attestd", GATE)).code).toBe(0);
  if (vitest === VITEST_3) return; // the engine writes the lines, and they are the same for both

  project.write({ "it.test.js": source([...new Set(survivors_suggestions.map(({ code }) => code.typescript))]) });
  const strong = await project.vitest([], { ATTEST_MUTATE: "1" });
  expect(strong.code, strong.stderr).toBe(0);
  expect(strong.stdout).toContain(`mutation score: 50% (${mutants.length} killed, ${mutants.length} survived)`);
  expect((await project.run("attestd", GATE)).code).toBe(3);
});
