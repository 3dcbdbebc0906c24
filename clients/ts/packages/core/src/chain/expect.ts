import { WorldError } from "../errors.js";
import { copyEvidence, isThenable } from "../json.js";
import { known } from "../options.js";
import type { JsonObject, Trace } from "../proto.js";
import { EVIDENCE, fillWhenTaken, snapshotOfWorlds, uncalledIn, type WorldSnapshot } from "../world/running.js";
import type { WorldSession } from "../world/session.js";
import { AgentChecks } from "./agents.js";
import type { List, SoftOptions } from "./base.js";
import { WorldChecks } from "./world.js";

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

  /** Adds any assertion that the engine knows. An `effect` with no `world` gets the running ones. */
  override assertion(type: string, spec: JsonObject): this {
    const taking = type === "effect" && !("world" in spec) && snapshotOfWorlds();
    return taking ? this.#effect(spec, taking) : super.assertion(type, spec);
  }

  /**
   * Starts one check of a snapshot or a world. With no argument it reads all the running worlds, as they are now.
   * Null, for a snapshot that was not taken, is missing evidence.
   */
  world(...given: [snapshot?: WorldSnapshot | WorldSession | null]): WorldChecks<this> {
    const [snapshot] = given;
    const taking = given.length === 0 ? snapshotOfWorlds() : (snapshot as Partial<WorldSession>)?.[EVIDENCE]?.();
    if (given.length === 0 && !taking)
      throw new WorldError("no world is running; start one with useWorld(file), or pass a snapshot to world()");
    this.reopen();
    taking?.catch(() => {}); // the evaluation reports it
    if (taking) return new WorldChecks((spec) => this.#effect(spec, taking));
    const uncalled = snapshot && uncalledIn.get(snapshot);
    const world = copyEvidence(uncalled ? { ...snapshot, uncalled } : (snapshot ?? null), "world");
    const bytes = Buffer.byteLength(JSON.stringify(world));
    return new WorldChecks((spec) => {
      if (this.#snapshotBytes + bytes > MAX_SNAPSHOT_BYTES) {
        throw new Error("this chain's copies of world snapshots exceed 9 MiB; split its checks over several chains");
      }
      this.#snapshotBytes += bytes;
      return this.assertion("effect", { ...spec, world });
    });
  }

  #effect(spec: JsonObject, snapshot: Promise<unknown>): this {
    super.assertion("effect", { ...spec, world: null });
    fillWhenTaken(this.assertions.at(-1)?.spec as object, snapshot);
    return this;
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
