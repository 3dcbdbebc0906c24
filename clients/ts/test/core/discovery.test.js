import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { delimiter, dirname, join } from "node:path";
import { resolveEngine } from "@attest-ai/core";
import { afterAll, beforeAll, describe, expect, inject, it, vi } from "vitest";
import { assetName } from "../../packages/core/src/engine/download.ts";
import { scriptedEngine, temporaryFolder } from "../support/engine.js";
import { Project } from "../support/project.js";

const CACHE = ".attest/bin/1.1.0";

describe("discovery", () => {
  it("tries the explicit path, the variable, PATH and the cache, in that order", async () => {
    const home = temporaryFolder();
    mkdirSync(join(home, CACHE), { recursive: true });
    vi.stubEnv("HOME", home).stubEnv("PATH", "");
    await expect(resolveEngine()).rejects.toThrow("no checksum table");
    expect(scriptedEngine({ folder: join(home, CACHE) })).toBe(await resolveEngine());
    const [onPath, named, explicit] = [scriptedEngine(), scriptedEngine(), scriptedEngine()];
    vi.stubEnv("PATH", ["", temporaryFolder(), dirname(onPath)].join(delimiter));
    expect(await resolveEngine()).toBe(onPath);
    vi.stubEnv("ATTEST_ENGINE_PATH", named);
    expect([await resolveEngine(), await resolveEngine(explicit)]).toEqual([named, explicit]);
  });

  it("does not pass over a wrong or missing engine", async () => {
    vi.stubEnv("ATTEST_ENGINE_PATH", scriptedEngine({ version: "0.9.0" }));
    const mismatch = {
      name: "EngineVersionMismatchError",
      source: "ATTEST_ENGINE_PATH",
      found: "0.9.0",
      required: "1.1.0",
    };
    await expect(resolveEngine()).rejects.toMatchObject(mismatch);
    await expect(resolveEngine("/no/engine")).rejects.toThrow("does not exist");
  });

  it("knows the six release assets", () => {
    const names = ["darwin", "linux", "win32"].flatMap((system) =>
      ["arm64", "x64"].map((arch) => assetName(system, arch)),
    );
    expect(names.join(" ").replaceAll("attest-engine-", "")).toBe(
      "darwin-arm64 darwin-amd64 linux-arm64 linux-amd64 windows-arm64.exe windows-amd64.exe",
    );
    expect(() => assetName("aix", "ppc64")).toThrow("aix-ppc64");
  });
});

describe("the download", () => {
  const ENGINE = "#!/bin/sh\necho attest-engine 1.1.0\n";
  const keys = temporaryFolder();
  let server;

  // /N/asset redirects N times, then serves the engine.
  function serve(request, response) {
    const [, route, asset] = request.url.split("/");
    if (route === "0") response.end(ENGINE);
    else if (route === "tampered") response.end(`${ENGINE}echo more\n`);
    else if (route === "cut") response.writeHead(200, { "content-length": 999 }).write("#", () => response.destroy());
    else if (route === "plain")
      response.writeHead(302, { location: `http://${request.headers.host}/0/${asset}` }).end();
    else if (route > 0) response.writeHead(302, { location: `/${route - 1}/${asset}` }).end();
    else response.writeHead(404).end();
  }

  beforeAll(async () => {
    const request =
      "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", request.split(" "), { cwd: keys, stdio: "ignore" });
    server = createServer({ key: readFileSync(join(keys, "key")), cert: readFileSync(join(keys, "cert")) }, serve);
    await once(server.listen(0, "127.0.0.1"), "listening");
  });
  afterAll(() => void server.close());

  async function download(route, env) {
    const table = {
      engine_version: "1.1.0",
      base_url: `https://127.0.0.1:${server.address().port}/${route}`,
      sha256: { [assetName()]: createHash("sha256").update(ENGINE).digest("hex") },
    };
    const project = new Project(inject("installed"));
    project.write({ "node_modules/@attest-ai/core/engine-checksums.json": JSON.stringify(table) });
    const script = 'require("@attest-ai/core").resolveEngine().catch((error) => error.message).then(console.log)';
    const variables = { PATH: "", HOME: project.root, NODE_EXTRA_CA_CERTS: join(keys, "cert"), ...env };
    const { stdout } = await project.node(["-e", script], variables);
    return { printed: stdout.trim(), cached: existsSync(project.path(CACHE)) ? readdirSync(project.path(CACHE)) : [] };
  }

  it("follows five redirects, and installs into the cache", async () => {
    expect(await download(5)).toEqual({
      printed: expect.stringMatching(/^\/.*1\.1\.0\/attest-engine$/),
      cached: ["attest-engine"],
    });
  });

  it.each([
    [6, {}, "more than 5 redirects"],
    ["tampered", {}, "its SHA-256 is"],
    ["cut", {}, "aborted"],
    ["plain", {}, "is not HTTPS"],
    ["gone", {}, "HTTP status 404"],
    [0, { NODE_EXTRA_CA_CERTS: undefined }, "self-signed certificate"],
    [0, { ATTEST_ENGINE_NO_DOWNLOAD: "yes" }, "downloading is turned off"],
  ])("from /%s with %j leaves nothing behind: %s", async (route, env, message) => {
    expect(await download(route, env)).toEqual({ printed: expect.stringContaining(message), cached: [] });
  });
});
