// The least of an agent. Like an SDK, it keeps the `fetch` that it found when it was loaded.
import http from "node:http";
import { json } from "node:stream/consumers";

const keptFetch = fetch;
export const KEY = "hard-coded-credential";

export function post(url, content, more) {
  const body = JSON.stringify({ model: "gpt-4.1", max_tokens: 10, messages: [{ role: "user", content }], ...more });
  return [`${url}/chat/completions`, { method: "POST", headers: { authorization: `Bearer ${KEY}` }, body }];
}

function textOf(reply) {
  if (reply.error) throw new Error(`the model said: ${reply.error.message}`);
  return reply.choices[0].message.content;
}

export async function ask(content, url = process.env.OPENAI_BASE_URL) {
  return textOf(await (await keptFetch(...post(url, content))).json());
}

export function askOverHttp(content, url, request = http.request) {
  const [address, { body, ...options }] = post(url, content);
  return new Promise((resolve, reject) => request(address, options, resolve).on("error", reject).end(body))
    .then(json)
    .then(textOf);
}

if (process.argv[1] === import.meta.filename) console.log(await ask(process.argv[2]));
