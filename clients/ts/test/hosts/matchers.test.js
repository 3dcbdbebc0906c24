import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, it } from "vitest";
import { startJudge } from "../support/judge.js";
import { Project, VITEST_3, VITEST_4, WORKSPACE } from "../support/project.js";

// Each body, under the outcome that its test must have.
const BODIES = {
  passed: [
    'await expect(run).toCallTool("refund", { cents: 900 })',
    'await expect(Promise.resolve(run)).resolves.not.toCallTool("refund", { cents: 7 })',
    'await expect(run).toCallTool("refund", { id: /^r-(?=2)/gi, cents: expect.any(Number) })',
    'await expect(run).toCallTool("refund", z.object({ cents: z.number().refine(async (n) => n > 500) }))',
    'await expect(run).not.toCallTool("refund", { cents: z.number().max(5) })',
    'await expect(run).not.toCallTool("refund", { id: /R/ }, { argsMatch: "exact" })',
    "await expect(run).toMatchOutputSchema(z.object({ ok: z.boolean() }))",
    "await expect(run).toMatchOutputSchema(z.toJSONSchema(z.object({ ok: z.boolean() })))",
    "await expect(run).not.toMatchOutputSchema(z.string())",
    'await expect(run).toSay(/REFUNDED\\s9/i); await expect(run).not.toSay("sorry")',
    'await expect(run).not.toPassJudge("Rude?", { threshold: 0.95 })',
    'await expect(run).not.toPassChecks((c) => c.requiredTools(["wipe"]).costUnder(0.001))',
  ],
  failed: [
    'await expect(run).not.toCallTool("refund", { cents: 900 })',
    'await expect(run).toCallTool("pay")',
    'await expect(run).not.toCallTool("refund", /R-1/)',
    'await expect(run).not.toCallTool("refund", { cents: /^9/ })',
    'await expect(run).toCallTool("refund", { id: /R/, note: undefined })',
    'await expect(run).not.toCallTool("pay")',
    "await expect(run).toMatchOutputSchema(z.object({ ok: z.boolean() }).refine(({ ok }) => !ok))",
    'await expect(run).toPassChecks((c) => c.toolArgsMatchSchema("refund", z.object({ cents: z.literal(100) })))',
    'await expect(run).not.toSay("")',
    "await expect(bare).not.toMatchOutputSchema(z.string())",
    'await expect(run).not.toPassJudge("Polite?")',
    "await expect(run).not.toMatchApproved()",
    'expect(run).toCallTool("wipe")',
    'expect(run, "in June").toCallTool("wipe"); await new Promise((resolve) => setTimeout(resolve, 300))',
    'expect(run).not.toSay("refunded"); await new Promise((resolve) => setTimeout(resolve, 300))',
    'await expect.soft(run).toCallTool("wipe"); await expect(run).toSay("refunded")',
    'expect.soft(run).toCallTool("wipe")',
  ],
  skipped: [
    'await expect(bare).not.toCallTool("wipe")',
    'await expect(bare).not.toCallTool("wipe", { id: /a/ })',
    "expect(bare).not.toCostUnder(1)",
    'await expect(run).not.toCallTool("refund", undefined, { agent: "clerck" })',
    'await expect(run).not.toBeSimilarTo("Sorry")',
  ],
};

const SOURCE = `
  import { TraceBuilder } from "@attest-ai/core";
  import "@attest-ai/vitest";
  import { expect, it } from "vitest";
  import { z } from "zod";
  const run = new TraceBuilder("clerk")
    .addToolCall("refund", { args: { id: "R-1", cents: 100 } })
    .addToolCall("refund", { args: { id: "R-2", cents: 900 } })
    .addToolCall("pay", { args: {}, error: "declined" })
    .setMetadata({ cost_usd: 0.01 })
    .setOutput({ message: "Refunded 9.00", structured: { ok: true } })
    .build();
  const bare = { trace_id: "bare", output: { message: "Hi" } };
  ${Object.values(BODIES)
    .flat()
    .map((body) => `it.concurrent(${JSON.stringify(body)}, async () => { ${body} });`)
    .join("\n")}
  // @ts-expect-error: a tool's name is a string
  export const mistyped = () => expect(run).not.toCallTool(1);`;

it.each([VITEST_3, VITEST_4])("matchers are typed, and give each test its outcome, on %s", async (vitest) => {
  const test = {
    testTimeout: 60_000,
    globalSetup: ["@attest-ai/vitest/setup"],
    reporters: ["default", ["@attest-ai/vitest/reporter", { outputFile: "report.json" }]],
  };
  const typeRoots = [join(WORKSPACE, "node_modules/@types")];
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", typeRoots };
  const project = new Project(inject("installed"), vitest).write({
    "vitest.config.js": `export default ${JSON.stringify({ test })}`,
    "tsconfig.json": JSON.stringify({ compilerOptions: { ...compilerOptions, types: ["node"] } }),
    "a.test.ts": SOURCE,
  });
  symlinkSync(join(WORKSPACE, "node_modules/zod"), project.path("node_modules/zod"));
  const { stdout, stderr } = await project.vitest([], {
    ...(await startJudge()).env,
    ATTEST_EMBEDDING_PROVIDER: "none",
  });
  const { tests } = project.json("report.json");
  for (const [outcome, bodies] of Object.entries(BODIES)) {
    const found = tests.filter((each) => each.outcome === outcome).map((each) => each.name);
    expect(found.sort(), stdout + stderr).toEqual(bodies.toSorted());
  }
  expect(stderr).toContain("in June: Attest diagnostic");
  if (vitest === VITEST_3) return;
  const checked = await project.node([join(WORKSPACE, "node_modules/typescript/bin/tsc")]);
  expect(checked).toMatchObject({ code: 0, stdout: "" });
});
