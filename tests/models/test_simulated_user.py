import pytest

from tests.support.provider import MODELS, Fail, Say

METHOD = "generate_user_message"
PERSONA = {"name": "Rushed", "system_prompt": "You are in a hurry.", "style": "curt", "temperature": 0.7}
ASK = {"persona": PERSONA, "conversation_history": []}


def test_the_model_sees_the_conversation_from_the_user_s_side(warm):
    engine, requests = warm(Say("<think>hm</think> Order 88. "))
    history = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Which order?"}]
    params = {"persona": {**PERSONA, "max_tokens": 64}, "conversation_history": history}
    assert [engine.result(METHOD, params) for _ in range(2)] == [{"message": "Order 88."}] * 2
    assert len(requests) == 2
    body = requests[0].body
    assert requests[0].system.startswith("You are in a hurry.")
    assert body["messages"][2:] == [
        {"role": "assistant", "content": "Where is it?"},
        {"role": "user", "content": "Which order?"},
    ]
    assert (body["max_tokens"], body["temperature"]) == (64, 0.7)


@pytest.mark.parametrize("api", MODELS)
def test_it_can_open_a_conversation(warm, api):
    engine, requests = warm(Say("Hi"), api=api)
    assert engine.result(METHOD, ASK) == {"message": "Hi"}
    assert "begin" in requests[0].prompt


def refusal(engine, params=ASK):
    error = engine.error(METHOD, params)
    return error["code"], error["data"]["retryable"]


def test_refusals(start, start_engine, provider):
    assert refusal(start_engine()) == (-32601, False)
    assert refusal(start(ATTEST_SIMULATION=1)) == (3001, False)
    engine = start(ATTEST_MAX_JUDGE_CALLS=2)
    assert refusal(engine, {"persona": "rushed"}) == (1002, False)
    assert provider.requests == []
    provider.play(Fail(400), Say("", ending="truncated"))
    assert [refusal(engine) for _ in range(3)] == [(3001, True), (3001, True), (3001, False)]


def test_injected_faults(warm):
    text = "abcdefghijklmnopqrstuvwxyz" * 4
    engine, requests = warm(Say(text))
    for faults in ({"error_rate": 1}, {"timeout_after_ms": 1}):
        assert refusal(engine, {**ASK, "fault_config": faults}) == (3001, True)
    assert requests == []
    faults = {"content_corruption": True, "latency_jitter_ms": 2}
    message = engine.result(METHOD, {**ASK, "fault_config": faults})["message"]
    assert message != text
    assert sorted(message) == sorted(text)
