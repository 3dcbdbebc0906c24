import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.providers.local import find_files
from attestd.scoring.similarity import pieces
from tests.models.specs import similar
from tests.support.engine import batch_params, outcome
from tests.support.provider import Fail, Say, Verbatim
from tests.support.traces import run


def vector(*numbers):
    return Verbatim({"data": [{"index": 0, "embedding": numbers}]})


def test_the_score_is_the_cosine_and_each_text_is_paid_for_once(start, provider):
    engine = start()
    checks = similar("your parcel left paris", threshold=0.75), similar("YOUR PARCEL LEFT LYON", threshold=1)
    result = engine.result("evaluate_batch", batch_params(run(), *checks))
    assert [(row["status"], row["score"]) for row in result["results"]] == [("pass", 0.75), ("pass", 1)]
    assert (result["usage"]["model_calls"], result["usage"]["judge_calls"]) == (3, 0)
    assert result["total_cost"] == pytest.approx(result["usage"]["cost_usd"]) == 12 * 0.02e-6
    assert [row["cost"] for row in engine.rows(run(), *checks)] == [0, 0]
    engine.rows(run(), similar("your parcel left paris", model="text-embedding-3-large"))
    models = [request.body["model"] for request in provider.requests]
    assert models == ["text-embedding-3-small"] * 3 + ["text-embedding-3-large"] * 2


def test_every_check_of_a_new_output_enters_history(start):
    engine = start()
    checks = similar("parcel", threshold=0.1), similar("left", threshold=0.1)
    for text in ("parcel left", "parcel left Lyon", "parcel left Metz", "parcel left Metz"):
        engine.rows(run(text), *checks)
    assert [engine.result("query_drift", {"assertion_id": name})["report"]["count"] for name in ("c0", "c1")] == [2, 2]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([Fail(503), Say()], "soft_fail"),
        ([vector(1, 0), vector(-1, 0)], "soft_fail"),
        ([vector(3, 4), vector(30, 40)], "pass"),
        ([vector(0, 0)], "hard_fail"),
        ([vector(1, 0), vector(1, 0, 0)], "hard_fail"),
        ([vector(1, float("nan"))], "provider_unavailable"),
        ([vector()], "provider_unavailable"),
        ([Verbatim({"data": []})], "provider_unavailable"),
        ([Fail(401)], "provider_auth"),
    ],
)
def test_replies(warm, request, script, expected):
    engine, _ = warm(*script)
    check = similar("Nothing alike", soft=True, model=request.node.name)
    assert engine.outcomes(run(), check) == [expected]


def test_nothing_is_sent_over_budget_or_for_a_blank_or_huge_text(warm):
    engine, requests = warm()
    assert engine.outcomes(run("unseen"), similar("unheard"), budget={"max_cost_usd": 1e-7}) == ["budget_exhausted"]
    assert engine.outcomes(run(" "), similar("anything")) == ["hard_fail"]
    [row] = engine.rows(run("a" * 300_000), similar("anything"))
    assert (outcome(row), requests) == ("provider_unavailable", [])
    assert "over the limit of 262,144" in row["explanation"]


def test_a_long_text_is_sent_whole_in_pieces_that_fit(warm):
    engine, requests = warm()
    text = "alpha " * 2000 + "omega " * 2000
    [row] = engine.rows(run(text), similar("omega", model="nomic-embed-text"))
    sent = [piece for request in requests for piece in request.body["input"] if piece != "omega"]
    assert ("".join(sent), max(map(len, sent))) == (text, 504)
    assert row["score"] == pytest.approx(0.707, abs=0.01)


@pytest.mark.parametrize("last", [[0.0, 0.0], [1.0]])
def test_a_piece_without_a_sound_vector_is_not_left_out(warm, last):
    def reply(request):
        vectors = [last if "omega" in text else [1.0, 0.0] for text in request.body["input"]]
        return Verbatim({"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]})

    check = similar("alpha", model=f"pieces-{len(last)}")
    assert warm(reply)[0].outcomes(run("alpha " * 84 * 32 + "omega"), check) == ["hard_fail"]


@given(st.text("ab é😀\n"), st.integers(4, 20))
def test_pieces_lose_only_spacing(text, most):
    found = list(pieces(text, most))
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(piece.strip() and len(piece.encode()) <= most for piece in found)


def test_minilm_ranks_paraphrases_above_unrelated_text(start_engine):
    pairs = [
        ("We sent the money back to your card.", "Your refund has been issued."),
        ("The plane leaves at nine tomorrow.", "Your flight departs in the morning."),
        ("I can't log in to my account.", "My password is not working."),
        ("Simmer the onions until they are soft.", "Cook the vegetables gently."),
    ]
    engine = start_engine(ATTEST_ENGINE_TIMEOUT=280, ATTEST_JUDGE_TIMEOUT_S=250, ATTEST_BUDGET_USD=0)
    for index, (text, _) in enumerate(pairs):
        rows = engine.rows(run(text), *(similar(paraphrase) for _, paraphrase in pairs))
        found = [row["score"] for row in rows]
        assert found.pop(index) > max(found) + 0.1, rows
    assert engine.outcomes(run(), similar("Your parcel left Lyon", threshold=1)) == ["pass"]
    assert engine.outcomes(run("👎"), similar("👍")) == ["missing_evidence"]

    opening = "The quarterly report lists the sales of each region. " * 30
    ending = "Simmer the onions in butter until they are soft. " * 30
    short, long = (engine.rows(run(text), similar(pairs[3][1]))[0]["score"] for text in (opening, opening + ending))
    assert long > short + 0.15
    assert engine.outcomes(run(), similar("x", model="text-embedding-3-small")) == ["provider_not_configured"]


def test_minilm_is_read_from_a_folder(start_engine, tmp_path):
    offline = {"ATTEST_ONNX_MODEL_DIR": tmp_path, "HF_HUB_OFFLINE": 1, "HF_HOME": tmp_path / "hub"}
    engine = start_engine(**offline)
    [row] = engine.rows(run(), similar("The package has departed Lyon", threshold=0.5))
    assert outcome(row) == "provider_not_configured"
    assert "model.onnx and tokenizer.json" in row["explanation"]
    for path in find_files(None, download=True):
        shutil.copy(path, tmp_path)
    assert engine.outcomes(run(), similar("The package has departed Lyon", threshold=0.5)) == ["pass"]


def test_a_model_that_cannot_be_fetched_is_a_row(start_engine, tmp_path):
    [row] = start_engine(HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path).rows(run(), similar("Gone"))
    assert outcome(row) == "provider_unavailable"
    assert "ATTEST_ONNX_MODEL_DIR" in row["explanation"]
