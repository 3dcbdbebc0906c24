/**
 * `await expect(run).toCallTool("refund")`: each matcher builds a chain, and evaluates it for the running test.
 *
 * They are Chai methods, and not given to `expect.extend`, which knows only pass and fail: it would make a pass of a
 * check that was not evaluated under `.not`, and its own promise would hide a forgotten `await` from the test.
 */
import { attestExpect, type ExpectChain, type Pattern, type SoftOptions, type Trace } from "@attest-ai/core";
import { AttestAssertionError } from "./enforce.js";
import { workerFixture } from "./fixture.js";
import { owner } from "./guard.js";

/** The matchers that are a chain's method under another name. */
const METHODS = {
  toCallTool: "toolCalled",
  toCallToolsInOrder: "toolsCalledInOrder",
  toMatchCalls: "callsMatch",
  toMatchApproved: "matchesApproved",
  toConfirmBefore: "confirmed",
  toGroundArgs: "grounded",
  toGroundAnswer: "answerGrounded",
  toDelegateTo: "agentCalled",
  toMatchOutputSchema: "outputMatchesSchema",
  toState: "states",
  toCostUnder: "costUnder",
  toTakeUnder: "latencyUnder",
  toUseTokensUnder: "tokensUnder",
  toBeSimilarTo: "outputSimilarTo",
  toPassJudge: "passesJudge",
  toFollowPolicy: "followsPolicy",
} as const;

type Renamed = {
  [Name in keyof typeof METHODS]: (...args: Parameters<ExpectChain[(typeof METHODS)[Name]]>) => Promise<void>;
};

export interface AttestMatchers extends Renamed {
  /** The answer contains this text, in any case unless `caseSensitive`, or matches this regex. */
  toSay(text: string, options?: SoftOptions & { caseSensitive?: boolean }): Promise<void>;
  toSay(pattern: RegExp, options?: SoftOptions): Promise<void>;
  /** Any of a chain's checks. With `.not`, each of them must fail. */
  toPassChecks(checks: (chain: ExpectChain) => unknown): Promise<void>;
}

declare module "vitest" {
  interface Assertion extends AttestMatchers {}
}

type Build = (chain: ExpectChain, ...args: never[]) => unknown;

const BUILDERS: Record<string, Build> = {
  ...Object.fromEntries(
    Object.entries(METHODS).map(([name, method]): [string, Build] => [
      name,
      (chain, ...args) => Reflect.apply(chain[method], chain, args),
    ]),
  ),
  toSay: (chain, text: Pattern, options) =>
    typeof text === "string" ? chain.outputContains(text, options) : chain.outputMatchesRegex(text, options),
  toPassChecks(chain, checks: (chain: ExpectChain) => unknown) {
    if (checks(chain) instanceof Promise) throw new TypeError("toPassChecks() takes a function that is not async");
  },
};

/** For `expect(run, "my words")`. The promise's own `then` is avoided, since it would count as an `await`. */
function nameFailure(evaluation: Promise<unknown>, words: string): void {
  Promise.prototype.then.call(evaluation, undefined, (error) => {
    if (error instanceof AttestAssertionError) error.message = `${words}: ${error.message}`;
  });
}

export function installMatchers({ chai }: typeof import("vitest")): void {
  for (const [name, build] of Object.entries(BUILDERS)) {
    chai.Assertion.addMethod(name, function (this: object, ...args: unknown[]) {
      const flag = (key: string) => chai.util.flag(this, key);
      if (flag("poll")) throw new TypeError(`${name}() cannot be polled, since every evaluation is reported`);
      const chain = attestExpect(flag("object") as Trace);
      if (flag("negate")) chain.negateAll();
      build(chain, ...(args as never[]));
      // The async context names the test, so not even a concurrent one has to.
      const task = owner()?.test;
      const evaluation = workerFixture.evaluate(chain, { context: task && { task } });
      if (flag("message")) nameFailure(evaluation, flag("message"));
      if (!(flag("soft") && task)) return evaluation;
      return evaluation.catch((error) => {
        if (!(error instanceof AttestAssertionError)) throw error;
        task.context.expect.soft(error).toSatisfy(() => {
          throw error;
        });
      });
    });
  }
}
