import { expect } from "vitest";

/** Each test of the project ends its name with `=> state: text`. */
export function expectDeclaredOutcomes(project) {
  const { tests, errors } = project.json("outcomes.json");
  expect(errors).toEqual([]);
  for (const test of tests) {
    const [, state, text = ""] = / => (\w+)(?:: (.*))?$/.exec(test.name);
    expect.soft(test).toMatchObject({ name: test.name, state, text: expect.stringContaining(text) });
  }
  return tests;
}
