/**
 * Puts a test's approved specs in place of its `matchesApproved()`, and with `vitest -u` writes their file.
 * The files are `attest_approved/<test file>/<test>.yaml`, beside the test. The engine reads and drafts their text.
 */
import { dirname, join, parse, relative } from "node:path";
import {
  type AgentResult,
  type Assertion,
  type AttestClient,
  AttestError,
  FIXTURE_SUFFIX,
  type JsonObject,
  projectSecrets,
  readFixture,
  snapshotOfWorlds,
  type Trace,
  type Wire,
  writeFixture,
} from "@attest-ai/core";
import type { Attempt, BodyRun } from "./attempt.js";
import { fileName, stemOf } from "./fixture-names.js";
import { worker } from "./worker.js";

interface Run {
  trace: Trace;
  /** The snapshot of the test's worlds. */
  world: unknown;
}

interface ApprovedFile {
  path: string;
  /** As the test found it. */
  text: string | undefined;
  writes: unknown;
  /** The runs that have been approved into it, such as those of earlier trials. */
  good: Run[];
  isWritten?: boolean;
}

export const standsForApproved = ({ spec }: Assertion): boolean => spec?.check === "matches_approved";

export const isApproving = (): boolean => worker()?.config.snapshotOptions.updateSnapshot === "all";

/** Those of one attempt at a test. */
export class Approvals {
  static readonly #ofAttempt = new WeakMap<Attempt, Approvals>();
  readonly #isApproving = isApproving();
  readonly #files = new Map<string, ApprovedFile>();
  /** By its id, so that a chain that is evaluated again keeps its file. */
  readonly #standIns = new Map<BodyRun, Map<string, { file: ApprovedFile; isNamed: boolean }>>();

  private constructor(private readonly attempt: Attempt) {}

  static of(attempt: Attempt | undefined): Approvals {
    if (!attempt) throw new AttestError("matchesApproved() works only inside a running test");
    const approvals = Approvals.#ofAttempt.get(attempt) ?? new Approvals(attempt);
    Approvals.#ofAttempt.set(attempt, approvals);
    return approvals;
  }

  /** Evaluates with the approved specs. Approves the run if it was asked to, and no check has failed. */
  around(
    evaluate: (assertions: Assertion[]) => Promise<AgentResult>,
    client: AttestClient,
    trace: Trace,
    assertions: Assertion[],
    bodyRun = this.attempt.bodyRun,
  ): () => Promise<AgentResult> {
    // Now, so that files are numbered in the order of the test's calls.
    const files = assertions.map((each) => (standsForApproved(each) ? this.#fileOf(each, bodyRun) : undefined));
    const snapshot = snapshotOfWorlds();
    snapshot?.catch(() => {}); // reported below
    return async () => {
      const run = { trace, world: (await snapshot) ?? null };
      const expanded: Assertion[] = [];
      for (const [index, assertion] of assertions.entries()) {
        const file = files[index];
        if (!file) expanded.push(assertion);
        for (const { type, spec } of file ? (await this.#resolve(client, file, [run], run.world)).specs : []) {
          const approved = { assertion_id: "", type, spec: spec as JsonObject };
          bodyRun.ids.assign(approved);
          expanded.push(approved);
        }
      }
      const result = await evaluate(expanded);
      if (this.#isApproving && result.hardFailures.length === 0) {
        for (const file of new Set(files)) if (file) await this.#approve(client, file, run);
      }
      return result;
    };
  }

  /** Each one without a name has a file of its own, which all trials share. */
  #fileOf({ assertion_id, spec }: Assertion, bodyRun: BodyRun): ApprovedFile {
    const standIns = this.#standIns.get(bodyRun) ?? new Map();
    this.#standIns.set(bodyRun, standIns);
    if (!standIns.has(assertion_id)) {
      const name = spec?.name as string | undefined;
      const earlier = [...new Set([this.attempt.body, bodyRun])].flatMap((it) => [...(this.#standIns.get(it) ?? [])]);
      const number = name ? 1 : 1 + earlier.filter(([, { isNamed }]) => !isNamed).length;
      const { test } = this.attempt;
      const folder = join(dirname(test.file.filepath), "attest_approved", parse(test.file.filepath).name);
      const path = join(folder, fileName(stemOf(test), name, number, 1).replace(FIXTURE_SUFFIX, ".yaml"));
      const text = readFixture(path);
      const file = this.#files.get(path) ?? { path, text, writes: spec?.writes, good: [] };
      this.#files.set(path, file);
      standIns.set(assertion_id, { file, isNamed: Boolean(name) });
    }
    return standIns.get(assertion_id).file;
  }

  async #resolve(
    client: AttestClient,
    { path, text, writes }: ApprovedFile,
    runs: Run[],
    world?: unknown,
  ): Promise<Wire.Approved> {
    const params = { file: relative(".", path), command: `vitest run -u ${this.attempt.test.file.name}`, text, writes };
    const approving = this.#isApproving
      ? {
          approve: runs.map((run) => run.trace),
          approve_worlds: runs.map((run) => run.world),
          secrets: projectSecrets(true),
        }
      : {};
    return (await client.sendRequest("resolve_approved", { ...params, world, ...approving })) as Wire.Approved;
  }

  async #approve(client: AttestClient, file: ApprovedFile, run: Run): Promise<void> {
    file.good.push(run);
    const { specs, text } = await this.#resolve(client, file, [...file.good]);
    const problem = (specs[0]?.spec as JsonObject | undefined)?.problem;
    if (problem) throw new AttestError(String(problem));
    if (!text) return;
    writeFixture(file.path, text);
    if (!file.isWritten) console.log(`approved: wrote ${relative(".", file.path)}`);
    file.isWritten = true;
  }
}
