import { assertionIdOf, attestExpect, copyEvidence, related, TraceBuilder } from "@attest-ai/core";
import fc from "fast-check";
import { describe, expect, it } from "vitest";

const recorded = (value) =>
  new TraceBuilder().addToolCall("t", { args: { value } }).setOutput({}).build().steps[0].args;
const chain = () => attestExpect({ trace_id: "t", output: {}, steps: [] });

class Order {
  id = 7;
}

describe("a value in a trace", () => {
  it.each([
    [12n, 12],
    [new Date(0), "1970-01-01T00:00:00.000Z"],
    [new Map([[1, new Set(["a"])]]), { 1: ["a"] }],
    [{ gone: undefined, call() {}, list: [undefined] }, { list: [null] }],
    [
      [Number.NaN, -1 / 0],
      [{ $nonfinite: "NaN" }, { $nonfinite: "-Infinity" }],
    ],
    [Object.assign(new RangeError("no"), { code: 4 }), { name: "RangeError", message: "no", code: 4 }],
    [Buffer.from("hi"), "aGk="],
    [new Float32Array([0.5]), [0.5]],
    [new URL("https://a.example/"), "https://a.example/"],
    [new Order(), { id: 7 }],
  ])("%o is encoded as %j", (value, encoded) => {
    expect(recorded(value)).toStrictEqual({ value: encoded });
  });

  const cyclic = { list: [{}] };
  cyclic.list[0].up = cyclic;

  it.each([
    [cyclic, ".list[0].up is a cycle: it refers back to trace.steps[0].args.value"],
    [[2n ** 60n], "[0] is a BigInt too large"],
    [new Date("never"), " is an invalid Date"],
    [new Map([[{}, 1]]), " is a Map with a key of type object"],
    [
      new Map([
        [1, 1],
        ["1", 2],
      ]),
      " is a Map with two keys",
    ],
    [Promise.resolve(), " is a Promise"],
    [new WeakMap(), " is a WeakMap"],
  ])("%o is refused with its path", (value, problem) => {
    expect(() => recorded(value)).toThrow(`trace.steps[0].args.value${problem}`);
  });

  it("is refused past the engine's nesting limit", () => {
    expect(() => recorded(JSON.parse("[".repeat(9999) + "]".repeat(9999)))).toThrow("nested more than 250 levels");
  });

  it("may occur twice, and is copied when it is recorded", () => {
    const messages = ["hello"];
    const args = recorded([messages, messages]);
    messages.push("later");
    expect(args.value).toEqual([["hello"], ["hello"]]);
  });

  it("that is JSON already is left as it is, whatever its keys", () => {
    const withProto = fc.json().map((text) => `{"__proto__":${text}}`);
    const unchanged = (text) =>
      JSON.stringify(copyEvidence(JSON.parse(text), "v")) === JSON.stringify(JSON.parse(text));
    fc.assert(fc.property(withProto, unchanged), { seed: 1 });
  });
});

it("an id ignores the order of keys, and nothing else", () => {
  const spec = fc.dictionary(fc.string({ unit: "grapheme" }), fc.jsonValue());
  const property = fc.property(spec, (members) => {
    const id = assertionIdOf("scope", "trace", members, 0);
    expect(assertionIdOf("scope", "trace", Object.fromEntries(Object.entries(members).reverse()), 0)).toBe(id);
    expect(assertionIdOf("scope", "trace", { members }, 0)).not.toBe(id);
  });
  fc.assert(property, { seed: 1 });
});

it.each([
  [() => chain().costUnder(Number.NaN), "spec.value is NaN"],
  [() => chain().outputContains("😀".slice(0, 1)), "spec.value holds a lone surrogate"],
  [() => chain().outputContains(/a/i), "spec.value is a RegExp"],
  [() => chain().outputMatchesSchema(new Order()), "spec.schema is a Order, not plain JSON"],
  [() => chain().callsMatch([{ tool: "pay", args: { to: undefined } }]), "spec.calls[0].args.to is undefined"],
  [
    () =>
      chain()
        .world(null)
        .count("r", { equals: 0, where: { id: undefined } }),
    "spec.where.id is undefined",
  ],
  [() => chain().outputContains("a", { case_sensitive: true }), 'unknown option "case_sensitive"'],
  [() => chain().outputContains("a", true), "options must be an object"],
  [() => chain().toolCardinality("pay", {}), "needs atMost or atLeast"],
  [() => chain().world(null).count("r", {}), "needs equals"],
  [() => chain().world(null).count("r", { equals: 1, atMost: 2 }), "not both"],
  [() => chain().world(null).unique("r", { by: [] }), "at least one field"],
  [() => chain().world(null).sum("r", "f", { atMost: true }), "finite number"],
  [() => chain().world(null).matches("r", "f", "orders"), "needs related"],
  [() => related("orders", "", { on: "id" }), "field must be a non-empty string"],
  [() => attestExpect(Promise.resolve()), "await the agent first"],
])("a mistake in a chain is refused: %s", (build, message) => {
  expect(build).toThrow(message);
});

it("bounds the snapshots in one chain", () => {
  const world = { state: { notes: [{ text: "é".repeat(2.5 * 2 ** 20) }] } };
  const first = chain().world(world).idempotent("notes");
  expect(() => first.world(world).idempotent("notes")).toThrow("9 MiB");
});
