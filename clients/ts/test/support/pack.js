// Builds and packs both packages, and installs the tarballs once for every test that runs a project of its own.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const WORKSPACE = join(import.meta.dirname, "../..");

export function installTarballs() {
  const folder = mkdtempSync(join(tmpdir(), "attest-ts-"));
  const npm = (cwd, ...args) => execFileSync("npm", [...args, "--loglevel=error"], { cwd, encoding: "utf8" });
  npm(WORKSPACE, "pack", "--workspaces", "--pack-destination", folder);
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
