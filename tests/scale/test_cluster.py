"""`attestd check --cluster`, on a real scheduler and real worker processes."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest

from tests.daemon.support import eventually
from tests.results.runs import query
from tests.scale.generating import write_runs
from tests.scale.support import Cluster, fingerprint, running, write_questions
from tests.support.engine import isolated_environment
from tests.support.provider import KEY, hang

# FULL_SIZE=1 takes minutes. The small one needs -v for a table that is longer than a pipe holds.
RUNS, DETAIL = (100_000, "") if os.environ.get("FULL_SIZE") else (4_000, "-v")
# The command, but it gives up on a scheduler sooner than after ten seconds.
IMPATIENT = """
from attestd.bulk import cluster
from attestd.cli.main import attestd
cluster._CONNECT_S = 0.5
raise SystemExit(attestd())
"""


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


@pytest.mark.timeout(900)
def test_the_report_is_one_process_s_although_a_worker_is_killed(cluster, tmp_path, cache_dir):
    write_runs(tmp_path / "runs.jsonl", RUNS)
    cluster.add_workers(2)
    command = f"attestd check runs.jsonl --suite suite.yaml {DETAIL} --report"
    with running(tmp_path, f"{command} many.json --cluster {cluster.address}") as many:
        # It cannot end while the rest of its table, far more than a pipe holds, is unread.
        beginning = [many.stdout.readline() for _ in range(1000)]
        assert (cluster.workers[0].poll(), many.poll(), (tmp_path / "many.json").exists()) == (None, None, False)
        cluster.workers[0].kill()
        table = "".join(beginning) + many.stdout.read()
        assert (many.stderr.read(), many.wait()) == ("", 1)
    with running(tmp_path, f"{command} one.json", ATTEST_NO_RECORDING=1, cache="other") as one:
        assert one.communicate() == (table, "")
    assert table.splitlines()[-1].startswith(f"{RUNS} runs")
    assert fingerprint(tmp_path / "many.json") == fingerprint(tmp_path / "one.json")
    assert query(cache_dir, "SELECT count(*), count(DISTINCT name) FROM results") == [(RUNS, RUNS)]
    for large in "runs.jsonl", "many.json", "one.json", "cache/attestd.db":
        (tmp_path / large).unlink()


def test_one_cap_needs_one_store_and_keys_stay_where_they_are(cluster, attestd, tmp_path, provider, postgres_url):
    write_questions(tmp_path, 100)
    cluster.add_workers(2, **provider.environment(), ATTEST_STORE_URL=postgres_url)

    def check(**variables):
        command = f"check runs.jsonl --suite judged.yaml --json --cluster {cluster.address}"
        return attestd(*command.split(), ATTEST_MAX_JUDGE_CALLS=30, ATTEST_JUDGE_API_KEY="sk-ours", **variables)

    assert "set ATTEST_STORE_URL" in check().stderr
    assert json.loads(check(ATTEST_STORE_URL=postgres_url).stdout)["summary"]["passed"] == 30
    assert [request.headers["authorization"] for request in provider.requests] == [f"Bearer {KEY}"] * 30

    cluster.add_workers(1, **provider.environment())
    refused = check(ATTEST_STORE_URL=postgres_url)
    assert (refused.returncode, refused.stdout, len(provider.requests)) == (3, "", 30)
    assert "cache-2/attestd.db" in refused.stderr


def test_a_lost_scheduler_ends_the_check(cluster, tmp_path, provider):
    write_questions(tmp_path, 5)
    provider.play(hang())
    cluster.add_workers(1, **provider.environment())
    with running(tmp_path, f"attestd check runs.jsonl --suite judged.yaml --cluster {cluster.address}") as check:
        provider.wait_for_requests(1)
        cluster.scheduler.kill()
        eventually(lambda: check.poll() is not None, 120)
        message = check.stderr.read()
    assert check.returncode == 3
    assert re.fullmatch("attestd check: .* cannot be used: .*\n", message), message


@pytest.mark.parametrize("address", ["", "127.0.0.1:port", "nonsense://127.0.0.1:{port}", "tcp://127.0.0.1:{port}"])
def test_an_address_without_a_scheduler_is_a_message(tmp_path, address):
    write_questions(tmp_path, 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        arguments = ["check", "runs.jsonl", "--suite", "suite.yaml", "--cluster"]
        command = [sys.executable, "-c", IMPATIENT, *arguments, address.format(port=closed.getsockname()[1])]
        env = isolated_environment(tmp_path / "cache")
        ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    [message] = ended.stderr.splitlines()
    assert (ended.returncode, "cannot be used" in message) == (3, True)
