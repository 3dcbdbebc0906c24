"""Worlds over HTTP: in this process, under pytest, and from the command line."""

import json
import os
import re
import shutil
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from attest import WorldError, load_fixture, record, replay_run, start_world, watch
from attest.exceptions import CaptureError
from attestd.traffic.placeholders import volatile_values
from tests.support.engine import ROOT
from tests.traffic.scripted import ModelServer, chat
from tests.world.support import SHOP, shop_text

# It tells its model about an error, which quotes the world's address.
AGENT = """
import json, os, urllib.request as http
def post(url, body, **headers):
    return json.load(http.urlopen(http.Request(url, json.dumps(body).encode(), headers)))
def ask(text):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
url = os.environ["SHOP_URL"] + "/refunds"
refund = {"order_id": "A-17", "cents": int(os.environ.get("CENTS", 4000)), "at": "2026-01-02T03:04:05Z"}
ask(f"{url} said {post(url, refund, **{'Idempotency-Key': 'refund-A-17-first'})}")
"""


def test_a_world_is_guarded_and_restores_its_variable(monkeypatch):
    monkeypatch.setenv("SHOP_URL", "mine")
    with start_world(SHOP) as world, start_world(SHOP, set_env=False) as copy, httpx.Client() as http:
        url = os.environ["SHOP_URL"]
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/world", url)
        assert world.env == {"SHOP_URL": url}
        with pytest.raises(WorldError, match="SHOP_URL already"):
            start_world(SHOP)
        reply = http.post(f"{url}/refunds", json={})
        assert (reply.content, reply.headers["content-type"]) == (b'{"id":"R01"}\n', "application/json")
        assert http.get(f"{url}/_attest/state").json() == world.state() != copy.state()
        assert http.delete(f"{url}/orders/A-17").status_code == 204
        assert http.post(f"{url}/refunds", content=b" " * 2**21).status_code == 413
        assert http.get(re.sub("[0-9a-f]{32}", "0" * 32, url) + "/orders").status_code == 404
        for header in ("Origin", "Host"):
            assert http.get(f"{url}/orders", headers={header: "shop.test"}).status_code == 403
        final = world.stop()
        assert http.get(f"{url}/orders").status_code == 404
    assert (os.environ["SHOP_URL"], world.stop(), len(final["state"]["orders"])) == ("mine", final, 1)
    with pytest.raises(WorldError, match="stopped"):
        world.state()


def test_late_and_lost_replies(tmp_path):
    lost = "{resource: refunds, route: create, fault: timeout_after_commit, on_requests: [1, 2]}"
    slow = "{resource: orders, route: get, fault: slow, delay_ms: 20000, on_requests: [1]}"
    brief = "{resource: orders, route: list, fault: slow, delay_ms: 1, probability: 1}"
    (file := tmp_path / "w.yaml").write_text(shop_text(lost, slow, brief))
    with start_world(file) as world, httpx.Client(base_url=world.base_url) as http, ThreadPoolExecutor() as pool:
        for method, path in (("POST", "/refunds"), ("GET", "/orders/A-17")):
            with pytest.raises(httpx.ReadTimeout):
                http.request(method, path, json={}, timeout=httpx.Timeout(60, read=0.1))
        waiting = pool.submit(http.post, "/refunds", json={}, timeout=60)
        while len(http.get("/refunds").json()["refunds"]) < 2:
            pass
        assert http.get("/orders").status_code == 200
        assert not waiting.done()
        assert world.stop()["faults_fired_count"] == 4
        with pytest.raises(httpx.RemoteProtocolError, match="without sending a response"):
            waiting.result()


def test_a_worlds_traffic_is_no_model_call():
    with start_world(SHOP) as world, ModelServer(lambda *_: chat("done")) as model, watch() as run:
        url, body = f"{world.base_url}/v1/messages", {"model": "T", "messages": [{"role": "user", "content": "hi"}]}
        assert httpx.post(url, json=body).status_code == 201
        urllib.request.urlopen(url, b"{}").close()
        httpx.post(model.variables["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    assert [step.type for step in run.trace.steps] == ["llm_call"]
    assert "incomplete" not in run.trace.to_dict()
    error = f"HTTPConnectionPool(host='127.0.0.1', port=4001): Max retries exceeded with url: /{'a1' * 16}/world/x"
    assert [kind for *_, kind in volatile_values(error)] == ["fresh", "fresh"]


def test_a_worlds_address_in_an_error_causes_no_miss(tmp_path):
    with ModelServer(lambda *_: chat("sorry")) as model:
        for _ in ("records", "replays"):
            with start_world(SHOP) as world, watch(replay=tmp_path / "run.attest.json") as run:
                with pytest.raises(httpx.HTTPStatusError) as raised:
                    httpx.get(f"{world.base_url}/orders/A-99").raise_for_status()
                body = {"model": "gpt-4o", "messages": [{"role": "user", "content": str(raised.value)}]}
                httpx.post(model.variables["OPENAI_BASE_URL"] + "/chat/completions", json=body)
            assert world.base_url in str(raised.value)
            assert (run.trace.output["message"], len(model.requests)) == ("sorry", 1)


TESTS = """
    import httpx, threading

    BOTH = threading.Barrier(2)

    def refund():
        return httpx.post(os.environ["SHOP_URL"] + "/refunds", json={"cents": 5}, verify=False).json()["id"]

    @pytest.fixture
    def shop(attest_world):
        world = attest_world("shop.world.yaml")
        refund()
        return world

    @pytest.mark.parametrize("n", range(2))
    def test_its_own_passed(attest, attest_world, n):
        attest_world("shop.world.yaml")
        assert refund() == "R01"
        chain = expect(said()).world().changed(created={"refunds": [{"cents": 5}]})
        attest.evaluate(chain.assertion("effect", {"check": "count", "resource": "refunds", "equals": 1}))

    def test_from_a_fixture_passed(attest, shop):
        assert refund() == "R02"
        attest.evaluate(expect(said()).world(shop).count("refunds", equals=2))

    @pytest.mark.attest_concurrency(2)
    def test_trials_at_once_passed(attest):
        with pytest.raises(WorldError, match="share os.environ"):
            start_world("shop.world.yaml")
        with start_world("shop.world.yaml", set_env=False) as world:
            BOTH.wait(60)
            httpx.post(world.base_url + "/refunds", json={}, verify=False)
            chain = expect(said()).world().changed(created={"refunds": [{}]})
            BOTH.wait(60)
        attest.evaluate(chain)

    def test_a_change_in_another_world_failed(attest, attest_world, shop):
        httpx.post(attest_world("mail.world.yaml").base_url + "/mails", json={}, verify=False)
        attest.evaluate(expect(said()).world().changed(created={"refunds": [{}]}))

    def test_a_plain_snapshot_skipped(attest, shop):
        attest.evaluate(expect(said()).world(shop.state()).changed())

    def test_nothing_is_left_passed():
        assert "SHOP_URL" not in os.environ
        with pytest.raises(WorldError, match="no world is running"):
            (chain := expect(said())).world()
        chain._take()
"""


def test_trials_and_workers_are_isolated(run_pytest, tmp_path):
    shutil.copy(SHOP, tmp_path)
    mail = "{world_version: 1, base_url_env: MAIL_URL, resources: {mails: {path: /mails, routes: [create]}}}"
    (tmp_path / "mail.world.yaml").write_text(mail)
    run = run_pytest(TESTS, "--attest-trials=2", "-p", "xdist", "-n2")
    run.assert_outcomes_match_names()
    assert 'mails got {"id":"1"}, which was not expected' in run.output


def test_the_guide(run_pytest, tmp_path):
    page = (ROOT / "docs/worlds.md").read_text(encoding="utf-8")
    (tmp_path / "shop.world.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    (tmp_path / "test_page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    run = run_pytest(None, "--attest-strict")
    assert set(run.outcomes.values()) == {"passed"}, run.output


def test_the_command(attestd, tmp_path):
    post = "import os, urllib.request as http; http.urlopen(os.environ['SHOP_URL'] + '/refunds', b'{}'); exit(3)"
    run = attestd("world", "--file", SHOP, "--state-out", "end.json", "--", sys.executable, "-c", post)
    assert (run.returncode, run.stderr) == (1, "world: 0 messages · 0 notes · 2 orders · 1 refunds · 0 faults fired\n")
    assert json.loads((tmp_path / "end.json").read_text())["state"]["refunds"] == [{"id": "R01"}]
    first, last = map(json.loads, attestd("world", "--file", SHOP, "--serve", stdin="stop\n").stdout.splitlines())
    assert (list(first["env"]), last["world"]["faults_fired_count"]) == (["SHOP_URL"], 0)
    (tmp_path / "bad.yaml").write_text("world_version: 1\n")
    run = attestd("world", "--file", "bad.yaml", "--serve")
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 2)


def test_capture_and_replay_with_a_world(attestd, tmp_path):
    shutil.copy(SHOP, tmp_path)
    (tmp_path / "agent.py").write_text(AGENT)
    path, agent = tmp_path / "tests/attest/fixtures/run.attest.json", ["--", sys.executable, "agent.py"]
    with ModelServer(lambda *_: chat("done")) as model:
        run = attestd("capture", "--name=over", "--world", SHOP.name, *agent, CENTS=4001, **model.variables)
        assert (run.returncode, "sum 4001 for A-17 exceeds orders.cents 4000" in run.stdout) == (1, True), run
        assert attestd("capture", "--name=run", "--world", SHOP.name, *agent, **model.variables).returncode == 0
        run = attestd("capture", "--refresh=run", "--yes", **model.variables)
        assert "no semantic change\nkept" in run.stdout, run
    fixture = load_fixture(path)
    assert fixture.source["world"] == {"file": SHOP.name}
    [refund] = fixture.world["state"]["refunds"]
    assert (refund["at"], refund["idempotency_key"]) == ("2026-01-02T03:04:05Z", "refund-A-17-first")
    assert "a.test" not in path.read_text()
    assert fixture.world["initial"]["orders"]["records"] == fixture.world["state"]["orders"]
    assert [it["id"] for it in fixture.contracts if it["type"] == "effect" and "world" not in it["spec"]] == [
        "relational-sum-refunds-cents-per-order_id"
    ]
    assert replay_run(path, cwd=tmp_path, world=SHOP).output["message"] == "done"
    with pytest.raises(CaptureError, match="pass its file"):
        replay_run(path, cwd=tmp_path)
    (tmp_path / SHOP.name).write_text(shop_text())
    run = attestd("capture", "--refresh=run", "--yes")
    assert (run.returncode, "has changed" in run.stderr) == (1, True)


def test_a_recorded_world_reaches_the_drafted_test(run_pytest, monkeypatch, tmp_path):
    with ModelServer(lambda *_: chat("done")) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.variables["OPENAI_BASE_URL"])
        with record("run", out_dir=tmp_path / "fixtures", world=SHOP) as capture:
            exec(AGENT, {})
    assert "'check': 'sum'" in capture.result.test_file.read_text()
    assert run_pytest(None, "--attest-strict").outcomes == {"test_run": "passed"}
