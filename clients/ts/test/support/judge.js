import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A judge on loopback that speaks OpenAI's API. By default it scores 0.9. Each call costs $0.01. */
export async function startJudge(answer = { score: 0.9, explanation: "scripted" }) {
  const judge = { calls: 0 };
  const server = createServer(async (request, response) => {
    const { model } = await json(request);
    judge.calls++;
    const message = { role: "assistant", content: JSON.stringify(answer) };
    const usage = { prompt_tokens: 50, completion_tokens: 100, total_tokens: 150 };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ model, choices: [{ index: 0, finish_reason: "stop", message }], usage }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  judge.env = {
    ATTEST_JUDGE_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`,
    ATTEST_JUDGE_API_KEY: "scripted",
    ATTEST_JUDGE_PRICE_IN: "0",
    ATTEST_JUDGE_PRICE_OUT: "100",
  };
  return judge;
}
