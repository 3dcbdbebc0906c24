import { readFileSync } from "node:fs";
import { expect, inject, it } from "vitest";
import { expectDeclaredOutcomes } from "../support/outcomes.js";
import { Project, VITEST_3, VITEST_4 } from "../support/project.js";

const read = (path) => readFileSync(new URL(path, import.meta.url));

it.each([
  [VITEST_3, "threads"],
  [VITEST_4, "forks"],
])("gives each test and trial its own world on %s in the %s pool", async (vitest, pool) => {
  const project = new Project(inject("installed"), vitest).copy("test/worlds").write({
    "outcomes-reporter.js": read("../scenarios/outcomes-reporter.js"),
    "shop.world.yaml": read("../../../../tests/world/shop.world.yaml"),
  });
  if (vitest === VITEST_4) project.withGlobalSetup();
  const args = [`--pool=${pool}`, "--reporter=./outcomes-reporter.js"];
  await project.vitest(args, { SHOP_URL: "the real shop" });
  expect(expectDeclaredOutcomes(project).length).toBe(20);
});
