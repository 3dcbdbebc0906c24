import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { join } from "node:path";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { gzipSync } from "node:zlib";
import { attestExpect, installEgressGuard, loadFixture, uninstallEgressGuard, watch } from "@attest-ai/core";
import { afterAll, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { startClient, temporaryFolder } from "../support/engine.js";
import { completion, startModel } from "../support/model.js";
import { ask, askOverHttp, KEY, post } from "../watching/agent.js";

const AGENT = join(import.meta.dirname, "../watching/agent.js");
const run = promisify(execFile);
const keptRequest = http.request;

// In a thread of its own, so that it answers while this one is blocked.
const source = `import(${JSON.stringify(new URL("../support/model.js", import.meta.url))}).then(async ({ startModel }) =>
  require("node:worker_threads").parentPort.on("message", () => {}).postMessage((await startModel()).url))`;
const thread = new Worker(source, { eval: true, execArgv: [] });
const [threadUrl] = await once(thread, "message");
afterAll(() => thread.terminate());

async function serve(answer) {
  const started = await startModel(answer);
  onTestFinished(started.stop);
  return started;
}

let model;
let replay;
beforeEach(async () => {
  model = await serve();
  replay = join(temporaryFolder(), "run.attest.json");
  vi.stubEnv("ATTEST_RECORD", "once");
  vi.stubEnv("OPENAI_BASE_URL", model.url);
});

const gapsOf = ({ trace }) => (trace.metadata?.recording_gaps ?? []).map(({ cause }) => cause).join("; ");
const callsOf = ({ trace }) => trace.metadata.total_tokens / 110;
const event = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ model: "gpt-4.1", choices: [{ index: 0, delta, finish_reason }] })}\n\n`;

const inChild = async (text, url) =>
  (await run(process.execPath, [AGENT, text], { env: { ...process.env, OPENAI_BASE_URL: url } })).stdout.trim();
const WAYS = [
  ["fetch", ask],
  ["node:http", askOverHttp],
  ["a child process", inChild],
];

describe.each(WAYS)("over %s", (_, send) => {
  it("makes a trace, and passes the request on as it was", async () => {
    const watched = await watch(() => send("hello", model.url));
    expect(watched.value).toBe("Re: hello");
    expect(watched.trace).toMatchObject({ output: { message: "Re: hello" }, metadata: { total_tokens: 110 } });
    expect(gapsOf(watched)).toBe("");
    await send("hello", model.url);
    const [seen, plain] = model.requests.map((it) => ({ ...it, headers: { ...it.headers, connection: "" } }));
    expect(seen).toEqual(plain);
  });

  it("records once, with no key in the file, and then replays", async () => {
    await watch(() => send(`say ${KEY}`, model.url), { replay });
    expect(readFileSync(replay, "utf8")).not.toContain(KEY);
    const again = await watch(() => send(`say ${KEY}`, model.url), { replay });
    expect([again.value, callsOf(again), model.requests.length]).toEqual([`Re: say ${KEY}`, 1, 1]);
    const swallowing = () => send("something else", model.url).catch(() => {});
    await expect(watch(swallowing, { replay })).rejects.toThrow(/replay miss[\s\S]*\+.*something else/);
    expect(model.requests).toHaveLength(1);
  });

  it("keeps concurrent watches apart", async () => {
    const runs = await Promise.all(["a", "b", "c"].map((text) => watch(() => send(text, model.url))));
    expect(runs.map((each) => [each.trace.output.message, callsOf(each), gapsOf(each)])).toEqual(
      ["a", "b", "c"].map((text) => [`Re: ${text}`, 1, ""]),
    );
  });

  it("reads a compressed response", async () => {
    const { url } = await serve((response) => {
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(JSON.stringify(completion("packed"))));
    });
    expect((await watch(() => send("hello", url).catch(() => {}))).trace.output.message).toBe("packed");
  });

  it("sends no call that could pass the budget", async () => {
    const watching = watch(() => send("hello", model.url).catch(() => {}), { maxCostUsd: 0.00001 });
    await expect(watching).rejects.toMatchObject({ name: "BudgetExceededError", isRun: false });
    expect(model.requests).toEqual([]);
  });

  it("lets the agent see that the model is down", async () => {
    model.stop();
    await expect(watch(() => send("hello", model.url), { replay })).rejects.toThrow(/fetch failed|ECONNREFUSED/);
    expect(existsSync(replay)).toBe(false);
  });
});

describe.each([
  ["fetch", async (url) => (await fetch(...post(url, "hello", { stream: true }))).body],
  [
    "node:http",
    async (url) => {
      const [address, { body, ...options }] = post(url, "hello", { stream: true });
      return (await once(http.request(address, options).end(body), "response"))[0];
    },
  ],
])("a stream over %s", (_, open) => {
  let response;
  const start = () =>
    serve((given) => {
      response = given.writeHead(200, { "content-type": "text/event-stream" });
      response.write(event({ role: "assistant", content: "one " }));
    });

  it("reaches the agent while the model is still writing", async () => {
    const { url } = await start();
    const watched = await watch(async () => {
      for await (const _ of await open(url))
        if (!response.writableEnded) response.end(`${event({ content: "two" }, "stop")}data: [DONE]\n\n`);
    });
    expect([watched.trace.output.message, gapsOf(watched)]).toEqual(["one two", ""]);
  });

  it("is whole if the agent hangs up after the last event", async () => {
    const { url } = await start();
    const agent = async () => {
      for await (const chunk of await open(url)) {
        if (Buffer.from(chunk).includes("[DONE]")) break;
        response.write(`${event({ content: "two" }, "stop")}data: [DONE]\n\n`);
      }
    };
    expect(gapsOf(await watch(agent, { replay }))).toBe("");
  });

  it("is a gap if it is abandoned, and the model is hung up on", async () => {
    const { url } = await start();
    const agent = async () => {
      for await (const _ of await open(url)) break;
    };
    expect((await watch(agent)).trace.metadata.tool_calls_recorded).toBe(false);
    if (!response.closed) await once(response, "close");
    await expect(watch(agent, { replay })).rejects.toThrow("did not finish");
  });

  it("is a gap if it is still open at the end", async () => {
    const { url } = await start();
    const watched = await watch(async () => (await open(url)).on?.("error", () => {}));
    expect(watched.trace.metadata.tool_calls_recorded).toBe(false);
  });
});

describe("what a watch takes for its own", () => {
  it("gives a call to every watch around it, also in a replay", async () => {
    for (const _ of ["record", "replay"]) {
      const outer = await watch(async () => [await ask("outer"), await watch(() => ask("inner"))], { replay });
      expect([callsOf(outer), callsOf(outer.value[1])]).toEqual([2, 1]);
    }
    expect(model.requests).toHaveLength(2);
  });

  it("leaves other traffic alone, even in a replay", async () => {
    const agent = async () => {
      const survey = await fetch(`${model.url}/responses`, { method: "POST", body: '{"rating": 5}' });
      return [survey.status, await (await fetch(`${model.url}/orders`)).text(), await ask("hello")];
    };
    for (const _ of ["record", "replay"])
      expect((await watch(agent, { replay })).value).toEqual([200, "plain", "Re: hello"]);
    expect(model.requests.map(({ path }) => path)).toEqual(["/v1/responses", "/v1/chat/completions", "/v1/responses"]);
    expect(loadFixture(replay).exchanges).toHaveLength(1);
  });

  it("counts a redirected call once", async () => {
    const { url } = await serve((response) => response.writeHead(307, { location: post(model.url)[0] }).end());
    for (const _ of ["record", "replay"]) expect(callsOf(await watch(() => ask("hello", url), { replay }))).toBe(1);
  });

  it("puts back what it replaced, and sets no variable", async () => {
    const now = () => [fetch, http.request, http2.connect, execFileSync, process.env.OPENAI_BASE_URL];
    const before = now();
    const failure = new Error("the agent's own");
    await expect(watch(() => ask("hello").then(() => Promise.reject(failure)))).rejects.toBe(failure);
    for (const [index, each] of now().entries()) expect(each).toBe(before[index]);
  });

  it("works under fake timers", async () => {
    await watch(() => {});
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    expect(callsOf(await watch(() => ask("hello")))).toBe(1);
  });

  it("sees a child that it was blocked on, but cannot give it a fixture", async () => {
    vi.stubEnv("OPENAI_BASE_URL", threadUrl);
    const agent = () => execFileSync(process.execPath, [AGENT, "hello"], { encoding: "utf8", stdio: "pipe" });
    const watched = await watch(agent);
    expect([watched.value, watched.trace.output.message, gapsOf(watched)]).toEqual(["Re: hello\n", "Re: hello", ""]);
    await expect(watch(agent, { replay })).rejects.toThrow("not with their Sync forms");
    const harmless = async () => [execFileSync(process.execPath, ["-p", "1"]).toString(), await ask("hello")];
    expect((await watch(harmless, { replay })).value).toEqual(["1\n", "Re: hello"]);
  });

  it("serves a child's token to no web page, and nothing without it", async () => {
    await watch(async () => {
      const base = (await run(process.execPath, ["-p", "process.env.OPENAI_BASE_URL"])).stdout.trim();
      const statusOf = async (url, headers) =>
        (await once(http.get(url, { headers }), "response"))[0].resume().statusCode;
      expect(await statusOf(`${base}/orders`)).toBe(200);
      expect(await statusOf(`${base}/orders`, { origin: "http://page.test" })).toBe(403);
      expect(await statusOf(`${base}/orders`, { host: "page.test" })).toBe(403);
      expect(await statusOf(`${new URL(base).origin}/v1/orders`)).toBe(404);
    });
  });
});

describe("what a watch cannot see", () => {
  it("is missing evidence if it is everything", async () => {
    const chain = attestExpect(await watch(() => "nothing")).forbiddenTools(["refund"]);
    const { results } = await (await startClient()).evaluateBatch(chain.trace, chain.take());
    expect(results).toMatchObject([
      { reason: "missing_evidence", explanation: expect.stringContaining("no conversation with a model") },
    ]);
  });

  /** A job that runs in the context in which it was made. */
  function queued() {
    let release;
    const done = new Promise((resolve) => (release = resolve)).then(() => ask("hello"));
    return () => release() ?? done;
  }
  const mocked = () => {
    vi.stubGlobal("fetch", async () => Response.json(completion("mocked")));
    onTestFinished(() => vi.unstubAllGlobals());
    return () => fetch(...post(model.url, "hello"));
  };
  const socket = () =>
    once(http.request(`${model.url}/realtime`, { headers: { Upgrade: "websocket" } }).end(), "response");
  async function overHttp2() {
    const server = http2.createServer((_, response) => response.end());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const session = http2.connect(`http://127.0.0.1:${server.address().port}`);
    onTestFinished(() => session.destroy() ?? void server.close());
    await once(session.request({ ":method": "POST", ":path": "/model/m/converse" }).end(), "response");
  }

  describe.each([
    ["not known to belong", queued],
    ["a stand-in for fetch", mocked],
    ["a copy of http.request", () => () => askOverHttp("hello", model.url, keptRequest)],
    ["a WebSocket", () => socket],
    ["node:http2", () => overHttp2],
  ])("%s", (cause, prepare) => {
    it("is a gap beside the calls that were seen", async () => {
      const unseen = prepare();
      expect(gapsOf(await watch(async () => [await ask("seen"), await unseen()]))).toContain(cause);
    });

    it("fails a replay", async () => {
      await watch(() => ask("seen"), { replay });
      const unseen = prepare();
      const agent = async () => [await ask("seen"), await (async () => unseen())().catch(() => {})];
      await expect(watch(agent, { replay })).rejects.toThrow(cause);
    });
  });

  it("is a gap if the model has not answered at the end", async () => {
    let arrive;
    const arrival = new Promise((resolve) => (arrive = resolve));
    const { url } = await serve(arrive);
    expect(gapsOf(await watch(() => Promise.race([ask("hello", url).catch(() => {}), arrival])))).toContain(
      "had not ended",
    );
  });

  it("does not let a straggler of a replay reach the model", async () => {
    await watch(() => ask("hello"), { replay });
    const { value } = await watch(async () => [await ask("hello"), queued()], { replay });
    await expect(value[1]()).rejects.toThrow("its watch has ended");
    expect(model.requests).toHaveLength(1);
  });
});

describe("a fixture", () => {
  const twice = async () => [await ask("one"), await ask("two")];

  it("stays whole when the agent throws while it is recorded again", async () => {
    await watch(twice, { replay });
    const before = readFileSync(replay, "utf8");
    vi.stubEnv("ATTEST_RECORD", "all");
    await expect(watch(() => ask("three").then(JSON.parse), { replay })).rejects.toThrow(SyntaxError);
    expect(readFileSync(replay, "utf8")).toBe(before);
  });

  it("has to be used up, unless that is allowed", async () => {
    await watch(twice, { replay });
    await expect(watch(() => ask("one"), { replay })).rejects.toThrow("never asked for 1 of the 2");
    expect(callsOf(await watch(() => ask("one"), { replay, allowUnused: true }))).toBe(1);
  });

  it("is not written under CI", async () => {
    vi.stubEnv("ATTEST_RECORD", "");
    vi.stubEnv("CI", "true");
    await expect(watch(twice, { replay })).rejects.toThrow("there is no fixture at");
    expect(model.requests).toEqual([]);
  });

  it.each(["", '{\n"fixture_version": 2,\n?'])("that is damaged is named, and not recorded over", async (text) => {
    writeFileSync(replay, text);
    await expect(watch(twice, { replay })).rejects.toThrow(replay);
    vi.stubEnv("ATTEST_RECORD", "all");
    await watch(twice, { replay });
    expect(loadFixture(replay).exchanges).toHaveLength(2);
  });

  it("holds no secret of the environment", async () => {
    vi.stubEnv("SHOP_PASSWORD", "correct-horse-battery");
    await watch(() => ask("it is correct-horse-battery"), { replay });
    expect(readFileSync(replay, "utf8")).not.toContain("horse");
  });

  it("holds no secret that the agent loads, and replays with another", async () => {
    for (const secret of ["first-crm-secret", "other-crm-secret"]) {
      const { value } = await watch(() => vi.stubEnv("CRM_TOKEN", secret) && ask(secret), { replay });
      expect(value).toContain(secret);
      expect(readFileSync(replay, "utf8")).not.toContain("crm-secret");
    }
  });

  it("may be longer than one request to the engine", async () => {
    const agent = async () =>
      [await ask(`a${"😀".repeat(400_000)}`), await ask("😀".repeat(400_000))].map((it) => it.length);
    for (const _ of ["record", "replay"]) expect((await watch(agent, { replay })).value).toEqual([800_005, 800_004]);
    expect(model.requests).toHaveLength(2);
  });

  it("is shared with Python, both ways", async () => {
    const python = (text) =>
      run("python", [
        "-c",
        `import httpx, json, pathlib, sys, attest
url, sent = json.loads(sys.argv[2])
with attest.watch(replay=pathlib.Path(sys.argv[1])):
    print(httpx.post(url, json=json.loads(sent["body"])).json()["choices"][0]["message"]["content"], end="")`,
        replay,
        JSON.stringify(post(model.url, text)),
      ]);
    await python("grüß dich");
    expect((await watch(() => ask("grüß dich"), { replay })).value).toBe("Re: grüß dich");
    replay = replay.replace("run.", "back.");
    await watch(() => ask("hello"), { replay });
    expect((await python("hello")).stdout).toBe("Re: hello");
    expect(model.requests).toHaveLength(2);
  });
});

describe("a budget", () => {
  // Each call costs $0.00028.
  it("stops a loop before the call that could pass it", async () => {
    const loop = async () => {
      for (;;) await ask("again");
    };
    await expect(watch(loop, { maxCostUsd: 0.002 })).rejects.toThrow("the test's budget");
    expect(model.requests.length).toBeGreaterThan(3);
    expect(model.requests.length * 0.00028).toBeLessThanOrEqual(0.002);
  });

  it("holds for parallel calls, and in a watch inside", async () => {
    const agent = () => Promise.allSettled(Array.from({ length: 30 }, () => watch(() => ask("x".repeat(400)))));
    await expect(watch(agent, { maxCostUsd: 0.002 })).rejects.toThrow("the test's budget");
    expect(model.requests.length * 0.00028).toBeLessThanOrEqual(0.002);
  });

  it("needs a price", async () => {
    const agent = () => fetch(...post(model.url, "hello", { model: "our-own" })).then((reply) => reply.json());
    await expect(watch(agent, { maxCostUsd: 1 })).rejects.toThrow("no known price");
    expect(callsOf(await watch(agent, { maxCostUsd: 1, prices: { input: 1, output: 2 } }))).toBe(1);
  });
});

it("the egress guard stops connections to a provider's name, and no others", async () => {
  vi.stubEnv("ATTEST_EGRESS_HOSTS", "local*");
  const named = model.url.replace("127.0.0.1", "localhost");
  installEgressGuard();
  onTestFinished(uninstallEgressGuard);
  await expect(ask("hello", named)).rejects.toMatchObject({ cause: { name: "EgressBlockedError" } });
  await expect(askOverHttp("hello", named)).rejects.toMatchObject({ name: "EgressBlockedError" });
  await expect(ask("hello", named.replace("http", "https"))).rejects.toMatchObject({
    cause: { name: "EgressBlockedError" },
  });
  expect(await ask("hello")).toBe("Re: hello");
  uninstallEgressGuard();
  expect(await ask("hello", named)).toBe("Re: hello");
});
