"""The engine's methods, typed. After a timeout or a crash the engine restarts, with no fresh budget."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from attest._engine.link import Link, NotSent
from attest._engine.spending import Spending
from attest._engine.threads import in_thread
from attest._proto.codec import ENGINE_ERRORS, ProtocolError, decode_result, encode_params
from attest._proto.record import Record
from attest._proto.types import (
    Assertion,
    BatchBudget,
    BatchContext,
    ConversationMessage,
    DriftReport,
    EvaluateBatchResult,
    SimulateFaultConfig,
    SimulatePersona,
    Trace,
)
from attest._values import plain
from attest.assertion_id import IdScope
from attest.config import is_simulation_mode
from attest.engine_manager import EngineManager, request_timeout
from attest.exceptions import AttestError, EngineTimeoutError, ProtocolDesyncError
from attestd.wire.capabilities import CONVERSATION_CAPABILITY, conversation_feature

__tracebackhide__ = True

_BATCH = Decoder(EvaluateBatchResult)


class AttestClient:
    """Any number of tasks and threads may use it at once. A `_sync` method needs no event loop."""

    def __init__(self, engine: EngineManager) -> None:
        self._engine = engine
        self._spending = Spending()
        engine.attach_client(self)

    def start_reader(self) -> None:
        """Does nothing: each request reads its own reply."""

    async def stop_reader(self) -> None:
        """Does nothing: each request reads its own reply."""

    async def send_request(self, method: str, params: dict[str, Any]) -> Any:
        """The result of one request. A refusal raises ProtocolError."""
        return await in_thread(self.send_request_sync, method, params)

    async def evaluate_batch(
        self,
        trace: Trace,
        assertions: Sequence[Assertion],
        *,
        budget: BatchBudget | None = None,
        context: BatchContext | None = None,
    ) -> EvaluateBatchResult:
        """One row for each assertion. Empty ids are filled in, on copies."""
        return await in_thread(lambda: self.evaluate_batch_sync(trace, assertions, budget=budget, context=context))

    async def submit_plugin_result(
        self, trace_id: str, plugin_name: str, assertion_id: str, status: str, score: float, explanation: str
    ) -> bool:
        """Leaves a plugin's verdict with the engine, for the next batch that has this trace and assertion."""
        return await in_thread(
            self.submit_plugin_result_sync, trace_id, plugin_name, assertion_id, status, score, explanation
        )

    async def query_drift(
        self, assertion_id: str, window_size: int = 50, static_threshold: float | None = None
    ) -> DriftReport:
        """Compares the assertion's latest score with its history."""
        if self._simulating():
            return DriftReport(assertion_id, 0.0, 0.0, 0, 0.0, 0.0, "no_data")
        params = {"assertion_id": assertion_id, "window_size": window_size, "static_threshold": static_threshold}
        return DriftReport.from_dict((await self.send_request("query_drift", params))["report"])

    async def generate_user_message(
        self,
        persona: SimulatePersona,
        conversation_history: Sequence[ConversationMessage],
        fault_config: SimulateFaultConfig | None = None,
    ) -> str:
        """The next message of a simulated user, written by the judge model."""
        if self._simulating():
            return f"[simulation] Hello from {persona.name}"
        params = {"persona": persona, "conversation_history": list(conversation_history), "fault_config": fault_config}
        return str((await self.send_request("generate_user_message", params))["message"])

    def send_request_sync(self, method: str, params: dict[str, Any]) -> Any:
        return msgspec.json.decode(self._call(method, params))

    def evaluate_batch_sync(
        self,
        trace: Trace,
        assertions: Sequence[Assertion],
        *,
        budget: BatchBudget | None = None,
        context: BatchContext | None = None,
    ) -> EvaluateBatchResult:
        copies = [replace(assertion, spec=plain(assertion.spec, "spec")) for assertion in assertions]
        scope_id = context and context.test_id
        IdScope(scope_id or trace.agent_id or "").fill_in(copies)
        return self._evaluate(trace, copies, budget=budget, context=context)[0]

    def submit_plugin_result_sync(
        self, trace_id: str, plugin_name: str, assertion_id: str, status: str, score: float, explanation: str
    ) -> bool:
        verdict = {"status": status, "score": score, "explanation": explanation}
        params = {"trace_id": trace_id, "plugin_name": plugin_name, "assertion_id": assertion_id, "result": verdict}
        return bool(self.send_request_sync("submit_plugin_result", params)["accepted"])

    def _evaluate(
        self, trace: Trace, assertions: Sequence[Assertion], **optional: Record | Raw | None
    ) -> tuple[EvaluateBatchResult, Raw]:
        """The result, decoded and as it came. The assertions have their ids already."""
        if (offered := self._engine.capabilities) and CONVERSATION_CAPABILITY not in offered:
            for each in assertions:
                if feature := conversation_feature(each.type, each.spec or {}):
                    raise AttestError(f"{feature} needs the capability {CONVERSATION_CAPABILITY}; use attestd's engine")
        params: dict[str, Any] = {"trace": trace, "assertions": [assertion.to_dict() for assertion in assertions]}
        for name, value in optional.items():
            if value is not None:
                params[name] = value.to_dict() if isinstance(value, Record) else value
        batch = decode_result(reply := self._call("evaluate_batch", params), _BATCH)
        sent = sorted([assertion.assertion_id for assertion in assertions])
        if (answered := sorted([row.assertion_id for row in batch.results])) != sent:
            raise ProtocolDesyncError(
                "the engine's rows do not answer the assertions that were sent",
                [f"sent: {sent[:10]}", f"answered: {answered[:10]}"],
            )
        return batch, reply

    def _call(self, method: str, params: Mapping[str, Any]) -> Raw:
        encoded, timeout_s = encode_params(params), request_timeout()
        link, spending = self._link(), self._spending
        entry = spending.open(method, params)
        try:
            result = link.call(method, encoded, timeout_s)
        except (ProtocolError, NotSent):
            spending.refused(entry)
            raise
        except EngineTimeoutError:
            # The timeout is the news. If the restart fails too, the next request says why.
            with suppress(*ENGINE_ERRORS):
                self._link()
            raise
        spending.settle(entry, result)
        return result

    def _link(self) -> Link:
        """A live link: an engine that died or timed out is replaced first."""
        link = self._engine._current_link()
        if link.ended:
            with self._engine._lifecycle:
                if self._engine._current_link() is link:
                    spent, self._spending = self._spending, Spending()
                    try:
                        self._engine.restart_sync(spent.lowered_caps(self._engine.spawn_env))
                    except BaseException:
                        self._spending = spent
                        raise
                link = self._engine._current_link()
        return link

    def _simulating(self) -> bool:
        return is_simulation_mode() or "simulation_mode" in self._engine.capabilities
