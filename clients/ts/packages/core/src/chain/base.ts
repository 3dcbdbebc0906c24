/** A chain's list of assertions, and its duty to be evaluated. */
import { type IdScope, randomId } from "../ids.js";
import { copySpec } from "../json.js";
import { known } from "../options.js";
import type { Assertion, JsonObject, Trace } from "../proto.js";
import { shared } from "../shared.js";
import { type Validator, validators } from "./validators.js";

export type List<T> = readonly T[];

export interface SoftOptions {
  /** A miss only warns. */
  soft?: boolean;
}

export interface AgentOptions {
  /** Reads only this agent's own steps, and not the whole run. */
  agent?: string;
}
export interface CallOptions extends SoftOptions, AgentOptions {}

const observation = shared<{ observer?: (chain: Chain) => void }>("chainObserver", () => ({}));

/** Tells a test runner's integration about each chain that is started or extended. */
export function observeChains(observer: (chain: Chain) => void): void {
  observation.observer = observer;
}

export class Chain {
  readonly #assertions: Assertion[] = [];
  #evaluated = false;
  #isNegated = false;

  constructor(readonly trace: Trace) {
    this.reopen();
  }

  get assertions(): Assertion[] {
    return [...this.#assertions];
  }

  /** Whether every assertion so far has been handed to `evaluate` or `inspect`. */
  get evaluated(): boolean {
    return this.#evaluated;
  }

  /** Adds any assertion that the engine knows, with its spec exactly as given. */
  assertion(type: string, spec: JsonObject): this {
    if (this.#isNegated && spec.check === "matches_approved") throw new TypeError("an approved run has no .not");
    const copy = copySpec(this.#isNegated ? { ...spec, not: true } : spec);
    this.#assertions.push({ assertion_id: randomId("assert_", 8), type, spec: copy });
    this.reopen();
    return this;
  }

  /** For `.not`: each check that is added from now on must fail. One that was not evaluated still does not pass. */
  negateAll(): this {
    this.#isNegated = true;
    return this;
  }

  /** Marks the chain as evaluated, and returns what an evaluation that starts now covers. */
  take(scope?: IdScope): Assertion[] {
    this.#evaluated = true;
    if (this.#assertions.length === 0) {
      throw new Error("expect() chain has no assertions: add a check before evaluating it");
    }
    return this.#assertions.map((assertion) => {
      scope?.assign(assertion);
      return { ...assertion };
    });
  }

  /** Adds a check whose only option is `soft`. */
  protected add(type: string, spec: JsonObject, options: SoftOptions | undefined): this {
    return this.assertion(type, { ...spec, soft: known(options, "soft").soft ?? false });
  }

  /** Adds a check whose only options are `soft` and `agent`. */
  protected addOnSteps(type: string, spec: JsonObject, options: CallOptions | undefined): this {
    const { soft, agent } = known(options, "soft", "agent");
    return this.add(type, { ...spec, agent }, { soft });
  }

  protected get isNegated(): boolean {
    return this.#isNegated;
  }

  /** Gives the check that was added last its validator. */
  protected validatedBy(validator: Validator | undefined): this {
    if (validator) validators.set(this.#assertions.at(-1)?.spec as object, validator);
    return this;
  }

  protected reopen(): void {
    this.#evaluated = false;
    observation.observer?.(this);
  }
}
