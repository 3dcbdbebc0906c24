"""When pytest starts an engine, and that none outlives it."""

import signal
import subprocess

import psutil
import pytest

from tests.client.support import PRELUDE, fake_engine, pids_of, pytest_command
from tests.daemon.support import eventually
from tests.results.runs import query
from tests.support.engine import isolated_environment
from tests.support.provider import hang


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_run_that_never_uses_attest_starts_nothing_and_imports_little(run_pytest, tmp_path):
    engine = fake_engine(tmp_path / "engine")
    (tmp_path / "test_plain.py").write_text(
        "import sys\nQUOTED = 'def test_it(attest): pass'\n"
        "def test_passed(): assert not {'msgspec', 'attest._api', 'anyio'} & sys.modules.keys()"
    )
    run_pytest(None, ATTEST_ENGINE_PATH=engine).assert_outcomes_match_names()
    both = "def test_plain_passed(): pass\ndef test_agent(attest): pass"
    for arguments in (["-k", "plain"], ["test_it.py::test_plain_passed"], ["--collect-only"]):
        run_pytest(both, *arguments, ATTEST_ENGINE_PATH=engine)
    assert not (tmp_path / "engine.pids").exists()


def test_the_engine_starts_while_the_tests_are_imported(run_pytest, tmp_path):
    engine = fake_engine(tmp_path / "engine")
    source = """
        import time
        while not os.path.exists("engine.pids"): time.sleep(0.01)
        def test_passed(attest): pass
    """
    run_pytest(source, f"--attest-engine={engine}").assert_outcomes_match_names()
    [pid] = pids_of(engine)
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("setting", ["config(simulation=True)", "os.environ['ATTEST_SIMULATION'] = 'yes'"])
def test_settings_made_during_collection_reach_the_engine(run_pytest, provider, setting):
    source = f"""
        {setting}
        def test_it(attest): attest.evaluate(expect(said()).passes_judge("Kind?"))
    """
    assert run_pytest(source, **provider.environment()).messages == {"test_it": "not evaluated: simulation"}
    assert provider.requests == []


def test_keys_loaded_during_collection_reach_the_engine(run_pytest, provider):
    run_pytest(f"""
        os.environ.update({provider.environment()})
        def test_passed(attest): attest.evaluate(expect(said()).passes_judge("Kind?"))
    """).assert_outcomes_match_names()


def test_an_engine_that_cannot_start_says_why(run_pytest):
    run = run_pytest("def test_error(attest): pass\ndef test_passed(): pass", ATTEST_MAX_JUDGE_CALLS="many")
    run.assert_outcomes_match_names()
    assert "exited with code 1" in run.messages["test_error"]
    assert "ATTEST_MAX_JUDGE_CALLS" in run.messages["test_error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("wait", ["attest.evaluate(expect(said()).passes_judge('Kind?'))", "signal.pause()"])
def test_no_engine_outlives_pytest_or_loses_its_history(tmp_path, cache_dir, provider, number, wait):
    provider.play(hang())
    # The forked child stands for a multiprocessing worker, which must not hold the engine's pipes open.
    (tmp_path / "test_it.py").write_text(f"""{PRELUDE}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def test_it(attest):
    if not os.fork():
        signal.pause()
    attest.evaluate(expect(said()).output_contains("refund"))
    open("ready", "w").close()
    {wait}
""")
    env = isolated_environment(cache_dir, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **provider.environment())
    children = []
    with subprocess.Popen(pytest_command(), cwd=tmp_path, env=env, stdout=subprocess.DEVNULL) as runner:
        try:
            eventually((tmp_path / "ready").exists)
            children = psutil.Process(runner.pid).children()
            [engine] = [child for child in children if "--log-level=warn" in child.cmdline()]
            if "judge" in wait:
                provider.wait_for_requests(1)
            runner.send_signal(number)
            runner.wait(20)
            eventually(lambda: is_gone(engine), 10)
            assert query(cache_dir, "SELECT type FROM history") == [("content",)]
        finally:
            runner.kill()
            for child in children:
                if not is_gone(child):
                    child.kill()
