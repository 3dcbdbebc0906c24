/**
 * Node's heavier modules, loaded when they are used. Vitest loads this package anew for every test file, and an `import`
 * of `node:http` also loads all of `fetch` on Node 22.
 */
import { createRequire } from "node:module";

interface Builtins {
  http: typeof import("node:http");
  http2: typeof import("node:http2");
  https: typeof import("node:https");
  readline: typeof import("node:readline");
  worker_threads: typeof import("node:worker_threads");
  zlib: typeof import("node:zlib");
}

const load = createRequire(import.meta.url);

export function builtin<Name extends keyof Builtins>(name: Name): Builtins[Name] {
  return load(`node:${name}`);
}
