// Packs both packages, and installs the tarballs once for every test that runs a project of its own.
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const WORKSPACE = join(import.meta.dirname, "../..");

const changeTimes = (folder) =>
  ["", ...readdirSync(folder, { recursive: true })].map((name) => statSync(join(folder, name)).mtimeMs);

/** Packing builds, which takes seconds, and `make test` has only just done that. */
function isBuilt() {
  const inPackages = (name) => ["core", "vitest"].map((each) => join(WORKSPACE, "packages", each, name));
  if (!inPackages("dist/esm/index.js").every(existsSync)) return false;
  const sources = [...inPackages("src"), join(WORKSPACE, "scripts")].flatMap(changeTimes);
  const settings = [
    ...["package.json", "tsconfig.json"].flatMap(inPackages),
    join(WORKSPACE, "package-lock.json"),
    join(WORKSPACE, "tsconfig.base.json"),
  ];
  const changed = Math.max(...sources, ...settings.map((path) => statSync(path).mtimeMs));
  return changed < Math.min(...inPackages("dist").flatMap(changeTimes));
}

export function installTarballs() {
  const folder = mkdtempSync(join(tmpdir(), "attest-ts-"));
  const npm = (cwd, ...args) => execFileSync("npm", [...args, "--loglevel=error"], { cwd, encoding: "utf8" });
  npm(WORKSPACE, "pack", "--workspaces", `--ignore-scripts=${isBuilt()}`, "--pack-destination", folder);
  const tarballs = readdirSync(folder).map((name) => `./${name}`);
  writeFileSync(join(folder, "package.json"), "{}");
  npm(folder, "install", "--offline", "--legacy-peer-deps", "--no-audit", ...tarballs);
  return folder;
}

export default function setup(project) {
  const folder = installTarballs();
  project.provide("installed", folder);
  return () => rmSync(folder, { recursive: true });
}
