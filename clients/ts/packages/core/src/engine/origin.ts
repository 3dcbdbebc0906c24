/** The project, branch and commit, for a shared daemon, which cannot see this folder. The rules are those of `attestd/wire/origin.py`. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import type { Environment } from "../config.js";
import { CI_BRANCH_VARIABLES, PROJECT_MARKERS, REMOTE_URL, REPOSITORY_IN_URL } from "../rules.generated.js";

export function originVariables(environment: Environment): Environment {
  const [commit, head] = orEmpty(() =>
    execFileSync("git", ["rev-parse", "HEAD", "--abbrev-ref", "HEAD"], { stdio: "pipe", timeout: 5000 }).toString(),
  ).split(/\s+/);
  const branch = head && head !== "HEAD" ? head : CI_BRANCH_VARIABLES.map((name) => environment[name]).find(Boolean);
  const found = { ATTEST_PROJECT: orEmpty(foundProject) || "unknown", ATTEST_BRANCH: branch, ATTEST_COMMIT: commit };
  return Object.fromEntries(Object.entries(found).map(([name, value]) => [name, environment[name]?.trim() || value]));
}

function foundProject(): string {
  const root = nearestWith(PROJECT_MARKERS) ?? process.cwd();
  const checkout = nearestWith([".git"]);
  const repository = checkout && orEmpty(() => repositoryOf(checkout));
  const parts = repository ? [repository, ...relative(checkout, root).split(sep).filter(Boolean)] : root.split(sep);
  return parts.join("/");
}

function nearestWith(names: string[], folder = process.cwd()): string | undefined {
  if (names.some((name) => existsSync(join(folder, name)))) return folder;
  return dirname(folder) === folder ? undefined : nearestWith(names, dirname(folder));
}

function repositoryOf(checkout: string): string {
  const read = (...path: string[]) => readFileSync(join(...path), "utf8").trim();
  let git = join(checkout, ".git");
  if (statSync(git).isFile()) {
    // A worktree or a submodule.
    git = resolve(checkout, read(git).replace(/^gitdir:\s*/, ""));
    if (existsSync(join(git, "commondir"))) git = resolve(git, read(git, "commondir"));
  }
  return REMOTE_URL.exec(read(git, "config"))?.[1]?.replace(REPOSITORY_IN_URL, "$1") ?? "";
}

function orEmpty(find: () => string): string {
  try {
    return find();
  } catch {
    return "";
  }
}
