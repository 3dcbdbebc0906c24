import type { Loose } from "../adapters/values.js";
import { CaptureError, messageOf } from "../errors.js";
import { pathOf } from "../files.js";
import type { JsonObject, Trace } from "../proto.js";
import { readFixture } from "../watch/fixture-file.js";
import type { WorldSnapshot } from "../world/running.js";

const VERSIONS = [1, 2];
const MEMBERS = ["name", "source", "trace", "exchanges", "contracts", "verification"];

export interface Fixture {
  name: string;
  source: { kind: string; replay_capable: boolean; command?: string[]; exit_code?: number; world?: { file: string } };
  trace: Trace;
  exchanges: JsonObject[];
  /** The checks that were drafted from the run. */
  contracts: { id: string; kind: string; description: string; type: string; spec: JsonObject }[];
  verified: boolean;
  expectFail: boolean;
  results: { contract: string; status: string; explanation: string }[];
  expectedFailures: string[];
  world: WorldSnapshot | null;
  path: string;
  replayCapable: boolean;
}

/** Throws CaptureError. */
export function loadFixture(file: string | URL): Fixture {
  const path = pathOf(file);
  try {
    const text = readFixture(path);
    if (!text) throw new Error("there is no such file");
    const stored = JSON.parse(text);
    if (!VERSIONS.includes(stored?.fixture_version))
      throw new Error(`fixture_version must be ${VERSIONS.join(" or ")}`);
    const missing = MEMBERS.find((member) => !stored[member]);
    if (missing) throw new Error(`it has no ${missing}`);
    const { name, source, trace, exchanges, contracts, world = null, verification } = stored;
    for (const exchange of exchanges) writeOut(exchange, exchanges);
    return {
      ...{ name, source, trace, exchanges, contracts, world, path },
      verified: verification.verified,
      expectFail: verification.expect_fail,
      results: verification.results ?? [],
      expectedFailures: verification.expected_failures ?? [],
      replayCapable: source.replay_capable,
    };
  } catch (error) {
    throw new CaptureError(`${path}: ${messageOf(error)}`);
  }
}

/** In the file, a long history names the earlier request that it begins with. */
function writeOut(exchange: Loose, exchanges: Loose[]): void {
  for (const [name, [earlier, count]] of Object.entries<[number, number]>(exchange.continues ?? {}))
    exchange.request[name] = [...exchanges[earlier].request[name].slice(0, count), ...exchange.request[name]];
  delete exchange.continues;
}
