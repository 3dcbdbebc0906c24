/** Checks that run in the test's own process, and hand their verdict to the engine. */
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { AttestClient } from "./engine/client.js";
import { AttestError, messageOf } from "./errors.js";
import { readJsonFile } from "./files.js";
import type { Assertion, JsonObject, Status, Trace } from "./proto.js";
import { within } from "./timeout.js";

export type PluginType = "assertion" | "adapter" | "judge" | "reporter";

export interface PluginResult {
  status: Exclude<Status, "not_evaluated">;
  score: number;
  explanation: string;
  metadata?: JsonObject;
}

export interface AttestPlugin {
  readonly name: string;
  readonly pluginType: PluginType;
  execute(trace: Trace, spec: JsonObject): PluginResult | PromiseLike<PluginResult>;
}

export class PluginRegistry {
  readonly #plugins = new Map<string, AttestPlugin>();

  register(name: string, plugin: AttestPlugin): void {
    if (!isPlugin(plugin)) throw new TypeError(`plugin "${name}" needs a name, a pluginType and an execute function`);
    this.#plugins.set(`${plugin.pluginType}/${name}`, plugin);
  }

  get(pluginType: PluginType, name: string): AttestPlugin | undefined {
    return this.#plugins.get(`${pluginType}/${name}`);
  }

  /** The names of one type's plugins, or "type/name" for all of them. */
  listPlugins(pluginType?: PluginType): string[] {
    const prefix = pluginType ? `${pluginType}/` : "";
    return [...this.#plugins.keys()].filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
  }
}

export function registerPlugin(registry: PluginRegistry, name: string, plugin: AttestPlugin): void {
  registry.register(name, plugin);
}

/** Runs the plugin, and submits its result for the next batch to report. */
export async function executePluginAssertion(
  plugin: AttestPlugin,
  trace: Trace,
  spec: JsonObject,
  client: AttestClient,
  traceId: string,
  assertionId: string,
  { timeout = 30_000 }: { timeout?: number } = {},
): Promise<PluginResult> {
  const result = await within(timeout, plugin.execute(trace, spec), () => {
    throw new AttestError(`plugin "${plugin.name}" timed out after ${timeout} ms`);
  });
  if (!result?.status) throw new TypeError(`plugin "${plugin.name}" must return { status, score, explanation }`);
  const name = typeof spec.plugin_id === "string" ? spec.plugin_id : plugin.name;
  await client.submitPluginResult(traceId, name, assertionId, result.status, result.score, result.explanation);
  return result;
}

/** Runs a batch's plugin assertions. The engine reports an unregistered plugin as missing evidence. */
export async function runPlugins(
  registry: PluginRegistry,
  client: AttestClient,
  trace: Trace,
  assertions: readonly Assertion[],
): Promise<void> {
  for (const { type, spec, assertion_id } of assertions) {
    const plugin = type === "plugin" && registry.get("assertion", String(spec.plugin_id));
    if (plugin) await executePluginAssertion(plugin, trace, spec, client, trace.trace_id, assertion_id);
  }
}

interface Manifest {
  dependencies?: JsonObject;
  devDependencies?: JsonObject;
  attest?: { plugins?: string | string[] };
}

/** Registers the plugins that the project's direct dependencies list under `attest.plugins`. Returns how many. */
export async function loadPackagePlugins(registry: PluginRegistry, root = process.cwd()): Promise<number> {
  const project = resolve(root, "package.json");
  const { dependencies, devDependencies } = readJsonFile<Manifest>(project);
  let count = 0;
  for (const name of Object.keys({ ...dependencies, ...devDependencies })) {
    // Not require.resolve, which a package's `exports` can bar from its package.json.
    const folders = createRequire(project).resolve.paths(`${name}/package.json`) ?? [];
    const manifest = folders.map((folder) => join(folder, name, "package.json")).find(existsSync);
    for (const path of manifest ? [readJsonFile<Manifest>(manifest).attest?.plugins ?? []].flat() : []) {
      try {
        const plugins = await importPlugins(join(dirname(manifest as string), path));
        for (const plugin of plugins) registry.register(plugin.name, plugin);
        count += plugins.length;
      } catch (error) {
        console.warn(`attest: could not load plugin ${path} of ${name}: ${messageOf(error)}`);
      }
    }
  }
  return count;
}

async function importPlugins(path: string): Promise<AttestPlugin[]> {
  const plugins = new Set(
    Object.values<unknown>(await import(pathToFileURL(path).href))
      .flat()
      .filter(isPlugin),
  );
  if (plugins.size === 0) throw new AttestError("it exports no plugin");
  return [...plugins];
}

function isPlugin(value: unknown): value is AttestPlugin {
  const { name, pluginType, execute } = (value ?? {}) as Partial<AttestPlugin>;
  return typeof name === "string" && typeof pluginType === "string" && typeof execute === "function";
}
