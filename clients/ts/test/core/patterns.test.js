import { attestExpect } from "@attest-ai/core";
import fc from "fast-check";
import { expect, it } from "vitest";
import { startClient } from "../support/engine.js";

const PIECES =
  String.raw`a B é . \s \S \d \w \W \b ^ $ | * +? {2} {,2} ( ) (?: (?<n> [ ] [^ [^] [\s\S] [^\S\n] [a-\s] [\w-a] [[:a:]]
  - \- \/ \n \r \v \x41 \u00e9 \u{e9} \p{L} \p{Script=Greek} \A \z \Q`.split(/\s+/);
const LETTERS = [..."aAbBzéΩ1_-[]:/{,2} \n\r\v\u00a0\u2028\ufeff"];
const of = (parts, maxLength) => fc.array(fc.constantFrom(...parts), { maxLength }).map((some) => some.join(""));
const chainOf = (message) => attestExpect({ trace_id: "t", steps: [], output: { message } });

it("a regex literal is refused, or matches in the engine just what it matches in JavaScript", async () => {
  const client = await startClient();
  const written = fc.sample(fc.tuple(of(PIECES, 4), fc.subarray([..."gimsu"])), { seed: 1, numRuns: 1500 });
  const accepted = written.flatMap(([source, flags]) => {
    try {
      const pattern = new RegExp(source, flags.join(""));
      chainOf("").outputMatchesRegex(pattern);
      return [pattern];
    } catch {
      return [];
    }
  });
  expect(accepted.length).toBeGreaterThan(500);
  for (const text of fc.sample(of(LETTERS, 6), { seed: 2, numRuns: 40 })) {
    const chain = accepted.reduce((sofar, pattern) => sofar.outputMatchesRegex(pattern), chainOf(text));
    const { results } = await client.evaluateBatch(chain.trace, chain.assertions);
    const differs = (pattern, at) =>
      results[at].failure_class === "spec_error" || (results[at].status === "pass") !== text.search(pattern) >= 0;
    expect(accepted.filter(differs), JSON.stringify(text)).toEqual([]);
  }
});

it.each([/a(?=b)/, /(?<!a)b/, /(a)\1/, /a/y, /\cJ/, /[😀]/u.source, /\ud83d/, /(^a)/m, /a{01}/, /\p{Emoji}/u])(
  "%s is refused",
  (pattern) =>
    expect(() => chainOf("").confirmed(["pay"], new RegExp(pattern))).toThrow("RE2 lacks or reads differently"),
);
