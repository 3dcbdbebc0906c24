"""The examples of the guides to watching and to adapters, on OpenAI's SDK against a scripted model."""

import re

import pytest

from tests.support.agent_model import AgentModel, Reply
from tests.support.engine import ROOT

AGENT = """
import openai

def my_agent(text):
    client, messages = openai.OpenAI(), [{"role": "user", "content": text}]
    while (reply := client.chat.completions.create(model="gpt-4.1", messages=messages).choices[0].message).tool_calls:
        messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "refunded"}]
"""
REFUND = [Reply(calls=[("refund", {"order_id": "A-17"})]), Reply("Done.")]


@pytest.mark.parametrize(("page", "script"), [("watch.md", REFUND * 2), ("adapters.md", [Reply("In Lyon.")])])
def test_the_examples_pass(run_pytest, tmp_path, page, script):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)
    (tmp_path / "test_page.py").write_text("\n".join([AGENT, *blocks]), encoding="utf-8")
    with AgentModel(*script) as model:
        run = run_pytest(None, "--attest-strict", OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted", CI="")
    assert list(run.outcomes.values()) == ["passed"] * 2, run.output
