import { execFileSync, spawnSync } from "node:child_process";
import { expect, inject, it } from "vitest";
import { Project, WORKSPACE } from "../support/project.js";

const released = (path) => execFileSync("git", ["show", `7b3ac0c:${path}`], { cwd: WORKSPACE, encoding: "utf8" });

// A shallow clone lacks it.
const hasHistory = spawnSync("git", ["cat-file", "-e", "7b3ac0c"], { cwd: WORKSPACE }).status === 0;

it.runIf(hasHistory)("the examples that the released main documents still pass", async () => {
  const project = new Project(inject("installed"));
  for (const name of ["refund-agent.ts", "refund.test.ts"]) {
    project.write({ [name]: released(`clients/ts/examples/${name}`) });
  }
  for (const page of ["typescript", "vitest"]) {
    for (const [, name, source] of released(`docs/${page}.md`).matchAll(/```ts\n\/\/ (\S+)\n(.*?)```/gs)) {
      project.write({ [name]: source });
    }
  }
  expect(await project.vitest([])).toMatchObject({ code: 0 });
  expect(project.json("attest-report.json").tests.length).toBeGreaterThanOrEqual(8);
});
