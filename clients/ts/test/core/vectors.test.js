import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as attest from "@attest-ai/core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { isModelCall } from "../../packages/core/src/watch/requests.ts";
import { generate, TARGETS } from "../../scripts/generate-types.js";
import { WORKSPACE } from "../support/project.js";

const read = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const CALLS = read(WORKSPACE, "../../protocol/vectors/calls.json");
const CHECKS = read(WORKSPACE, "../../protocol/vectors/checks.json");
const UPSTREAM = join(WORKSPACE, "../../../shared/contract/vectors");

const client = new attest.AttestClient(new attest.EngineManager());
beforeAll(() => client.engine.start());
afterAll(() => client.engine.stop());

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const outcomeOf = (row) => (row.failure_class === "spec_error" ? "spec_error" : (row.reason ?? row.status));
const members = (object, rename = String) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [rename(name), argument(value)]));

function argument(value) {
  if (value?.$world) return CALLS.worlds[value.$world];
  return value?.$related ? attest.related(value.$related[0], value.$related[1], { on: value.$related[2] }) : value;
}

function apply(start, calls) {
  return calls.reduce(
    (receiver, { method, args = [], options }) =>
      receiver[camel(method)](...args.map(argument), ...(options ? [members(options, camel)] : [])),
    start,
  );
}

it("has wire types that match the protocol's schemas; `npm run generate` updates them", async () => {
  for (const [name, target] of Object.entries(TARGETS)) expect(readFileSync(target, "utf8")).toBe(await generate(name));
});

it.each(CALLS.chains)("the chain $name gives its specs, ids and outcomes", async (vector) => {
  const chain = apply(attest.attestExpect(CHECKS.traces[vector.trace]), vector.calls);
  const sent = chain.take(new attest.IdScope(vector.name));
  const { results } = await client.evaluateBatch(chain.trace, sent);
  const found = sent.map(({ assertion_id: id, type, spec }) => {
    return { id, type, spec, outcome: outcomeOf(results.find((row) => row.assertion_id === id)) };
  });
  expect(found).toStrictEqual(
    vector.assertions.map(({ python_id: _, ...each }) => ({ ...each, spec: members(each.spec) })),
  );
  expect(new attest.AgentResult(chain.trace, results).outcome()).toBe(vector.outcome);
});

it.each(CALLS.builders)("the builder calls $name give their trace", ({ calls, trace }) => {
  const builder = new attest.TraceBuilder("clerk").setTraceId("run-1").setOutput({ message: "done" });
  expect(apply(builder, calls).build()).toStrictEqual(trace);
});

it.each(CHECKS.cases)("the check $name", async ({ trace, type, spec, outcome }) => {
  const chain = attest.attestExpect(CHECKS.traces[trace]).assertion(type, spec);
  const { results } = await client.evaluateBatch(chain.trace, chain.assertions);
  expect(outcomeOf(results[0])).toBe(outcome);
});

describe.runIf(existsSync(UPSTREAM))("upstream's vectors", () => {
  it("of ids", () => {
    const { vectors, invalid } = read(UPSTREAM, "ids/assertion-ids.json");
    const idOf = (v) => attest.assertionIdOf(v.scope_id, v.assertion_type, JSON.parse(v.spec_json), v.occurrence_index);
    expect(vectors.map(idOf)).toEqual(vectors.map((vector) => vector.id));
    // JavaScript strings cannot hold the invalid UTF-8 of the others.
    for (const vector of invalid.filter((each) => each.scope_id && each.spec_json)) {
      expect(() => idOf(vector)).toThrow("lone surrogate");
    }
  });

  it("of chain calls", () => {
    const { cases: effects, worlds } = read(UPSTREAM, "dsl/effect-dsl.json");
    for (const { typescript, spec, world } of [...read(UPSTREAM, "dsl/dsl.json").cases, ...effects]) {
      const chain = attest.attestExpect(CHECKS.traces.parcel);
      const receiver = typescript.method in chain ? chain : chain.world(worlds[world]);
      const { world: _, ...emitted } = receiver[typescript.method](...typescript.args).assertions[0].spec;
      expect(emitted).toEqual(spec);
    }
  });

  it("of verdicts", () => {
    for (const name of readdirSync(join(UPSTREAM, "verdicts")).filter((each) => each.endsWith(".json"))) {
      const { results, expected } = read(UPSTREAM, "verdicts", name);
      const result = new attest.AgentResult(CHECKS.traces.parcel, results);
      expect(expected).toMatchObject({
        outcome: result.outcome(),
        strictOutcome: result.outcome({ strict: true }),
        failedAssertionIds: result.failedAssertions.map((row) => row.assertion_id),
        notEvaluated: result.notEvaluatedReasons,
        passRate: result.passRate,
      });
    }
  });
});

it.each(CALLS.requests)("knows whether $method $url is a model call", ({ method, url, body, is_model_call }) => {
  expect(isModelCall({ method, url, headers: {}, body: Buffer.from(JSON.stringify(body)) })).toBe(is_model_call);
});
