import { copyEvidence, isThenable } from "../json.js";
import { known } from "../options.js";
import type { Trace } from "../proto.js";
import { AgentChecks } from "./agents.js";
import type { List, SoftOptions } from "./base.js";
import { WorldChecks, type WorldSnapshot } from "./world.js";

// Each assertion carries its own copy of the snapshot, and they all travel in one request.
const MAX_SNAPSHOT_BYTES = 9 * 1024 * 1024;

/** A trace, or what holds one: an AgentResult, a watched run or a fixture. */
type Checkable = Trace | { readonly trace: Trace };

export interface ApprovedOptions {
  /** Tells apart the runs of one test. */
  name?: string;
  /** All the tools that change something. It is read when a run is approved. */
  writes?: List<string>;
}

/** Each method adds one assertion and returns the chain. */
export class ExpectChain extends AgentChecks {
  #snapshotBytes = 0;

  constructor(result: Checkable) {
    super(traceOf(result));
  }

  /** The run makes the writes of this test's approved run, which `vitest -u` saves beside the test. */
  matchesApproved(options?: ApprovedOptions): this {
    return this.assertion("trace", { check: "matches_approved", ...known(options, "name", "writes") });
  }

  /** The registered assertion plugin of this name accepts the trace. */
  plugin(pluginId: string, config?: object, options?: SoftOptions): this {
    return this.add("plugin", { plugin_id: pluginId, config }, options);
  }

  /** Starts one check of this snapshot. Null, for a snapshot that was not taken, is missing evidence. */
  world(snapshot: WorldSnapshot | null | undefined): WorldChecks<this> {
    this.reopen();
    const world = copyEvidence(snapshot ?? null, "world");
    const bytes = Buffer.byteLength(JSON.stringify(world));
    return new WorldChecks((spec) => {
      if (this.#snapshotBytes + bytes > MAX_SNAPSHOT_BYTES) {
        throw new Error("this chain's copies of world snapshots exceed 9 MiB; split its checks over several chains");
      }
      this.#snapshotBytes += bytes;
      return this.assertion("effect", { ...spec, world });
    });
  }
}

/** Starts a chain. Nothing is checked until the chain is passed to `evaluate` or `inspect`. */
export function attestExpect(result: Checkable): ExpectChain {
  return new ExpectChain(result);
}

function traceOf(result: Checkable): Trace {
  if (typeof result === "object" && result !== null) {
    if ("trace_id" in result) return result;
    if ("trace" in result) return result.trace;
  }
  const advice = isThenable(result) ? "await the agent first" : "run an agent, or build() a TraceBuilder";
  throw new TypeError(`attestExpect() takes an AgentResult or a Trace: ${advice}`);
}
