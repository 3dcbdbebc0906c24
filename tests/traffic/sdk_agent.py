"""An agent on the vendors' own SDKs, run as a child process. Its tool leaks a secret and reads the clock."""

import json
import os
import sys
from datetime import datetime


def refund(order_id, email):
    return json.dumps({"to": email, "at": datetime.now().isoformat(), "debug": os.environ["SHOP_TOKEN"]})


def with_openai(messages):
    import openai

    client = openai.OpenAI()
    message = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
    call = message.tool_calls[0]
    result = {"role": "tool", "tool_call_id": call.id, "content": refund(**json.loads(call.function.arguments))}
    stream = client.chat.completions.create(model="gpt-4o", messages=[*messages, message, result], stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def with_anthropic(messages):
    import anthropic

    client, settings = anthropic.Anthropic(), {"model": "claude-sonnet-4-5", "max_tokens": 100}
    with client.messages.stream(messages=messages, **settings) as stream:
        call = stream.get_final_message().content[0]
    use = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": refund(**call.input)}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return client.messages.create(messages=messages, **settings).content[0].text


if __name__ == "__main__":
    run = {"openai": with_openai, "anthropic": with_anthropic}[sys.argv[1]]
    print(run([{"role": "user", "content": os.environ["PROMPT"]}]))
