import { readdirSync, readFileSync } from "node:fs";
import { expect, inject, it } from "vitest";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const SHOP = readFileSync(new URL("../../../../tests/world/shop.world.yaml", import.meta.url));
const SOURCE = `
import { attestExpect, TraceBuilder } from "@attest-ai/core";
import { evaluate, inspect, trials, useWorld } from "@attest-ai/vitest";
import { it } from "vitest";

function refunded(amount) {
  const args = { order: "A1", amount: Number(amount), via: process.env.SHOP_TOKEN };
  return new TraceBuilder("desk").addToolCall("refund", { args, result: {} }).setOutput({ message: "done" }).build();
}

it("refund", async () => {
  const chain = attestExpect(refunded(process.env.AMOUNT)).matchesApproved();
  await inspect(chain);
  await evaluate(chain);
  await evaluate(attestExpect(refunded(2)).matchesApproved({ writes: ["refund"] }));
});

it("repeated", async () => {
  let amount = 0;
  await trials(() => evaluate(attestExpect(refunded(amount++)).matchesApproved({ name: "one" })), { n: 2 });
});

it("world", async () => {
  await fetch((await useWorld("shop.world.yaml")).baseUrl + "/refunds", { method: "POST", body: JSON.stringify({ cents: process.env.AMOUNT }) });
  await evaluate(attestExpect(refunded(1)).matchesApproved());
});

it("bad", () => inspect(attestExpect(refunded(1)).matchesApproved().outputContains("sorry")));
`;

it.each([VITEST_3, VITEST_4])("%s approves good runs with -u alone, and then holds to them", async (vitest) => {
  const project = new Project(inject("installed"), vitest).write({ "it.test.js": SOURCE, "shop.world.yaml": SHOP });
  const run = (AMOUNT, ...args) => project.vitest(args, { AMOUNT, SHOP_TOKEN: "from-the-environment", CI: "" });
  const read = (name) => readFileSync(project.path(`attest_approved/it.test/${name}`), "utf8");

  expect((await run("1")).stderr).toContain("approve it with `vitest run -u it.test.js`");

  const approving = await run("1", "-u");
  expect(approving.code, approving.stderr).toBe(0);
  expect(approving.stdout).toContain("approved: wrote attest_approved/it.test/refund.yaml");
  const names = ["refund--2.yaml", "refund.yaml", "repeated.one.yaml", "world.yaml"];
  expect(readdirSync(project.path("attest_approved/it.test")).sort()).toEqual(names);
  expect(read("refund.yaml")).toContain('{order: A1, amount: 1, via: "{{any}}"}');
  expect(read("repeated.one.yaml")).toContain('amount: "{{any}}"');

  const changed = await run("5");
  expect(changed.stderr).toContain("amount is 5, expected 1");
  expect(changed.stderr).toContain('(expected {"cents":"1"})');
  expect(changed.stdout).toMatch(/2 failed.*2 passed/);
  if (vitest === VITEST_3) return; // reading a file does not involve the runner

  project.write({ "attest_approved/it.test/refund.yaml": Buffer.from(`${read("refund.yaml")}# café`, "latin1") });
  expect((await run("1", "-u", "-t", "refund")).stderr).toMatch(/cannot read .*refund.yaml: .*utf-8/);
});
