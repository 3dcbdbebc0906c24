"""The object behind the `attest` and `attest_engine` fixtures."""

import os
import secrets
import threading
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import pytest
from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from attest._engine.link import NotSent
from attest._engine.threads import in_thread
from attest._proto.codec import ENGINE_ERRORS
from attest._proto.types import Assertion, BatchContext, Trace
from attest._runner import outcomes
from attest._runner.attempt import Attempt
from attest._scope import Scope
from attest.client import AttestClient
from attest.config import is_simulation_mode
from attest.engine_manager import EngineManager, engine_environment
from attest.exceptions import EngineTimeoutError, ProtocolDesyncError
from attest.expect import ExpectChain, stands_for_approved
from attest.result import AgentResult, Verdict
from attestd.wire.variables import is_on, run_id_in

if TYPE_CHECKING:
    from attest.plugins import PluginRegistry

__tracebackhide__ = True

V = TypeVar("V", bound=Verdict)

_LOST = Raw(b'{"lost":true}')


class _Verbatim(Struct):
    """The members of a batch's result that go back to the engine."""

    results: Raw
    charge: Raw = Raw(b"{}")
    budget_spent: bool = False
    answers: dict[str, Any] | None = None
    unanswered: int = 0


_read_verbatim = Decoder(_Verbatim).decode


class AttestEngineFixture:
    """Evaluates chains on one engine. `budget_usd` caps what all engines of this run may spend together."""

    # Each is told the test's id, the trace and the assertions of every batch that was evaluated.
    observers: ClassVar[list[Callable[[str, Trace, list[Assertion]], None]]] = []

    def __init__(
        self,
        engine_path: str | None = None,
        log_level: str = "warn",
        *,
        strict: bool = False,
        budget_usd: float | None = None,
    ) -> None:
        self._manager = EngineManager(engine_path, log_level)
        self._strict = strict
        self._budget_usd = budget_usd
        self._run_id = secrets.token_hex(16)
        self._early_start: threading.Thread | None = None
        self._started = self._always_simulates = False
        self._total_cost = 0.0
        self.client = AttestClient(self._manager)

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        return cls(
            options.attest_engine,
            options.attest_log_level,
            strict=options.attest_strict,
            budget_usd=options.attest_budget,
        )

    @property
    def strict(self) -> bool:
        return self._strict or is_on(os.environ.get("ATTEST_STRICT"))

    @cached_property
    def plugin_registry(self) -> "PluginRegistry":
        """Where `.plugin(name)` finds its plugin. Installed plugins are in it already."""
        from attest.plugins import PluginRegistry, load_entrypoint_plugins

        load_entrypoint_plugins(registry := PluginRegistry())
        return registry

    def evaluate(self, chain: ExpectChain, *, budget: float | None = None) -> AgentResult:
        """Checks the chain. A hard failure fails the test; otherwise an assertion that was not evaluated skips it."""
        return self.enforce(self.inspect(chain, budget=budget))

    def inspect(self, chain: ExpectChain, *, budget: float | None = None) -> AgentResult:
        """Checks the chain and only returns the result. Fails once the session's checks cost more than `budget`."""
        return self._check_session_cost(budget, self._prepare(chain)())

    async def evaluate_async(self, chain: ExpectChain, *, budget: float | None = None) -> AgentResult:
        """`evaluate`, without blocking the event loop."""
        evaluate, pending = _once(self._prepare(chain)), _running_scope().pending_verdicts
        pending[evaluate] = None  # until it is delivered: the task may be cancelled, or outlive the test
        try:
            result = await in_thread(evaluate)
        except Exception:
            del pending[evaluate]
            raise
        del pending[evaluate]
        return self.enforce(self._check_session_cost(budget, result))

    async def inspect_async(self, chain: ExpectChain, *, budget: float | None = None) -> AgentResult:
        """`inspect`, without blocking the event loop."""
        return self._check_session_cost(budget, await in_thread(self._prepare(chain)))

    def enforce(self, verdict: V) -> V:
        """Fails or skips the test as the result of `inspect`, `repeat` or `scenario` says. Otherwise returns it."""
        if not isinstance(verdict, (AgentResult, Verdict)):
            raise TypeError(
                f"enforce() takes the result of inspect(), repeat or scenario, not {type(verdict).__name__}"
            )
        scope = Scope.current
        if scope and scope.attempt and scope.attempt.is_in_trial:  # trials are judged together, at the end
            return verdict
        try:
            outcomes.enforce(verdict, self.strict)
        except (pytest.fail.Exception, pytest.skip.Exception) as ending:
            if scope:
                scope.raised_outcomes.append(ending)
            raise
        return verdict

    def start(self) -> None:
        """Returns once the engine is ready."""
        self._await_early_start()
        if self._started:
            return
        # Collection runs the user's code, which may load keys or turn simulation on after the engine has started.
        if not (
            self._manager.is_running
            and _without_test_name(self._manager.spawn_env) == _without_test_name(engine_environment(self._variables()))
        ):
            self._manager.stop_sync()
            self._manager.start_sync(self._variables())
        self._started, self._always_simulates = True, is_simulation_mode()

    def start_in_background(self) -> None:
        def attempt() -> None:
            with suppress(*ENGINE_ERRORS):  # `start` tries again, and raises where a test can show it
                self._manager.start_sync(self._variables())

        self._early_start = threading.Thread(target=attempt, name="attest-start", daemon=True)
        self._early_start.start()

    def stop(self) -> None:
        self._await_early_start()
        self._started = False
        self._manager.stop_sync()

    def _await_early_start(self) -> None:
        if self._early_start is not None:
            self._early_start.join()
            self._early_start = None

    def _variables(self) -> dict[str, str]:
        """With one run id, workers and restarted engines draw on one budget."""
        variables = {"ATTEST_RUN_ID": run_id_in(os.environ) or self._run_id}
        if self._budget_usd is not None:
            with suppress(ValueError):  # the engine names a bad ATTEST_BUDGET_USD
                outer = float(os.environ.get("ATTEST_BUDGET_USD", "").strip() or "inf")
                variables["ATTEST_BUDGET_USD"] = repr(min(outer, self._budget_usd))
        return variables

    def _prepare(self, chain: ExpectChain) -> Callable[[], AgentResult]:
        """Settles what is covered, and its ids, in the caller's order. Returns the part that waits."""
        if not isinstance(chain, ExpectChain):
            raise TypeError(f"evaluate() and inspect() take an expect() chain, not {type(chain).__name__}")
        scope = _running_scope()
        assertions, sources = chain._take()
        if not assertions:
            outcomes.fail("expect() chain has no assertions; add a check before evaluating it")
        if scope.budget and "test_runs" not in self._manager.capabilities:
            outcomes.fail("attest_budget needs an engine with the test_runs capability, such as attestd")
        attempt, trace = Attempt.of(scope), chain.trace
        approve = None
        if any(map(stands_for_approved, assertions)):
            assertions, sources, approve = scope.watch_host().approvals.expand(trace, assertions, sources)
        attempt.ids.assign(assertions)
        context = BatchContext(scope.test_id, scope.file, scope.line)
        is_paid = any(assertion.type in ("llm_judge", "embedding") for assertion in assertions)
        fixture = Scope.fixture_of_trace.get(id(trace), scope.last_fixture) if is_paid else None

        def evaluate() -> AgentResult:
            with attempt.lock:
                self._follow_simulation_mode()
                self._run_plugins(trace, assertions)
                try:
                    spending = Raw(encode(attempt.spending()))
                    kept = {name: Raw(encode(it)) for name, it in fixture.batch_params().items()} if fixture else {}
                    batch, reply = self.client._evaluate(trace, assertions, context=context, test=spending, **kept)
                except (ConnectionError, EngineTimeoutError, ProtocolDesyncError) as error:
                    attempt.charges += [] if isinstance(error, NotSent) else [_LOST]
                    raise
                verbatim = _read_verbatim(reply)
                attempt.charges.append(verbatim.charge.copy())
                attempt.budget_spent = verbatim.budget_spent
                places = {assertion.assertion_id: source for assertion, source in zip(assertions, sources, strict=True)}
                result = AgentResult(
                    trace,
                    batch.results,
                    batch.total_cost,
                    batch.total_duration_ms,
                    batch.usage,
                    batch.budget_exceeded,
                    places,
                )
                attempt.add(result, verbatim.results)
                for observe in self.observers:
                    observe(scope.test_id, trace, assertions)
                self._total_cost += result.total_cost
                if fixture:
                    fixture.note_batch(verbatim.answers, verbatim.unanswered)
                if approve:
                    approve(result)
            return result

        return evaluate

    def _follow_simulation_mode(self) -> None:
        """A test that turns simulation on after the engine has started must not be charged for a judge."""
        wanted = self._always_simulates or is_simulation_mode()
        if self._started and wanted != ("simulation_mode" in self._manager.capabilities):
            variables = {**self._manager.spawn_env, "ATTEST_SIMULATION": str(int(wanted))}
            self._manager.stop_sync()
            self._manager.restart_sync(variables)

    def _run_plugins(self, trace: Trace, assertions: list[Assertion]) -> None:
        for assertion in assertions:
            if assertion.type == "plugin":
                from attest.plugins import run_plugin

                name = str(assertion.spec.get("plugin_id"))
                if (plugin := self.plugin_registry.get("assertion", name)) is not None:
                    verdict = run_plugin(plugin, trace, assertion.spec)
                    self.client.submit_plugin_result_sync(
                        trace.trace_id, name, assertion.assertion_id, verdict.status, verdict.score, verdict.explanation
                    )

    def _check_session_cost(self, budget: float | None, result: AgentResult) -> AgentResult:
        if budget is not None and not self._total_cost <= budget:  # NaN allows nothing
            outcomes.fail(f"Attest budget exceeded: cost ${self._total_cost:.6f} > budget ${budget:.6f}")
        return result


def _running_scope() -> Scope:
    if Scope.current is None:
        raise RuntimeError("a chain can only be evaluated in a test or fixture; elsewhere, use AttestClient")
    return Scope.current


def _once(evaluate: Callable[[], AgentResult]) -> Callable[[], AgentResult]:
    """A second caller waits for the first one's result."""
    lock, remembered = threading.Lock(), cache(evaluate)

    def call() -> AgentResult:
        with lock:
            return remembered()

    return call


def _without_test_name(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name != "PYTEST_CURRENT_TEST"}
