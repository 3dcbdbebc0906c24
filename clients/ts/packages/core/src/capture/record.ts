import { ownEnvironment } from "../environment.js";
import { CaptureError } from "../errors.js";
import { known } from "../options.js";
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
    "draft-test": (given.emitTest ?? true) && "typescript",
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
  const ending = await served.finish(JSON.stringify({ finalize: true, environ }));
  const { fixture, verified, outcome, test_file, problem = "the fixture is not verified" } = ending;
  if (outcome === "not_verified") throw new CaptureError(problem);
  return { fixture, verified, outcome, ...(test_file && { testFile: test_file }) };
}
