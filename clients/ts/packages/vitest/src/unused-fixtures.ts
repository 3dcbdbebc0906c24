/**
 * With ATTEST_UNUSED, lists the fixtures that no test uses. A file is called unused only on proof: its test file is
 * gone, or that file loaded and has no such test, or its test passed without asking for it. So a partial run lists
 * fewer files, and never a wrong one.
 */
import { readdirSync } from "node:fs";
import { basename, dirname, join, parse, relative } from "node:path";
import { printable } from "@attest-ai/core";
import type { TestModule, Vitest } from "vitest/node";
import { FOLDER, fixturesIn, folderOf, partsOf, SHARED_STEM, stemsOf } from "./fixture-names.js";
import type { Meta } from "./record.js";

export function reportUnusedFixtures(modules: readonly TestModule[], { config, logger }: Vitest): void {
  const tests = modules.flatMap((module) => [...module.children.allTests()]);
  const opened = new Set(tests.flatMap((test) => (test.meta() as Meta).attestFixtures ?? []));
  // Several projects may run one file, and several files may share a folder.
  const owners = new Map<string, TestModule[]>();
  for (const module of modules) {
    const folder = folderOf(module.moduleId);
    owners.set(folder, [...(owners.get(folder) ?? []), module]);
  }
  const unused = [...foldersUnder(config.root)].flatMap((folder) => {
    const fixtures = fixturesIn(folder).filter((path) => !opened.has(path));
    if (!readdirSync(dirname(dirname(folder))).some((name) => parse(name).name === basename(folder))) return fixtures;
    return owners.get(folder)?.reduce(unusedBy, fixtures) ?? [];
  });
  const lines = unused.sort().map((path) => printable(relative(config.root, path)));
  logger.log(`${[`Attest fixtures that no test uses: ${lines.length}`, ...lines].join("\n  ")}\n`);
  if (lines.length > 0) process.exitCode = 1;
}

function unusedBy(fixtures: string[], module: TestModule): string[] {
  const tests = [...module.children.allTests()];
  const isWhole = [module, ...module.children.allSuites()].every((suite) => suite.errors().length === 0);
  if (!isWhole || tests.length === 0) return [];
  const stems = stemsOf(tests.map(({ fullName }) => fullName));
  const states = new Map(tests.map((test, index) => [stems[index], test.result().state]));
  return fixtures.filter((path) => {
    const { stem, isLaterTrial } = partsOf(path);
    // A budget may end the trials early, so later ones prove nothing.
    return states.has(stem) ? states.get(stem) === "passed" && !isLaterTrial : stem !== SHARED_STEM;
  });
}

function* foldersUnder(parent: string): Generator<string> {
  for (const entry of readdirSync(parent, { withFileTypes: true })) {
    if (!entry.isDirectory() || /^\.|^node_modules$/.test(entry.name)) continue;
    if (basename(parent) === FOLDER) yield join(parent, entry.name);
    else yield* foldersUnder(join(parent, entry.name));
  }
}
