"""What judges and embeddings have in common: why a row has no verdict, and what is never sent or logged."""

import json

import pytest

from tests.models.specs import judge, similar
from tests.support.engine import EngineProcess, batch_params, isolated_environment, request_line
from tests.support.provider import KEY, Fail, Verbatim, scores
from tests.support.traces import call, run, says


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (Fail(401), "provider_auth"),
        (Fail(403), "provider_auth"),
        (Fail(429, {"type": "insufficient_quota"}), "provider_unavailable"),
    ],
)
def test_a_hopeless_call_is_made_once_and_blames_no_code(warm, failure, reason):
    engine, requests = warm(failure)
    for check in (judge(), similar("Said twice")):
        [row] = engine.rows(run("Said twice"), check)
        assert (row["reason"], "failure_class" in row) == (reason, False)
    assert [request.api for request in requests] == ["openai", "embeddings"]


def test_a_rate_limit_that_outlasts_the_retries(start, provider):
    provider.play(Fail(429))
    assert (start().outcomes(run(), judge()), len(provider.requests)) == (["provider_unavailable"], 4)


def test_an_abstention_gives_its_reason_and_only_a_score_enters_history(warm):
    def reply(content):
        return Verbatim({"choices": [{"finish_reason": "stop", "message": {"content": content}}]})

    engine, _ = warm(reply('{"abstain": true, "reason": "no order is shown \ud83d"}'), reply('{"score": 7}'), scores(1))
    rows = []
    for _ in range(3):
        kind, spec = judge()
        params = {"trace": run(), "assertions": [{"assertion_id": "unmeasured", "type": kind, "spec": spec}]}
        rows += engine.result("evaluate_batch", params)["results"]
        drift = engine.result("query_drift", {"assertion_id": "unmeasured"})["report"]
        assert (drift["count"], drift["latest_score"]) == (0, rows[-1]["status"] == "pass")
    assert [row.get("reason") for row in rows] == ["judge_abstained", "judge_malformed", None]
    assert "no order is shown \ufffd" in rows[0]["explanation"]


def test_nothing_is_sent_after_a_hard_failure_or_without_a_text(warm):
    engine, requests = warm()
    assert engine.outcomes(run(), judge(), similar("Unsent"), says("paris"))[:2] == ["short_circuited"] * 2
    targets = ["output.message", "steps[?name=='track'].result", "steps[?name=='refund'].args"]
    found = engine.outcomes(run(None, call("track")), *(similar("Unsent", target=target) for target in targets))
    assert (found, requests) == (["missing_evidence", "missing_evidence", "hard_fail"], [])


def test_a_repeated_request_id_calls_no_model(warm):
    # One run of the three fails, so the cache keeps nothing and cannot be what answers.
    engine, requests = warm(Fail(400), scores(1))
    params = batch_params(run(), judge(repeat=3))
    params["assertions"][0]["request_id"] = "asked twice"
    first, again = (engine.result("evaluate_batch", params)["results"] for _ in range(2))
    assert (first[0]["status"], again, len(requests)) == ("pass", first, 3)


def test_no_retry_is_planned_for_the_last_tenth_of_the_clients_timeout(start, provider):
    provider.play(Fail(503, headers={"Retry-After": "27"}), scores(1))
    assert start(ATTEST_JUDGE_TIMEOUT_S=99).outcomes(run(), judge()) == ["provider_unavailable"]


def test_embeddings_have_an_address_a_key_and_a_model_of_their_own(start, provider):
    own = {"BASE_URL": f"{provider.url}/own", "API_KEY": "sk-own", "MODEL": "tiny"}
    start(**{f"ATTEST_EMBEDDING_{name}": value for name, value in own.items()}).rows(run("Lyon"), similar("Lyon"))
    [sent] = provider.requests
    assert (sent.path, sent.headers["authorization"], sent.body["model"]) == (
        "/own/embeddings",
        "Bearer sk-own",
        "tiny",
    )


def test_the_fullest_log_holds_no_key_and_nothing_of_a_trace(provider, cache_dir):
    private = "card-4111"
    provider.play(Fail(500, {"message": f"{KEY} {private}"}), Fail(400, {"message": private}), scores(0.1, private))
    engine = EngineProcess(isolated_environment(cache_dir, **provider.environment()), ["--log-level=debug"])
    try:
        engine.initialize()
        trace = run(private, call("pay", {"card": private}), input=private)
        for check in (judge(), judge(), similar("Lyon"), says("paris")):
            engine.rows(trace, check)
        for refused in (run("ok", call(private, type=private)), run(schema_version=private), run(output=private)):
            engine.error("evaluate_batch", batch_params(refused))
        engine.exchange(request_line("evaluate_batch", batch_params(trace))[:-9] + b"\n")
        log = engine.finish()
    finally:
        engine.kill()
    assert "refused" in {json.loads(line)["event"] for line in log.splitlines()}
    assert (KEY in log, private in log) == (False, False), log
