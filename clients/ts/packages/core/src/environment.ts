/** Variables that Attest sets in this process for a while. They are for the agent, and never reach an engine. */
import type { Environment } from "./config.js";
import type { Undo } from "./patching.js";
import { shared } from "./shared.js";

// For each variable: the value that it had, and the loans that are not over, of which the last holds.
const loans = shared("lentVariables", () => new Map<string, { own: string | undefined; values: string[] }>());

/** Loans may overlap, and end in any order. A value that the user has set meanwhile stays. */
export function lend(variables: Record<string, string>): Undo {
  const lent = Object.entries(variables);
  for (const [name, value] of lent) {
    const loan = loans.get(name) ?? { own: undefined, values: [] };
    if (process.env[name] !== loan.values.at(-1)) loan.own = process.env[name];
    loans.set(name, loan);
    loan.values.push(value);
    process.env[name] = value;
  }
  return () => {
    for (const [name, value] of lent.splice(0)) {
      const { own, values = [] } = loans.get(name) ?? {};
      const isUntouched = process.env[name] === values.at(-1);
      values.splice(values.lastIndexOf(value), 1);
      if (values.length === 0) loans.delete(name);
      const next = values.at(-1) ?? own;
      if (isUntouched && next === undefined) delete process.env[name];
      else if (isUntouched) process.env[name] = next;
    }
  };
}

/** `process.env` without the loans. */
export function ownEnvironment(): Environment {
  const environment = { ...process.env };
  for (const [name, { own, values }] of loans) {
    if (environment[name] !== values.at(-1)) continue;
    if (own === undefined) delete environment[name];
    else environment[name] = own;
  }
  return environment;
}
