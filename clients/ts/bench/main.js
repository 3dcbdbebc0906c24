// npm run bench [-- evaluate | suite | watching]. The engine must be on PATH.
import { rmSync } from "node:fs";
import { installTarballs } from "../test/support/pack.js";
import { startDaemon } from "../test/support/processes.js";
import { Project } from "../test/support/project.js";

const FILES = 30;
const TESTS_IN_A_FILE = 5;
// The quickest round counts.
const ROUNDS = 3;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const rounded = (value) => Number(value.toFixed(2));

async function secondsOf(project, args, env) {
  const start = performance.now();
  const { code, stdout, stderr } = await project.vitest(args, env);
  if (code !== 0) throw new Error(stdout + stderr);
  return (performance.now() - start) / 1000;
}

async function evaluate(project) {
  await secondsOf(project, ["evaluate.test.js"]);
  return Object.entries(project.json("times.json")).map(([trace, times]) => ({
    trace,
    "bare ms": rounded(median(times.bare)),
    "evaluate ms": rounded(median(times.evaluate)),
    ratio: rounded(median(times.evaluate) / median(times.bare)),
  }));
}

function testFile(imports, body) {
  return `import { expect, it } from "vitest"; import { checksOf, runAgent } from "../agent.js"; ${imports}
    it.each([...Array(${TESTS_IN_A_FILE}).keys()])("order %i", async (order) => { ${body} });`;
}

// The plain suite makes the same six checks on the same data, and loads nothing of Attest's.
const PLAIN = testFile(
  "",
  `const { output, metadata, steps } = runAgent(order);
  expect(output.structured).toHaveProperty("label");
  expect(metadata.cost_usd).toBeLessThanOrEqual(1);
  expect(steps.filter((step) => step.type === "tool_call").map((step) => step.name)).toEqual(["find", "ship"]);
  expect(output.message).toContain("PX-" + order);
  expect(output.message).toMatch(/PX-\\d+/);
  expect(output.message).not.toContain("sorry");`,
);
const ATTEST = testFile(
  'import { evaluate } from "@attest-ai/vitest"; import { attestExpect } from "@attest-ai/core"; ',
  "await evaluate(checksOf(attestExpect(runAgent(order)), order));",
);

async function suite(project) {
  for (let file = 0; file < FILES; file++) {
    project.write({ [`plain/${file}.test.js`]: PLAIN, [`attested/${file}.test.js`]: ATTEST });
  }
  project.write({ "setup.config.js": 'export default { test: { globalSetup: ["@attest-ai/vitest/setup"] } };' });
  const socket = project.path("daemon.sock");
  const stopDaemon = await startDaemon(socket, project.env);
  const seconds = { "plain expect": [], "the global setup": [], "shared daemon": [], "an engine for each file": [] };
  try {
    for (let round = 0; round < ROUNDS; round++) {
      seconds["plain expect"].push(await secondsOf(project, ["plain/"]));
      seconds["the global setup"].push(await secondsOf(project, ["attested/", "--config=setup.config.js"]));
      seconds["shared daemon"].push(await secondsOf(project, ["attested/"], { ATTEST_SOCKET: socket }));
    }
  } finally {
    await stopDaemon();
  }
  seconds["an engine for each file"].push(await secondsOf(project, ["attested/"]));
  return Object.entries(seconds).map(([name, each]) => ({
    [`${FILES} files`]: name,
    seconds: rounded(Math.min(...each)),
    ratio: rounded(Math.min(...each) / Math.min(...seconds["plain expect"])),
  }));
}

const installed = installTarballs();
try {
  // Only now, since packing has built what it imports.
  const { watching } = await import("./watch.js");
  for (const [name, measure] of Object.entries({ evaluate, suite, watching })) {
    if ((process.argv[2] ?? name) === name) console.table(await measure(new Project(installed).copy("bench")));
  }
} finally {
  rmSync(installed, { recursive: true });
}
