/** Child processes. One that starts inside a watch gets base URLs that lead to the listener; `process.env` stays as it is. */
import type { Loose } from "../adapters/values.js";
import type { Environment } from "../config.js";
import { type Undo, wrap } from "../patching.js";
import { owner } from "./context.js";
import { addRoute, listener } from "./listener.js";
import { PLAIN_REQUEST } from "./over-http.js";
import { listen } from "./unseen.js";

// A variable with no default is redirected only if it is set.
const BASE_URLS: Record<string, string | undefined> = {
  OPENAI_BASE_URL: "https://api.openai.com/v1",
  ANTHROPIC_BASE_URL: "https://api.anthropic.com",
  GOOGLE_GEMINI_BASE_URL: "https://generativelanguage.googleapis.com",
  OPENAI_API_BASE: undefined,
  AZURE_OPENAI_ENDPOINT: undefined,
};

export function watchChildren(): Undo[] {
  // Every way to start one ends in this method, even through a function that was imported or promisified long ago.
  return [listen("child_process", ({ process: child }) => owner() && wrap(child, "spawn", spawn))];
}

function spawn(start: (options: object) => unknown, options: Loose): unknown {
  const given = Object.fromEntries((options.envPairs ?? []).map((pair: string) => pair.split(/=(.*)/s, 2)));
  const environment = redirected(given, listener.port, (base) =>
    addRoute({
      context: owner(),
      urlOf: (path) => joined(base, path),
      send: (url, method, headers) =>
        PLAIN_REQUEST[/^https:/i.test(url) ? "https:" : "http:"](url, { method, headers }),
    }),
  );
  return start({ ...options, envPairs: Object.entries(environment).map((pair) => pair.join("=")) });
}

/** `tokenFor` makes a route to a base URL. */
export function redirected(given: Environment, port: number, tokenFor: (base: string) => string): Environment {
  const environment = { ...given };
  for (const [name, vendor] of Object.entries(BASE_URLS)) {
    const base = given[name] || (name === "OPENAI_BASE_URL" && given.OPENAI_API_BASE) || vendor;
    // Some SDKs add /v1 unless the URL ends with it, so that part stays in sight.
    const [, root, version = ""] = /^(.*?)(\/v1)?\/*$/s.exec(base ?? "") ?? [];
    if (root) environment[name] = `http://127.0.0.1:${port}/${tokenFor(root)}${version}`;
  }
  if (Object.keys(given).some((name) => /^(?:http|all)_proxy$/i.test(name))) {
    const direct = given.no_proxy || given.NO_PROXY;
    environment.no_proxy = environment.NO_PROXY = direct === "*" ? direct : `${direct ? `${direct},` : ""}127.0.0.1`;
  }
  return environment;
}

/** The Vercel AI SDK expects ANTHROPIC_BASE_URL to hold the version, and Anthropic's own SDK does not. */
export function joined(base: string, path: string): string {
  return base === BASE_URLS.ANTHROPIC_BASE_URL && !path.startsWith("/v1/") ? `${base}/v1${path}` : base + path;
}
