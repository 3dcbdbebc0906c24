"""The command, and what its labels do to rows and to the gate."""

import json
import re
import shlex

import msgspec
import pytest

from attestd.cli import calibrate
from attestd.cli.command import run_command
from attestd.gate.policy import Policy
from attestd.gate.report import read_reports
from attestd.gate.rules import decide
from attestd.results.access import Results
from attestd.results.archive import Filters
from attestd.results.reviews import WHOLE_RESULT, Target
from attestd.results.submissions import NewReview
from attestd.store.calibrations import Judge
from attestd.store.sqlite import SqliteDatabase
from tests.daemon.conftest import socket_path, start_daemon  # noqa: F401
from tests.gate import reports
from tests.models.specs import judge
from tests.support.engine import batch_params
from tests.support.provider import ScriptedProvider, scores
from tests.support.traces import run

WHOSE = ("--judge-provider", "openai", "--judge-model", "gpt-4.1")


@pytest.fixture
def provider():
    """Gives each answer the score that it asks for."""
    with ScriptedProvider(lambda request: scores(float(re.search(r"worth (\d\.\d)", request.prompt)[1]))) as scripted:
        yield scripted


@pytest.fixture
def command(tmp_path, cache_dir, monkeypatch, capsys):
    """Runs `calibrate` in this process. Gives its output, or else its exit code and message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATTEST_PROJECT", "shop")
    monkeypatch.setenv("ATTEST_CACHE_DIR", str(cache_dir))
    for name in ("ATTEST_SOCKET", "ATTEST_STORE_URL"):
        monkeypatch.delenv(name, raising=False)

    def call(*arguments):
        try:
            code = run_command("calibrate", calibrate.main, [*map(str, arguments)])
        except SystemExit as ending:
            code = ending.code
        out, err = capsys.readouterr()
        return (code, err) if code else json.loads(out)

    return call


def label_file(folder, good, bad, name="labels.csv"):
    pairs = [(1, score) for score in good] + [(0, score) for score in bad]
    (folder / name).write_text("".join(f"{name} {n},{label},{score}\n" for n, (label, score) in enumerate(pairs)))
    return name


def runs_file(folder, *labelled):
    records = [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}], "label": label}
        for text, label in labelled
    ]
    (folder / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    return "runs.jsonl"


def printed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("", 2, "one of the arguments"),
        ("--labels l.csv --persist --judge-model m", 2, "needs --judge-provider"),
        ("--labels l.csv --judge-provider OpenAI", 2, "use one of"),
        ("--labels l.csv --rubric ton", 2, "did you mean 'tone'"),
        ("--labels l.csv --threshold 1", 2, "below 1"),
        ("--labels l.csv --threshold nan", 2, "below 1"),
        ("--labels l.csv --suite s", 2, "only with --runs"),
        ("--labels l.csv --replace", 2, "only with --persist or --import"),
        ("--labels l.csv", 1, "cannot be read"),
        ("--runs r.jsonl --rubric ton", 2, "unknown rubric"),
        ("--reviews", 1, "no stored review"),
        ("--export out.json", 1, "no labels are stored"),
    ],
)
def test_mistakes(command, arguments, code, message):
    got, said = command(*arguments.split())
    assert (got, message in said) == (code, True), said


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_labels_are_pooled_for_one_judge_once_and_all_or_none(command, tmp_path, database, request, monkeypatch):
    if database == "postgres":
        monkeypatch.setenv("ATTEST_STORE_URL", request.getfixturevalue("postgres_url"))

    def stored(name, *more):
        return command("--labels", name, "--persist", *WHOSE, *more)["stored_labels"]

    first, second = label_file(tmp_path, [0.9, 0.8], [0.1]), label_file(tmp_path, [1], [0], "more.csv")
    assert command("--labels", label_file(tmp_path, [1, 7], [], "bad.csv"), "--persist", *WHOSE)[0] == 1
    assert [stored(first), stored(first), stored(second)] == [3, 3, 5]
    assert [stored(second, "--rubric", "tone"), stored(second, "--rubric-version", "v2")] == [2, 2]
    assert [stored(second, "--project", "bank"), stored(first, "--replace")] == [2, 3]
    assert command("--export", "out.json", "--project", "bank")["judges"][0]["stored_labels"] == 2
    exported = command("--export", "out.json")
    assert [it["stored_labels"] for it in exported["judges"]] == [3, 2, 2]
    assert command("--import", "out.json") == exported
    text = (tmp_path / "out.json").read_text()
    assert "labels.csv" not in text
    (tmp_path / "out.json").write_text(text.replace("0.9]", "9]"))
    assert "Expected `float` <= 1" in command("--import", "out.json")[1]


def test_rows_carry_their_own_judges_figures_at_their_own_threshold(command, tmp_path, provider, start_engine):
    own = "Be as brief as can be."
    lenient = label_file(tmp_path, [0.9] * 3, [0.7] * 2)
    for rubric in ("default", own):
        command("--labels", lenient, "--persist", *WHOSE, "--rubric", rubric)
    command("--labels", label_file(tmp_path, [0.9], [], "one.csv"), "--persist", *WHOSE, "--rubric", "safety")
    command("--labels", lenient, "--persist", *WHOSE, "--rubric", "tone", "--rubric-version", "v2")
    command("--labels", lenient, "--persist", *WHOSE[2:], "--rubric", "tone", "--judge-provider", "gemini")
    command("--labels", lenient, "--persist", *WHOSE, "--criteria", "c")
    command("--labels", lenient, "--persist", *WHOSE, "--rubric", "tone", "--project", "bank")
    engine = start_engine(**provider.environment(), ATTEST_PROJECT="shop")
    checks = [judge(criteria="c", threshold=0.8), judge(criteria="", prompt="c", threshold=0.6)]
    others = {"threshold": 0.2}, {"rubric": own}, {"rubric": "safety"}, {"rubric": "tone"}, {"model": "gpt-4o"}
    checks += [*(judge(criteria="", **other) for other in others), judge(criteria="Another question.")]
    rows = engine.rows(run("worth 0.3"), *checks)
    found = [row["judge_metadata"].get("calibration") for row in rows]
    assert found[1] == {"label_count": 5, "agreement": 0.6, "cohen_kappa": 0, "roc_auc": 1, "fail_labels": 2}
    assert [it and it["agreement"] for it in found] == [1, 0.6, 0.6, 1, 1, None, None, None]
    assert [row.get("failure_class") for row in rows] == ["broken_code", "bad_rubric", None, *["broken_code"] * 5]
    # A cached score gets today's figures.
    command("--labels", "one.csv", "--persist", *WHOSE, "--criteria", "c")
    asked, [row] = len(provider.requests), engine.rows(run("worth 0.3"), checks[0])
    assert (row["judge_metadata"]["calibration"]["label_count"], len(provider.requests)) == (6, asked)


def test_labels_hold_only_for_the_target_repeats_and_effort_that_scored_them(
    command, tmp_path, provider, start_engine, monkeypatch
):
    for name, value in provider.environment().items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "runs.jsonl").write_text(json.dumps({"trace": run("worth 0.9"), "label": "pass"}))
    assert command("--runs", "runs.jsonl", "--criteria", "c", "--persist")["stored_labels"] == 1

    def label_counts(engine, *others):
        rows = engine.rows(run("worth 0.9"), *(judge(criteria="c", **other) for other in others))
        return [row["judge_metadata"].get("calibration", {}).get("label_count") for row in rows]

    variables = provider.environment() | {"ATTEST_PROJECT": "shop"}
    engine, others = start_engine(**variables), [{"repeat": 1}, {"target": "output"}, {"repeat": 3}]
    assert label_counts(engine, *others) == [1, None, None]
    assert label_counts(start_engine(**variables, ATTEST_JUDGE_REASONING_EFFORT="high"), {}) == [None]
    command("--labels", label_file(tmp_path, [0.9], [0.2]), "--persist", *WHOSE, "--criteria", "c")
    assert label_counts(engine, *others) == [1, 2, 2]


def test_labels_without_conditions_keep_their_stored_form():
    assert b"conditions" not in msgspec.json.encode(Judge("openai", "gpt-4.1", "default", "1", "f00d"))


def test_from_a_laptop_to_a_ci_with_no_key_and_an_empty_store(command, tmp_path, provider, start_engine, attestd):
    command("--labels", label_file(tmp_path, [0.9] * 20, [0.2] * 9 + [0.9]), "--persist", *WHOSE)
    command("--export", "calibration.json")
    batch = batch_params(run("worth 0.9"), judge(criteria=""), answers={})
    answers = start_engine(**provider.environment()).result("evaluate_batch", batch)["answers"]
    assert "calibration" not in json.dumps(answers)
    ci = {"ATTEST_CACHE_DIR": str(tmp_path / "ci")}
    engine = start_engine(**ci)
    (tmp_path / "policy.yaml").write_text("min_judge_agreement: {agreement: 0.9}")

    def gate():
        rows = engine.result("evaluate_batch", batch | {"answers": answers, "answers_only": True})["results"]
        reports.save(tmp_path / "report.json", reports.report(rows))
        return attestd("policy", "evaluate", "--policy", "policy.yaml", "--report", "report.json", **ci)

    blocked = gate()
    assert (blocked.returncode, "gpt-4.1 with the rubric default is not calibrated" in blocked.stdout) == (1, True)
    printed(attestd("calibrate", "--import", "calibration.json", **ci))
    assert gate().returncode == 0


@pytest.mark.parametrize(
    ("figures", "rule", "problem"),
    [
        ((30, 10, 0.8, 0.4), {}, None),
        ((29, 10, 1, 1), {}, "has 29 labels (minimum 30)"),
        ((99, 9, 1, 1), {}, "90 passes and 9 failures (minimum 10 of each)"),
        ((30, 21, 1, 1), {}, "9 passes and 21 failures"),
        ((5, 1, 1, 1), {"labels": 5}, None),
        ((99, 10, 0.799, 1), {}, "agreement of 0.799"),
        ((99, 10, 0.95, 0), {}, "kappa of 0"),
        (("many", 10, 1, 1), {}, "not calibrated"),
    ],
)
def test_the_policys_minimum(tmp_path, figures, rule, problem):
    calibration = dict(zip(("label_count", "fail_labels", "agreement", "cohen_kappa"), figures, strict=True), roc_auc=1)
    rows = [reports.row(name, type="llm_judge", judge_metadata={"calibration": calibration}) for name in "ab"]
    rows += [reports.row("c", type="embedding"), reports.row("no target", "hard_fail", type="llm_judge")]
    policy = Policy.model_validate({"min_judge_agreement": {"agreement": 0.8, "severity": "warn", **rule}})
    decision, _ = decide(policy, read_reports([reports.save(tmp_path / "r.json", reports.report(rows))]))
    assert [(it.rule, problem in it.detail) for it in decision.violations] == [("min_judge_agreement", True)] * bool(
        problem
    )
    assert decision.exit_code == (2 if problem else 0)


def test_it_runs_the_judge_within_the_budget_and_goes_on_from_the_cache(attestd, tmp_path, provider):
    labelled = [("worth 0.9", "pass"), ("worth 0.1", "fail"), ("worth 1.0", "fail"), ("worth 0.7", "pass")]
    name = runs_file(tmp_path, *labelled, labelled[0], ("worth 0.5", None))
    (tmp_path / "suite.yaml").write_text(
        "- {id: kind, type: llm_judge, spec: {target: output.message, rubric: tone, threshold: 0.6}}\n"
        "- {id: right, type: llm_judge, spec: {target: output.message}}"
    )
    arguments = "calibrate", "--runs", name, "--suite", "suite.yaml", "--persist"
    variables = provider.environment() | {"ATTEST_EVAL_CONCURRENCY": 1}
    assert "--assertion: kind, right" in attestd(*arguments, **variables).stderr
    cut = printed(attestd(*arguments, "--assertion", "kind", **variables, ATTEST_MAX_JUDGE_CALLS=2))
    assert (cut["label_count"], cut["missing_judge"], len(provider.requests)) == (2, 2, 2)
    assert "2 of 5 runs got no score (budget_exhausted)" in cut["notes"][0]
    whole = printed(attestd(*arguments, "--assertion", "kind", **variables))
    assert (whole["stored_labels"], whole["usage"]["judge_calls"], whole["agreement"]) == (4, 2, 0.75)
    assert (whole["judge_model"], whole["rubric_name"], whole["threshold"]) == ("gpt-4.1", "tone", 0.6)
    assert [(it["place"], it["text"]) for it in whole["worst_disagreements"]] == [("runs.jsonl:3", "worth 1.0")]


def test_a_bad_record_is_found_before_any_call(command, tmp_path):
    code, said = command("--runs", runs_file(tmp_path, ("worth 0.9", "pass"), ("worth 0.1", "maybe")))
    assert (code, "runs.jsonl:2: label must be" in said) == (1, True)


def test_the_daemons_keys_and_store_serve(attestd, tmp_path, provider, start_daemon, socket_path):  # noqa: F811
    start_daemon(**provider.environment())
    member = {"ATTEST_SOCKET": socket_path, "ATTEST_CACHE_DIR": tmp_path / "unused"}
    name = runs_file(tmp_path, ("worth 0.9", "pass"), ("worth 0.1", "fail"))
    found = printed(attestd("calibrate", "--runs", name, "--criteria", "Is kind.", "--persist", **member))
    assert (found["agreement"], found["usage"]["judge_calls"], "Is kind." in provider.requests[0].prompt) == (
        1,
        2,
        True,
    )
    assert printed(attestd("calibrate", "--export", "out.json", **member))["judges"][0]["stored_labels"] == 2
    assert not (tmp_path / "unused").exists()


def test_reviews_are_labels_where_they_are_about_the_judge(attestd, command, tmp_path, cache_dir, provider):
    texts = ["worth 0.1", "worth 0.2", "worth 0.3", "worth 0.9", "worth 0.4", "worth 0.5", "worth 0.6"]
    (tmp_path / "suite.yaml").write_text(
        "- {id: kind, type: llm_judge, spec: {target: output.message}}\n"
        "- {id: tone, type: llm_judge, spec: {target: output.message, rubric: tone, threshold: 0.45}}"
    )
    name = runs_file(tmp_path, *((text, None) for text in texts))
    variables = provider.environment() | {"ATTEST_PROJECT": "shop"}
    assert attestd("check", name, "--suite", "suite.yaml", "-j1", **variables).returncode == 1
    results = Results(store := SqliteDatabase(cache_dir / "attestd.db"), "")
    ids = {it.metrics["kind"]["score"]: it.id for it in results.find(Filters(), 99).results}
    kind = Target("metric", "kind")
    said = [(0.1, "fail", kind), (0.2, "pass", WHOLE_RESULT), (0.3, "fail", WHOLE_RESULT), (0.9, "fail", kind)]
    said += [(0.5, "fail", WHOLE_RESULT), (0.6, "pass", kind), (0.2, "fail", kind), (0.4, "pass", WHOLE_RESULT)]
    for score, status, target in said:
        results.add_review(ids[score], NewReview(status, "seen", target, "Ada"))
    results.undo_reviews(ids[0.6], "all", "Ada")
    store.close()
    code, choices = command("--reviews")
    flags = re.search(r"(.*--rubric tone.*)  \(labels: 2, as in result", choices)[1]
    assert (code, command("--reviews", *shlex.split(flags))["label_count"]) == (2, 2)
    assert command("--reviews", "--rubric", "tone", "--criteria", "Another question.")[0] == 2
    found = command("--reviews", "--rubric", "default", "--persist")
    # 0.3 failed two checks, so its review may be about either. 0.5 failed only this one.
    assert (found["stored_labels"], found["threshold"], found["agreement"]) == (5, 0.8, 0.6)
    assert [(it["judge_score"], it["label"]) for it in found["worst_disagreements"]] == [(0.9, "fail"), (0.4, "pass")]
    assert command("--reviews", "--project", "another")[0] == 1


def test_the_page_shows_a_rows_calibration(attestd, tmp_path):
    calibration = {"label_count": 44, "agreement": 0.614, "cohen_kappa": 0, "roc_auc": 0.9}
    test = reports.case("test_kind", "failed")
    row = reports.row("a", "hard_fail", judge_metadata={"calibration": calibration}, **reports.place(test))
    reports.save(tmp_path / "r.json", reports.report([row], [test]))
    assert attestd("view", "r.json").returncode == 0
    assert "agreement 0.614 and kappa 0, on 44 labels" in (tmp_path / "attest-report.html").read_text()
