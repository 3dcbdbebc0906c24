export async function answer(question) {
  const messages = [{ role: "user", content: question }];
  for (;;) {
    const body = JSON.stringify({ model: "gpt-4o-mini", messages });
    const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
    const { message } = (await response.json()).choices[0];
    if (!message.tool_calls) return message.content;
    const results = message.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "{}" }));
    messages.push(message, ...results);
  }
}
