"""The part of every request that runs in a worker: decoding the line and, for a batch, the checks that cost nothing.

It has no effects, so it is done before the session has a say, and a batch needs only one trip to the worker.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from operator import attrgetter
from typing import cast

import msgspec

from attestd import core
from attestd.checks.plugin import PluginSpec
from attestd.engine.evaluated import Evaluated
from attestd.runs.budget import open_batch
from attestd.traces.deferred import read_deferred
from attestd.traces.unread_members import note_unread
from attestd.traffic.quotations import clean_rows
from attestd.wire.display import clip
from attestd.wire.errors import InvalidParams, Refusal
from attestd.wire.limits import MAX_ASSERTION_ID_BYTES, MAX_ASSERTIONS
from attestd.wire.messages import Assertion, BatchParams
from attestd.wire.repair import repair
from attestd.wire.requests import Request, Unreadable, read_request
from attestd.wire.rows import LAYERS, Row
from attestd.wire.trace import ABSENT, Trace
from attestd.wire.trace_rules import UnreadTrace, validate_trace
from attestd.wire.values import encode, raw
from attestd.worker.steps import guard

_MOST_CONTEXT_BYTES = 4096
_request_id, _reason = attrgetter("request_id"), attrgetter("reason")
_COMMON_SPECS = {
    "schema": {"target": "output", "schema": {"type": "object"}},
    "constraint": {"field": "steps.length", "operator": "eq", "value": 0},
    "trace": {"check": "required_tools", "tools": ["tool"]},
    "content": {"target": "output", "check": "regex_match", "value": "text"},
}


def warm_up() -> None:
    """Loads the libraries of the common checks while the engine is still starting."""
    core.compile([Assertion(kind, kind, raw(spec)) for kind, spec in _COMMON_SPECS.items()])


def prepare_request(line: bytes | memoryview, wants_contracts: bool) -> Request | Unreadable:
    request = read_request(line)
    if isinstance(request, Request) and isinstance(request.params, BatchParams):
        sent, request.trace_as_sent = request.trace_as_sent, ABSENT
        try:
            if sent:
                note_unread(sent, request.params.trace)
            request.params = prepare_batch(request.params, wants_contracts)
        except Refusal as refusal:
            request.params = refusal
    return request


def prepare_batch(batch: BatchParams, wants_contracts: bool = False) -> Evaluated:
    suite, rows, questions = run_checks(batch)
    # Any other batch's rows are not kept, and go only to the client that sent the trace.
    if batch.test or questions:
        clean_rows(batch.trace, rows, questions)
    allowance = open_batch(batch.test, batch.trace, batch.budget) if batch.test else None
    if batch.test and rows:
        from attestd.core.agent_facts import agent_facts

        rows[0].agent = agent_facts(batch.trace)
        rows[0].agent.trace_id = clip(batch.trace.trace_id or "", 256)
    kept = None
    if questions and batch.answers is not None:
        from attestd.engine.kept_answers import kept_answers

        kept = kept_answers(batch, questions)
    return Evaluated(
        (batch.trace.trace_id or "").strip(),
        encode(rows),
        len(rows),
        [row.status for row in rows].count("soft_fail"),
        sum([row.duration_ms for row in rows]),
        allowance.budget if allowance else batch.budget,
        allowance,
        _plugin_ids(suite) if any(map(_reason, rows)) else {},
        _replay_keys(batch.trace, suite) if any(map(_request_id, rows)) else {},
        questions,
        _contract_lines(batch) if wants_contracts else b"",
        kept,
    )


def run_checks(batch: BatchParams) -> tuple[core.Suite, list[Row], list[core.Question]]:
    """The core, with each spec and each check as a step that can be stopped. Raises a Refusal for a bad batch."""
    _validate(batch, assertions := batch.assertions or [])
    suite = core.compile(assertions, guard)
    rows = core.evaluate(batch.trace, suite, _timed_guard)
    return suite, rows, core.questions(batch.trace, suite, rows, guard)


def _note_duration(row: Row, seconds: float) -> None:
    row.duration_ms = int(seconds * 1000)


_timed_guard = cast(core.Guard, partial(guard, on_slow=_note_duration))


def _validate(batch: BatchParams, assertions: Sequence[Assertion]) -> None:
    if len(assertions) > MAX_ASSERTIONS:
        raise InvalidParams(f"too many assertions: {len(assertions)} > {MAX_ASSERTIONS}")
    names = [assertion.assertion_id for assertion in assertions]
    if len(longest := max(map(str.encode, names), key=len, default=b"")) > MAX_ASSERTION_ID_BYTES:
        raise InvalidParams(f"assertion_id is over {MAX_ASSERTION_ID_BYTES} bytes", clip(longest.decode(), 64))
    if len(set(names)) < len(names):
        raise InvalidParams(f"duplicate assertion_id {Counter(names).most_common(1)[0][0]!r}")
    try:
        validate_trace(batch.trace)
    except UnreadTrace:
        batch.trace = read_deferred(batch.trace)
        validate_trace(batch.trace)
    for budget in [batch.budget, *batch.test.budgets] if batch.test else [batch.budget]:
        if budget and min(budget.max_judge_calls or 0, budget.max_cost_usd or 0) < 0:
            raise InvalidParams("budget must not be negative")


def _plugin_ids(suite: core.Suite) -> dict[int, str]:
    specs = [compiled.spec for _, compiled in suite]
    return {index: spec.plugin_id for index, spec in enumerate(specs) if type(spec) is PluginSpec}


def _replay_keys(trace: Trace, suite: core.Suite) -> dict[int, bytes]:
    """Equal only for the same request id, trace and spec."""
    digest = sha256(encode(trace)).hexdigest()
    return {
        index: sha256(encode([digest, assertion.request_id, assertion.type]) + bytes(assertion.spec)).digest()
        for index, (assertion, _) in enumerate(suite)
        if assertion.request_id
    }


def _contract_lines(batch: BatchParams) -> bytes:
    # Each line repeats the context, so its size is bounded.
    given = msgspec.to_builtins(batch.context) or {}
    context = {key: clip(value, _MOST_CONTEXT_BYTES) if type(value) is str else value for key, value in given.items()}
    contracts: list[dict[str, object]] = [
        {**context, "assertion": {"assertion_id": item.assertion_id, "type": item.type, "spec": item.spec or {}}}
        for item in batch.assertions or ()
        if item.type in LAYERS
    ]
    return repair(msgspec.json.Encoder().encode_lines(contracts), b"null")
