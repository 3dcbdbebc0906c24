/** Records a run as a named fixture with drafted checks. For most tests, `watch` is simpler. */
import { writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ownEnvironment } from "../environment.js";
import { CaptureError } from "../errors.js";
import { known } from "../options.js";
import { type Fixture, loadFixture } from "./fixture.js";
import { flags, serve } from "./serving.js";

export interface RecordOptions {
  /** The default is `tests/attest/fixtures`. */
  outDir?: string;
  /** The run shows a bug, so a drafted check has to fail. */
  expectFail?: boolean;
  agentId?: string;
  /** Drafts `NAME.test.ts` beside the fixture's folder, unless it is there. On by default. */
  emitTest?: boolean;
  enginePath?: string;
  /** The file of a simulated world to serve meanwhile, whose final snapshot is stored too. */
  world?: string;
  /** Sends the spans that a tracer still holds. It is awaited before the recording ends. */
  flush?: () => unknown;
}

export interface CaptureResult {
  fixture: string;
  verified: boolean;
  outcome: "verified" | "nothing_to_verify" | "not_verified";
  testFile?: string;
}

/**
 * Records the model calls of the SDK clients that `agent` builds, through the variables that it is also given. If it
 * throws, nothing is written. If the drafted checks do not hold, the fixture is written and CaptureError is thrown.
 */
export async function record(
  name: string,
  agent: (capture: { env: Record<string, string> }) => unknown,
  options?: RecordOptions,
): Promise<CaptureResult> {
  const given = known(options, "outDir", "expectFail", "agentId", "emitTest", "enginePath", "world", "flush");
  const args = flags({
    name,
    "out-dir": given.outDir,
    "agent-id": given.agentId,
    "expect-fail": given.expectFail,
    world: given.world,
  });
  const served = await serve("capture", args, given.enginePath, CaptureError);
  try {
    await agent({ env: served.env });
    await given.flush?.();
  } catch (error) {
    await served.abort();
    throw error;
  }
  const environ = Object.entries(ownEnvironment()).map((pair) => pair.join("=").toWellFormed());
  const result: CaptureResult = await served.finish(JSON.stringify({ finalize: true, environ }));
  const fixture = loadFixture(result.fixture);
  if (result.outcome === "not_verified") {
    const problem = given.expectFail ? "no drafted check fails" : "its trace or a drafted check is not sound";
    const rows = fixture.results.map(({ status, contract, explanation }) => `  ${status} ${contract}: ${explanation}`);
    throw new CaptureError([`${result.fixture} was written, but ${problem}`, ...rows].join("\n"));
  }
  return result.verified && (given.emitTest ?? true) ? { ...result, testFile: draftTest(fixture) } : result;
}

function draftTest({ name, path, contracts, expectFail }: Fixture): string {
  // Tool names come from a model, so they appear only inside literals.
  const literal = JSON.stringify;
  const specOf = (type: string, spec: object) =>
    type === "effect" ? `{ ...${literal(spec)}, world: loadFixture(FIXTURE).world }` : literal(spec);
  const text = `// Drafted from a recorded run. Keep the checks that say what the agent must do, and add your own.
import { attestExpect, loadFixture } from "@attest-ai/core";
import { evaluate } from "@attest-ai/vitest";
import { it } from "vitest";

const FIXTURE = new URL(${literal(`./${encodeURIComponent(basename(dirname(path)))}/${basename(path)}`)}, import.meta.url);

${expectFail ? "// The recorded run shows a bug.\nit.fails" : "it"}(${literal(name)}, async (context) => {
  // This checks the stored run. To check today's agent, use \`await watch(() => …, { replay: FIXTURE })\`.
  const chain = attestExpect(loadFixture(FIXTURE));
${contracts.map(({ type, spec }) => `  chain.assertion(${literal(type)}, ${specOf(type, spec)});`).join("\n")}
  await evaluate(chain, { context });
});
`;
  const file = join(dirname(dirname(path)), `${name}.test.ts`);
  try {
    writeFileSync(file, text, { flag: "wx" });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  return file;
}
