/** Several runs of one agent, judged together. */
import { known, requireCount } from "../options.js";
import type { AssertionResult, Persona } from "../proto.js";
import { type AgentResult, Enforceable } from "../result.js";
import { faults } from "./faults.js";
import { type MockTool, MockToolRegistry } from "./mock-tools.js";

abstract class Rounds<Round extends Enforceable> extends Enforceable {
  protected abstract readonly roundName: string;

  constructor(readonly results: readonly Round[]) {
    super();
  }

  get assertionResults(): AssertionResult[] {
    return this.results.flatMap((round) => round.assertionResults);
  }

  renderDiagnostics(): string {
    const heading = (index: number) => `${this.roundName} ${index + 1} of ${this.results.length}`;
    return this.results
      .flatMap((round, index) => (round.outcome() === "pass" ? [] : `${heading(index)}: ${round.renderDiagnostics()}`))
      .join("\n\n");
  }

  override skipCause(): string {
    return this.results.find((round) => round.notEvaluatedReasons.missing_evidence)?.skipCause() ?? "";
  }

  protected override get complete(): boolean {
    return this.results.length > 0 && this.results.every((round) => round.outcome() !== "skip");
  }
}

export class RepeatResult<Round extends Enforceable = AgentResult> extends Rounds<Round> {
  protected readonly roundName = "Trial";

  get count(): number {
    return this.results.length;
  }

  /** How many rounds have no verdict. */
  get notEvaluated(): number {
    return this.results.filter((round) => round.outcome() === "skip").length;
  }

  /** Over evaluated rounds only; null when there are none. */
  get passRate(): number | null {
    const evaluated = this.count - this.notEvaluated;
    return evaluated ? this.results.filter((round) => round.outcome() === "pass").length / evaluated : null;
  }

  get allPassed(): boolean {
    return this.outcome() === "pass";
  }
}

/** Wraps `fn` so that one call runs it `n` times, one after another. */
export function repeat<Args extends unknown[], Round extends Enforceable>(
  n: number,
  fn: (...args: Args) => Round | PromiseLike<Round>,
): (...args: Args) => Promise<RepeatResult<Round>> {
  requireCount("n", n);
  return async (...args) => {
    const results: Round[] = [];
    while (results.length < n) results.push(requireEnforceable("repeat", await fn(...args)));
    return new RepeatResult(results);
  };
}

export interface ScenarioConfig {
  persona?: Persona;
  mockTools?: Readonly<Record<string, MockTool>>;
  faultErrorRate: number;
  faultLatencyJitterMs: number;
  maxTurns: number;
  seed?: number;
}

export interface ScenarioTurn {
  persona: Persona | undefined;
  /** Counted from 0. */
  turn: number;
}

export class ScenarioResult extends Rounds<AgentResult> {
  protected readonly roundName = "Turn";

  constructor(
    readonly config: ScenarioConfig,
    results: readonly AgentResult[],
  ) {
    super(results);
  }

  get passed(): boolean {
    return this.outcome() === "pass";
  }
}

/** Wraps `fn` so that one call runs it once a turn, with mocked tools and injected faults. */
export function scenario<Args extends unknown[]>(
  options: Partial<ScenarioConfig>,
  fn: (turn: ScenarioTurn, ...args: Args) => AgentResult | PromiseLike<AgentResult>,
): (...args: Args) => Promise<ScenarioResult> {
  const given = known(options, "persona", "mockTools", "faultErrorRate", "faultLatencyJitterMs", "maxTurns", "seed");
  const { persona, mockTools = {}, faultErrorRate = 0, faultLatencyJitterMs = 0, maxTurns = 1, seed } = given;
  requireCount("maxTurns", maxTurns);
  const mocks = new MockToolRegistry();
  for (const [name, mock] of Object.entries(mockTools)) mocks.register(name, mock);
  return (...args) =>
    mocks.run(async () => {
      const disturb = faults({ errorRate: faultErrorRate, latencyJitterMs: faultLatencyJitterMs, seed });
      const results: AgentResult[] = [];
      for (let turn = 0; turn < maxTurns; turn++) {
        await disturb(`Injected fault at turn ${turn}`);
        results.push(requireEnforceable("scenario", await fn({ persona, turn }, ...args)));
      }
      return new ScenarioResult({ ...given, faultErrorRate, faultLatencyJitterMs, maxTurns }, results);
    });
}

function requireEnforceable<T extends Enforceable>(caller: string, returned: T): T {
  if (typeof returned?.outcome === "function") return returned;
  throw new TypeError(`the function given to ${caller}() must return a result, such as that of inspect()`);
}
