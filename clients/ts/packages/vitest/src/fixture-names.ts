/** Where `replay: true` keeps its fixtures: `attest_fixtures/<test file>/<test>.attest.json`, beside the test. */
import { createHash } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, parse } from "node:path";
import { FIXTURE_SUFFIX } from "@attest-ai/core";
import type { RunnerTask } from "vitest";
import { type Test, testIdOf } from "./worker.js";

export const FOLDER = "attest_fixtures";
/** Stands for the test's name where a hook such as `beforeAll` watches. No test's stem can be this. */
export const SHARED_STEM = "Shared";
const [LONGEST_STEM, LONGEST_LABEL, LONGEST_FAULT] = [80, 24, 40];

export function folderOf(testFile: string): string {
  return join(dirname(testFile), FOLDER, parse(testFile).name);
}

export function fixturesIn(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.endsWith(FIXTURE_SUFFIX)).map((name) => join(folder, name));
}

/** From the full names of a file's tests, in their order, which tells namesakes apart. */
export function stemsOf(names: string[]): string[] {
  const counts = new Map<string, number>();
  return names.map((name) => {
    const earlier = counts.get(name) ?? 0;
    counts.set(name, earlier + 1);
    return slug(earlier ? `${name}\n${earlier + 1}` : name, LONGEST_STEM);
  });
}

const stems = new WeakMap<RunnerTask, string>();

export function stemOf(test: Test): string {
  if (!stems.has(test)) {
    const testsIn = (task: RunnerTask): RunnerTask[] => (task.type === "suite" ? task.tasks.flatMap(testsIn) : [task]);
    const tests = testsIn(test.file);
    const named = stemsOf(tests.map((each) => testIdOf(each).slice(`${test.file.name} > `.length)));
    for (const [index, each] of tests.entries()) stems.set(each, named[index] ?? "");
  }
  return stems.get(test) ?? "";
}

/** A run with a fault is named for that, since it says other things to its model than the trial of its number. */
export function fileName(stem: string, label: string | undefined, number: number, trial: number, fault = ""): string {
  const run = fault ? `--fault-${slug(fault, LONGEST_FAULT)}` : trial > 1 ? `--trial${trial}` : "";
  const numbers = (number > 1 ? `--${number}` : "") + run;
  return stem + (label ? `.${slug(label, LONGEST_LABEL)}` : "") + numbers + FIXTURE_SUFFIX;
}

export function partsOf(path: string): { stem: string; isLaterTrial: boolean } {
  const name = basename(path, FIXTURE_SUFFIX);
  return { stem: name.split(/\.|--/)[0] ?? "", isLaterTrial: /--trial\d+$|--fault-/.test(name) };
}

/** A hash keeps texts apart that differ only in what a file's name cannot hold, or in case. */
function slug(text: string, longest: number): string {
  if (text.length <= longest && /^[a-z0-9][a-z0-9_]*$/.test(text)) return text;
  const words = (text.match(/\w+/g) ?? []).join("-").replace(/^[_-]+/, "");
  const hash = createHash("sha256").update(text).digest("hex").slice(0, 6);
  return `${words.slice(0, longest - 7).replace(/-$/, "") || "x"}-${hash}`;
}
