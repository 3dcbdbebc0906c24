import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const completion = (content) => ({
  id: "chatcmpl-1",
  model: "gpt-4.1",
  choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content } }],
  usage: { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 },
});

/** A model on loopback that speaks OpenAI's chat API, and repeats what it was told. `answer` replaces that. */
export async function startModel(answer) {
  const model = { requests: [] };
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return response.end("plain");
    model.requests.push({ path: request.url, headers: request.headers, body });
    if (answer) return answer(response, body);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(completion(`Re: ${body.messages?.at(-1).content}`)));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  model.url = `http://127.0.0.1:${server.address().port}/v1`;
  model.stop = () => server.close().closeAllConnections();
  return model;
}
