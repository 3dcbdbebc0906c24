"""`attestd check` in one process with many runs at once, and in many processes."""

import json
import resource
import signal
import subprocess
import threading

import psutil
import pytest

from tests.daemon.support import eventually, is_gone
from tests.results.runs import query
from tests.scale.generating import write_runs
from tests.scale.support import fingerprint, running, write_questions
from tests.support.engine import BIN, isolated_environment
from tests.support.provider import hang, scores

JUDGED = "check runs.jsonl --suite judged.yaml"


def workers_of(command):
    return [worker for template in psutil.Process(command.pid).children() for worker in template.children()]


@pytest.mark.parametrize("launch", [subprocess.Popen])  # forked commands would share a hash seed
def test_jobs_give_what_one_process_gives(attestd, tmp_path):
    write_runs(tmp_path / "a.jsonl", 1500)
    (tmp_path / "b.jsonl").write_text('{broken\n{"messages": []}\n')
    write_runs(tmp_path / "c.jsonl", 700, seed=1)

    def check(jobs):
        cache = tmp_path / f"cache-{jobs}"
        command = f"check a.jsonl b.jsonl c.jsonl --suite suite.yaml --report r.json -j {jobs}"
        ended = attestd(*command.split(), ATTEST_CACHE_DIR=cache, ATTEST_REPORT_TRACES=1, ATTEST_HISTORY_MAX_ROWS=900)
        history = query(cache, "SELECT assertion_id, trace_id, score FROM history ORDER BY seq")
        assert (len(history), history[-1][1]) == (6 * 900, "run-699")
        stored = query(cache, "SELECT test_id, status FROM results ORDER BY id")
        assert len(stored) == 2202
        return ended.returncode, ended.stdout, ended.stderr, fingerprint(tmp_path / "r.json"), history, stored

    assert check(3) == check(1)


def test_a_lost_worker_loses_no_run_and_counts_none_twice(attestd, tmp_path, cache_dir):
    write_runs(tmp_path / "runs.jsonl", 6000)
    command = "check runs.jsonl --suite suite.yaml -v --report"
    with running(tmp_path, f"attestd {command} many.json -j 2") as check:
        # It cannot end while its output is unread.
        for _ in range(2):
            check.stdout.read(1_000_000)
            eventually(lambda: workers_of(check))[0].kill()
        assert check.communicate()[1] == ""
    assert query(cache_dir, "SELECT count(*) FROM history WHERE assertion_id = 'shape'") == [(6000,)]
    assert attestd(*command.split(), "one.json").returncode == check.returncode
    assert fingerprint(tmp_path / "many.json") == fingerprint(tmp_path / "one.json")


@pytest.mark.parametrize(("jobs", "ending"), [(1, signal.SIGINT), (2, signal.SIGINT), (2, signal.SIGKILL)])
def test_nothing_listens_and_nothing_outlives_the_command(tmp_path, provider, jobs, ending):
    write_questions(tmp_path, 100)
    provider.play(hang())
    (temporary := tmp_path / "tmp").mkdir()
    with running(tmp_path, f"attestd {JUDGED} -j {jobs}", **provider.environment(), TMPDIR=temporary) as check:
        provider.wait_for_requests(8 * jobs)
        family = [psutil.Process(check.pid), *workers_of(check)]
        assert all(link.status != "LISTEN" for member in family for link in member.net_connections())
        check.send_signal(ending)
        assert "Traceback" not in check.communicate(timeout=20)[1]
    eventually(lambda: all(map(is_gone, family)))
    assert not any(temporary.iterdir())


def test_a_run_does_not_wait_for_the_judge_of_the_one_before(tmp_path, provider):
    write_questions(tmp_path, 40)
    last_came = threading.Event()
    provider.play(lambda request: scores(0.1, gate=last_came) if "Answer 0" in request.prompt else scores(0.9))
    with running(tmp_path, f"attestd {JUDGED} --json", **provider.environment(), ATTEST_EVAL_CONCURRENCY=4) as check:
        provider.wait_for_requests(16)
        last_came.set()
        tests = json.loads(check.communicate()[0])["tests"]
    assert [(test["line"], test["outcome"]) for test in tests] == [(1, "failed")] + [
        (line, "passed") for line in range(2, 41)
    ]
    assert provider.peak <= 4


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("cap", [{"ATTEST_MAX_JUDGE_CALLS": 20}, {"ATTEST_BUDGET_USD": 5.12}])
def test_a_cap_is_the_whole_command_s(attestd, tmp_path, provider, jobs, cap):
    write_questions(tmp_path, 100)
    provider.play(scores(0.9, output_tokens=256))  # $0.256, reserved and spent
    prices = {"ATTEST_JUDGE_PRICE_IN": 0, "ATTEST_JUDGE_PRICE_OUT": 1000}
    ended = attestd(*JUDGED.split(), "--json", "-j", jobs, **provider.environment(), **prices, **cap)
    usage = json.loads(ended.stdout)["summary"]["usage"]
    assert (ended.returncode, len(provider.requests), usage["judge_calls"], usage["budget_refused"]) == (2, 20, 20, 80)


@pytest.mark.parametrize(("most", "code"), [(59, 1), (60, 0)])
def test_soft_failures_are_counted_over_all_workers(attestd, tmp_path, most, code):
    write_questions(tmp_path, 60)
    spec = {"target": "output.message", "check": "contains", "value": "please", "soft": True}
    (tmp_path / "soft.json").write_text(json.dumps([{"type": "content", "spec": spec}]))
    ended = attestd("check", "runs.jsonl", "--suite", "soft.json", "--json", "-j", 2, ATTEST_MAX_SOFT_FAILURES=most)
    assert (ended.returncode, json.loads(ended.stdout)["budget_exceeded"]) == (code, bool(code))


def test_a_dynamic_threshold_rests_on_earlier_checks_only(attestd, tmp_path, provider):
    write_questions(tmp_path, 60)
    (tmp_path / "judged.yaml").write_text(
        "- {type: llm_judge, spec: {target: output.message, criteria: Polite?, threshold: dynamic}}"
    )
    for bar in "score >= 0.8", "score >= 0.86":
        rows = json.loads(attestd(*JUDGED.split(), "--json", "-j", 2, **provider.environment()).stdout)["results"]
        assert {row["expected"] for row in rows} == {bar}


def test_no_room_for_the_report_is_a_message_and_not_a_verdict(tmp_path, cache_dir):
    write_runs(tmp_path / "runs.jsonl", 600)
    ended = subprocess.run(
        [BIN / "attestd", "check", "runs.jsonl", "--suite", "suite.yaml", "--json"],
        cwd=tmp_path,
        env=isolated_environment(cache_dir),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert (ended.returncode, ended.stdout, "Traceback" in ended.stderr) == (3, "", False)
    assert "there is no report, because a temporary file cannot be written" in ended.stderr


@pytest.mark.parametrize("options", ["-j 0", "-j many", "-j 2 --cluster tcp://127.0.0.1:1"])
def test_bad_options(attestd, options):
    ended = attestd("check", "-", *options.split())
    assert (ended.returncode, ended.stderr[:6]) == (3, "usage:")
