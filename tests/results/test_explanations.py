"""What real runs leave in the store with default settings."""

import json
import secrets
import subprocess
import zlib
from contextlib import closing

import pytest

from attestd.results.access import Results
from attestd.results.keeping import Redaction
from attestd.store.sqlite import SqliteDatabase
from attestd.wire.origin import origin_variables
from tests.results.runs import query

SUITE = """
    import os
    def test_flips(attest):
        attest.evaluate(expect(said(f"{os.environ['SAYS']} {os.environ['SHOP_TOKEN']}")).output_contains("refund"))
    def test_crashes(attest): {}[os.environ["SHOP_TOKEN"]]
    def test_both(attest):
        attest.inspect(expect(said("no")).output_contains("refund"))
        assert 1 == 2
"""
SECRET = "correct-horse-battery"


@pytest.fixture
def archive(cache_dir):
    with closing(SqliteDatabase(cache_dir / "attestd.db")) as store:
        yield Results(store, "")


def stored_traces(cache_dir):
    return [zlib.decompress(trace).decode() for (trace,) in query(cache_dir, "SELECT deflated FROM result_traces")]


def stored_results(cache_dir):
    found = query(cache_dir, "SELECT reported, * FROM results")
    return [(zlib.decompress(reported), *rest) for reported, *rest in found]


def test_a_failure_through_a_daemon_is_explained_without_its_secrets(
    run_pytest, start_daemon, socket_path, attestd, archive, cache_dir, tmp_path
):
    start_daemon()
    for says in "old refund", "new refund", "go away":
        run_pytest(SUITE, SAYS=says, SHOP_TOKEN=SECRET, ATTEST_SOCKET=socket_path, ATTEST_BRANCH="fix")
    digest = archive.digest("latest")
    flips, both, crashes = digest.results
    assert (digest.run.project, digest.run.branch, digest.changes.broken) == (str(tmp_path), "fix", {flips.id})
    assert crashes.problems[0].startswith("KeyError: '[redacted]'")

    shown = attestd("results", "show", flips.id).stdout
    assert "go away [redacted]" in shown.partition("conversation")[2]
    assert "a2_" not in shown
    assert archive.last_passing(flips.id).timeline.moments[-1].preview == "new refund [redacted]"
    assert "old refund" not in "".join(stored_traces(cache_dir))
    assert SECRET not in str([stored_traces(cache_dir), stored_results(cache_dir)])
    assert "trace_id" not in (report := (tmp_path / "out/report.json").read_text())
    assert "traces" not in json.loads(report)

    for result, status in (flips, "Pass"), (both, "Fail"):
        check = result.title(next(iter(result.metrics)))
        attestd("results", "review", result.id, "--status", "pass", "--metric", check, "--comment", "fine")
        assert (archive.result(result.id).status, len(archive.result(result.id).test_reviews.reviews)) == (status, 1)
    assert archive.result(both.id).problems[0].startswith("assert 1 == 2")
    assert archive.run("latest").rate_text == "50% (2 of 3 decided)"


LEAKING = """
    import os, pytest
    from attest import TraceBuilder
    @pytest.mark.parametrize("key", [os.environ["SHOP_TOKEN"], "sk-" + "LEAK" * 6])
    def test_logs_in(attest, key):
        trace = TraceBuilder("a").add_tool_call("log_in", args={"password": "swordLEAKfish"})
        chain = expect(trace.set_output(message="I used swordLEAKfish").build())
        attest.evaluate(chain.output_contains("welcome").tool_arg_satisfies("log_in", "password", "eq", "x"))
    def test_crashes(attest, monkeypatch):
        monkeypatch.setenv("VAULT_TOKEN", "briefLEAKvalue")
        {}["briefLEAKvalue"]
"""


@pytest.mark.parametrize("variables", [{}, {"ATTEST_RESULTS_MAX_TRACE_MB": 0}, {"ATTEST_REPORT_TRACES": 1}])
def test_no_secret_is_left_in_a_name_or_where_a_check_quotes_it_bare(
    variables, run_pytest, attestd, archive, cache_dir, tmp_path
):
    run_pytest(LEAKING, SHOP_TOKEN="tokenLEAKvalue", **variables)
    one, other, _ = archive.digest("latest").results
    assert one.test_key != other.test_key
    assert {metric["actual"] for metric in one.metrics.values()} == {"I used [redacted]", "[redacted]"}
    assert "leak" not in str([stored_traces(cache_dir), stored_results(cache_dir)]).lower()
    if "ATTEST_REPORT_TRACES" in variables:
        attestd("view", "out/report.json", SHOP_TOKEN="tokenLEAKvalue")
        assert "LEAK" not in (tmp_path / "out/attest-report.html").read_text()


def test_an_imported_report_keeps_its_crashes(run_pytest, attestd, archive):
    run_pytest(SUITE, SAYS="refund", SHOP_TOKEN=SECRET, ATTEST_NO_RECORDING=1)
    attestd("results", "import", "out/report.json")
    both, crashes = archive.digest("latest").results
    assert (crashes.status, crashes.problems[0][:8]) == ("Error", "KeyError")
    attestd("results", "review", both.id, "--status", "pass", "--metric", next(iter(both.metrics)), "--comment", "ok")
    assert (archive.result(both.id).status, archive.run("latest").rate_text) == ("Fail", "50% (2 of 3 decided)")


def test_what_a_cut_leaves_of_a_secret_is_taken_out():
    quoted = f"key {SECRET[:12]}...{SECRET[-9:]} is correct... or a battery"
    assert Redaction([SECRET]).text(quoted) == "key [redacted]...[redacted] is correct... or a battery"


def check(attestd, tmp_path, answers, *more, **variables):
    suite = {
        "assertions": [{"type": "content", "spec": {"target": "output.message", "check": "contains", "value": "yes!"}}]
    }
    (tmp_path / "suite.json").write_text(json.dumps(suite))
    records = [{"id": name, "messages": [{"role": "assistant", "content": text}]} for name, text in answers.items()]
    (tmp_path / "runs.jsonl").write_text("\n".join([*map(json.dumps, records), *more]))
    attestd("check", "runs.jsonl", "--suite", "suite.json", **variables)


def test_a_record_keeps_its_history_when_it_moves_and_invalid_json_is_an_error(attestd, archive, tmp_path):
    check(attestd, tmp_path, {"flex-1": "yes!", "flex-2": "yes!"})
    check(attestd, tmp_path, {"flex-2": "yes!", "flex-1": "no"}, "{not json")
    moved, invalid = archive.digest("latest").results
    assert [result.status for result in archive.history(moved.test_key)] == ["Pass", "Fail"]
    assert (moved.test_id, invalid.status) == ("runs.jsonl::flex-1", "Error")
    assert archive.timelines(moved.id)[0].moments[-1].preview == "no"


def test_the_oldest_traces_make_room_but_not_those_that_were_asked_for(attestd, cache_dir, tmp_path):
    for name, asked in ("asked", 1), ("old", 0), ("new", 0):
        answer = f"{name} {secrets.token_hex(200_000)}"
        check(attestd, tmp_path, {name: answer}, ATTEST_RESULTS_MAX_TRACE_MB=1, ATTEST_REPORT_TRACES=asked)
    kept = [json.loads(trace)["output"]["message"].split()[0] for trace in stored_traces(cache_dir)]
    assert sorted(kept) == ["asked", "new"]


def test_a_shared_store_gets_no_trace_unasked(attestd, postgres_url, tmp_path):
    check(attestd, tmp_path, {"flex-1": "no"}, ATTEST_STORE_URL=postgres_url)
    shown = attestd("results", "show", 1, ATTEST_STORE_URL=postgres_url).stdout
    assert "Result 1: Fail" in shown
    assert "conversation" not in shown


@pytest.mark.parametrize("remote", ["git@example.com:acme/shop.git", "https://ann:hunter2@example.com/acme/shop/"])
def test_a_project_is_its_place_in_its_repository_in_any_checkout(remote, tmp_path, monkeypatch):
    commit = "-c user.name=a -c user.email=a@b commit -qm first --allow-empty"
    for command in "init -q", f"remote add origin {remote}", commit, "worktree add -qb fix other":
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    (tests := tmp_path / "other/agents/tests").mkdir(parents=True)
    (tests.parent / "package.json").touch()
    monkeypatch.chdir(tests)
    project, branch, commit = origin_variables({}).values()
    assert (project, branch, len(commit)) == ("acme/shop/agents", "fix", 40)
