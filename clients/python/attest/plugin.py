"""The pytest plugin. pytest loads it in every run, so all that it can do without is imported on first use.

PYTEST_DONT_REWRITE
"""

import argparse
import math
import os
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import pytest

from attest._runner.lifecycle import RUN, Run
from attest._runner.replay_fixtures import keys_for_conftests
from attest._scope import Scope
from attestd.wire.variables import OFF_WORDS, ON_WORDS

if TYPE_CHECKING:
    from attest._runner.fixture import AttestEngineFixture as AttestEngineFixture
    from attest._runner.replaying import Replayer
    from attest.world import WorldSession

_MARKERS = (
    "attest: a test of an agent",
    "integration: a test that needs other systems",
    "attest_tier(level): deselect this test when --attest-tier is below its level",
    "attest_budget(max_judge_calls=None, max_cost_usd=None): what this test may spend, over all its trials",
    "attest_min_pass_rate(rate): the share of this test's trials that must pass",
    "attest_faults: run this test once more for each fault that could strike its worlds",
    "attest_cases(file, min_pass_rate=None, concurrency=None, id=None, encoding=None): a test for each row, as `case`",
    "attest_case_id(id): set by attest_cases on each of its tests",
    "attest_concurrency(count): how many of this test's cases or trials run at once",
)


def _number(kind: Callable[[str], float], lowest: float, highest: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and lowest <= value <= highest):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return value

    return parse


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("attest", "testing agents with Attest").addoption
    add("--attest-engine", metavar="PATH", help="the engine's binary (default: found on PATH or beside Python)")
    add("--attest-log-level", default="warn", choices=["debug", "info", "warn", "error"], help="the engine's log level")
    add("--attest-tier", metavar="N", type=int, help="deselect the tests whose tier is above N")
    add(
        "--attest-budget",
        metavar="USD",
        type=_number(float, 0, math.inf, "at least 0"),
        help="the most that judges, embeddings and watched agents may spend in this run, over all workers",
    )
    add("--attest-cost-report", action="store_true", help="show what the run's checks cost")
    add("--attest-strict", action="store_true", help="fail tests that were not evaluated (also ATTEST_STRICT=1)")
    add("--attest-report", metavar="PATH", help="write every test's outcome and rows as report-v2 JSON")
    add("--attest-diagnostics", action="store_true", help="explain every failed, soft or unevaluated assertion")
    add(
        "--attest-trials",
        metavar="N",
        default=1,
        type=_number(int, 1, math.inf, "a whole number of at least 1"),
        help="run each test that uses the attest fixture N times",
    )
    add(
        "--attest-min-pass-rate",
        metavar="RATE",
        default=1.0,
        type=_number(float, 0, 1, "from 0 to 1"),
        help="the share of a test's evaluated trials that must pass (default: 1)",
    )
    add(
        "--attest-egress",
        choices=["allow", "block"],
        help="block: stop test code from reaching model providers (default: ATTEST_EGRESS, else allow)",
    )
    add(
        "--attest-record",
        choices=["once", "all", "none"],
        help="when watch(replay=True) may record: if there is no fixture, always, or never "
        "(default: ATTEST_RECORD, else once, or none under CI)",
    )
    add(
        "--attest-replay",
        choices=["strict", "auto", "off"],
        help="the mode of attest_replay (default: ATTEST_REPLAY, else auto, or strict under CI)",
    )
    add("--attest-approve", action="store_true", help="save each run that meets matches_approved() as the good one")
    add("--attest-mutate", action="store_true", help="plant faults in the tests' runs, and show how many are caught")
    add("--attest-mutation-report", metavar="PATH", help="do that, and write the score as JSON for the gate")
    add("--attest-faults", action="store_true", help="run each test again for each fault that could strike its worlds")
    add("--attest-unused", action="store_true", help="list the fixtures of watch(replay=True) that no test uses")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    here, options = early_config.invocation_params.dir, early_config.known_args_namespace
    paths = [here / str(name).partition("::")[0] for name in options.file_or_dir or early_config.getini("testpaths")]
    folders = {folder for path in paths or [here] for folder in (path, *path.parents, *path.glob("test*"))}
    with keys_for_conftests(list(folders), getattr(options, "attest_record", None)):
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if config.option.attest_faults and (config.option.attest_trials > 1 or config.option.attest_approve):
        raise pytest.UsageError("--attest-faults cannot go with --attest-trials or --attest-approve")
    if (strict := os.environ.get("ATTEST_STRICT", "")).strip().lower() not in (*ON_WORDS, *OFF_WORDS):
        # Read as off, a typo would let a test that was not evaluated be skipped.
        raise pytest.UsageError(f"ATTEST_STRICT must be 1, true, yes, 0, false or no, not {strict!r}")
    config.stash[RUN] = run = Run(config)
    config.pluginmanager.register(run, "attest-run")
    config.pluginmanager.register(run.fixtures, "attest-fixtures")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(run.log, "attest-log")
    if config.option.attest_mutate or config.option.attest_mutation_report:
        from attest._runner.mutating import Mutating

        config.pluginmanager.register(Mutating(config, run.log), "attest-mutating")
    if config.option.attest_egress or "ATTEST_EGRESS" in os.environ:
        from attest.egress import egress_block_requested, install_egress_guard, uninstall_egress_guard

        try:
            if egress_block_requested(config.option.attest_egress):
                install_egress_guard()
                config.add_cleanup(uninstall_egress_guard)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture(scope="session")
def attest_engine(request: pytest.FixtureRequest) -> "AttestEngineFixture":
    """The run's engine. Request it from fixtures whose scope is wider than one test."""
    from attest._proto.codec import ENGINE_ERRORS

    if RUN not in request.config.stash:
        pytest.fail("the attest fixtures need their plugin: run pytest with -p attest.plugin", pytrace=False)
    engine = request.config.stash[RUN].engine()
    try:
        engine.start()
    except ENGINE_ERRORS as error:
        raise pytest.fail.Exception(
            f"the Attest engine did not start: {type(error).__name__}: {error}", pytrace=False
        ) from None
    return engine  # stopped once the run is recorded


@pytest.fixture
def attest(attest_engine: "AttestEngineFixture") -> "AttestEngineFixture":
    """Evaluates `expect()` chains: `attest.evaluate(chain)` fails or skips the test, and `inspect` only reports."""
    return attest_engine


@pytest.fixture
def attest_replay(request: pytest.FixtureRequest) -> "Generator[Replayer, None, None]":
    """`attest_replay(name)` replays that fixture of `tests/attest/fixtures` until the test, or the trial, ends."""
    from attest._runner.replaying import Replayer

    scope = Scope.current
    assert scope is not None
    yield Replayer(request.config, scope, request.config.stash[RUN].engine().strict)
    scope.run_cleanups(has_raised=True)  # if another fixture failed, the test was never called


@pytest.fixture
def attest_world() -> "Generator[Callable[..., WorldSession], None, None]":
    """`attest_world(path)` serves that simulated world until the test, or the trial, ends. See `start_world`."""
    from attest._runner.worlds import worlds_of_test

    with worlds_of_test() as start:
        yield start


def __getattr__(name: str) -> object:
    if name != "AttestEngineFixture":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from attest._runner.fixture import AttestEngineFixture

    return AttestEngineFixture
