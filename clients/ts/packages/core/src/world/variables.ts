/**
 * The variable of a world that a concurrent test has started. One value cannot serve two tests, so while there is such
 * a world, `process.env` is a proxy that answers with the URL of the test that asks. Child processes inherit through it.
 * The real variable holds an address that finds nothing, so that code which belongs to no test, or which kept the old
 * `process.env`, reaches neither another test's world nor the real service.
 */
import { lend } from "../environment.js";
import { type Undo, undoAll } from "../patching.js";
import { shared } from "../shared.js";

interface Routing {
  find?: () => object | undefined;
  variables: Map<string, { urls: Map<object | undefined, string>; restore: Undo }>;
  uninstall?: Undo;
}

const routing = shared<Routing>("worldVariables", () => ({ variables: new Map() }));

/** For a test runner's integration. `find` returns the running code's test or trial, if that runs beside others. */
export function separateWorlds(find: () => object | undefined): void {
  routing.find = find;
}

export const concurrentTest = () => routing.find?.();

export function lendToTest(test: object, name: string, url: string): Undo {
  const { variables } = routing;
  const nowhere = new URL("/no-world-outside-its-test", url).href;
  const variable = variables.get(name) ?? { urls: new Map(), restore: lend({ [name]: nowhere }) };
  variables.set(name, variable);
  variable.urls.set(test, url);
  routing.uninstall ??= install();
  return () => {
    variable.urls.delete(test);
    if (variable.urls.size > 0) return;
    variables.delete(name);
    variable.restore();
    if (variables.size > 0) return;
    routing.uninstall?.();
    routing.uninstall = undefined;
  };
}

function install(): Undo {
  const real = process.env;
  const proxy = new Proxy(real, {
    get: (_, name: string) => routing.variables.get(name)?.urls.get(concurrentTest()) ?? real[name],
    set: (_, name, value) => Reflect.set(real, name, value),
  });
  process.env = proxy;
  return undoAll([
    () => {
      if (process.env === proxy) process.env = real;
    },
  ]);
}
