"""A watched run as a fixture.

Fixtures are committed and reviewed, so they should change only when the agent or the model does. Calls that ran at
the same time are stored in the order of their content, and `is_same_run` lets a caller keep the old fixture when a new
one differs from it only in times, ids and the like.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from attestd.traces.messages.form import TranscriptError
from attestd.traces.traffic import cost_of
from attestd.traces.traffic.streams import assemble
from attestd.traffic.drafts import draft_and_verify
from attestd.traffic.fixture import VERSION, Fixture, Recording, Response, Source, TraceCheck, sorted_json
from attestd.traffic.matching import Shape, Shaper, without_user_id
from attestd.traffic.placeholders import Templater, is_fresh
from attestd.traffic.redaction import Redactor
from attestd.traffic.rewriting import is_stream
from attestd.traffic.routes import prompt_members, provider_of, route_of, stored_path
from attestd.wire.exchange import Exchange
from attestd.wire.trace import Trace, walk
from attestd.wire.values import encode

# A provider makes these up anew for each response.
_OPAQUE = frozenset({"signature", "thoughtSignature", "encrypted_content", "obfuscation", "system_fingerprint"})
_LABELS_OF_RESPONSE = ("id", "responseId", "createTime")


def redacted(exchanges: list[Exchange], redactor: Redactor) -> tuple[list[Exchange], list[Exchange]]:
    """The exchanges without their secrets, and the same again with numbered marks in the responses, to be stored.

    A fixture's trace is read from the first, since a reader may shorten a text in the middle of a secret. A secret
    is known from the request in which it is first found, as it will be in a replay.
    """
    plain, numbered, clean = [], [], _by_parts(redactor.value)
    for each in exchanges:
        request = clean(each.request)
        if redactor.catch_up():
            clean = _by_parts(redactor.value)
            request = clean(each.request)
        response = redactor.response(each.response)
        plain.append(replace(each, url=redactor.value(each.url), request=request, response=response))
        if response != each.response:
            response = redactor.response(each.response, each.request)
        numbered.append(replace(plain[-1], response=response))
    return plain, numbered


def _by_parts(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Changes requests a message at a time. A message that is repeated is changed once, and stays one object."""
    changed: dict[bytes, Any] = {}

    def part(value: Any) -> Any:
        if (text := sorted_json(value)) not in changed:
            changed[text] = change(msgspec.json.decode(text))
        return changed[text]

    def whole(request: Any) -> Any:
        if not isinstance(request, dict):
            return part(request)
        members: dict[str, Any] = {}
        for name, member in sorted(request.items()):
            members |= {part(name): [*map(part, member)]} if isinstance(member, list) else part({name: member})
        return members

    return whole


def make_fixture(
    name: str,
    source: Source,
    exchanges: list[Exchange],
    trace: Trace,
    redactor: Redactor,
    findings: TraceCheck,
    expect_fail: bool = False,
    world: Any = None,
) -> Fixture:
    """`exchanges` are redacted already. `world` is a snapshot."""
    writer = _Writer(min((exchange.started_ms or 0 for exchange in exchanges), default=0))
    recordings = [
        writer.recording(*each) for each in enumerate(_in_stable_order(exchanges, Shaper(lambda value: value)))
    ]
    stored = writer.templater.trace(redactor.value(msgspec.json.decode(encode(_from_time_zero(trace)))))
    stored["schema_version"] = 2
    if source.command:
        source = replace(source, command=writer.templater.request(redactor.value(source.command)))
    findings = TraceCheck(findings.ok, redactor.value(findings.errors), redactor.value(findings.warnings))
    world = writer.templater.world(redactor.value(world))
    contracts, verification = draft_and_verify(_trace(sorted_json(stored)), expect_fail, findings, world)
    return Fixture(VERSION, name, source, stored, world, recordings, contracts, verification)


def _trace(text: bytes) -> Trace:
    return msgspec.json.decode(text, type=Trace)


def _from_time_zero(trace: Trace) -> Trace:
    trace = _trace(encode(trace))
    steps = [step for node in walk(trace) for step in node.trace.steps or ()]
    zero = min((time for step in steps for time in (step.started_at_ms, step.ended_at_ms) if time), default=0)
    for step in steps:  # from 1, since a time of 0 reads as not recorded
        step.started_at_ms = step.started_at_ms and round(step.started_at_ms - zero) + 1
        step.ended_at_ms = step.ended_at_ms and round(step.ended_at_ms - zero) + 1
    return trace


def _in_stable_order(exchanges: list[Exchange], shaper: Shaper) -> Iterable[Exchange]:
    groups: list[list[Exchange]] = []
    first_end = 0.0
    for exchange in exchanges:
        if groups and (exchange.started_ms or 0) < first_end:
            groups[-1].append(exchange)
            first_end = min(first_end, exchange.ended_ms or 0)
        else:
            groups.append([exchange])
            first_end = exchange.ended_ms or 0
    for group in groups:
        if len(group) > 1:
            group.sort(key=lambda each: sorted_json(shaper.shape(each.method, each.url, each.request).plain()))
        yield from group


class _Writer:
    def __init__(self, zero: float) -> None:
        self.templater = Templater()
        self._request = _by_parts(self.templater.request)
        self._zero = zero

    def recording(self, index: int, exchange: Exchange) -> Recording:
        api = route_of(exchange.method, exchange.url).api
        path, request = self.templater.request(stored_path(exchange.url)), self._request(exchange.request)
        body = self.templater.response(exchange.response)
        content_type = re.sub(r"[^ -~]", "", exchange.content_type)
        cost = cost_of(exchange)
        return Recording(
            index,
            provider_of(exchange.method, exchange.url) or "other",
            api,
            exchange.method.upper(),
            path,
            is_stream(body),
            _key(api, request),
            request,
            Response(exchange.status, content_type, body),
            self._time(exchange.started_ms),
            self._time(exchange.ended_ms),
            None if cost is None else float(cost),
        )

    def _time(self, time: float | None) -> float | None:
        """Fine enough to keep the order of calls that were started together."""
        return None if time is None else max(round(time - self._zero, 3), 0)


def _key(api: str, request: Any) -> dict[str, Any]:
    members = without_user_id(request) if isinstance(request, dict) else {}
    prompt = prompt_members(api, members)
    return {
        "model": members.get("model", ""),
        "params": {name: value for name, value in members.items() if name not in (*prompt, "model", "tools")},
        "prompt_hash": digest(sorted_json({name: members[name] for name in prompt})),
        "tool_schema_hash": digest(sorted_json(members.get("tools"))),
    }


def digest(text: bytes) -> str:
    return f"sha256:{sha256(text).hexdigest()}"


def is_same_run(old: Fixture, new: Fixture) -> bool:
    """Whether the two differ only in what differs between any two recordings of one behaviour."""
    shaper = Shaper(_without_opaque)
    before, after = ([shaper.shape(each.method, each.path, each.request) for each in f.exchanges] for f in (old, new))
    constants = {name for shape in before for name in shape.names} & {name for shape in after for name in shape.names}

    def exchange(recording: Recording, sent: Shape, numbers: dict[str, int]) -> Hashable:
        """It matters which of the request's addresses, UUIDs and times the model picked."""
        reply = shaper.part(_whole_response(recording))
        names = [
            name if name in constants or not is_fresh(name) else numbers.setdefault(name, len(numbers))
            for name in sent.names + reply.names
        ]
        times = [sent.times.index(time) if time in sent.times else time for time in reply.times]
        return sent.key, recording.response.status, reply.shape, tuple(names), tuple(times)

    def substance(fixture: Fixture, shapes: list[Shape]) -> object:
        numbers: dict[str, int] = {}
        steps = [step for node in walk(_trace(sorted_json(fixture.trace))) for step in node.trace.steps or ()]
        calls = [(step.type, step.name, shaper.part([_plain(step.args), _plain(step.result)]).shape) for step in steps]
        return (
            (fixture.fixture_version, fixture.name, fixture.source, shaper.part(fixture.world).shape),
            (fixture.verification.verified, fixture.verification.expect_fail),
            Counter(call for call in calls if call[0] != "llm_call"),
            Counter(exchange(each, sent, numbers) for each, sent in zip(fixture.exchanges, shapes, strict=True)),
        )

    try:
        return substance(old, before) == substance(new, after)
    except (msgspec.ValidationError, RecursionError):
        return False


def _plain(payload: msgspec.Raw) -> Any:
    return msgspec.json.decode(payload) if payload else None


def _whole_response(recording: Recording) -> Any:
    """Where a stream is cut into deltas is chance too."""
    body = recording.response.body
    if recording.api != "other" and (recording.stream or isinstance(body, list)):
        with suppress(TranscriptError):
            whole = assemble(recording.api, body)
            body = whole.response if whole.finished and not whole.unknown else body
    if isinstance(body, dict):
        body = {name: value for name, value in body.items() if name not in _LABELS_OF_RESPONSE}
    return body


def _without_opaque(value: Any) -> Any:
    if isinstance(value, dict):
        # Under these names are a tool's own arguments and schema.
        return {
            name: member
            if name in ("args", "tools") or (name == "input" and "id" in value)
            else _without_opaque(member)
            for name, member in value.items()
            if name not in _OPAQUE
        }
    return [_without_opaque(item) for item in value] if isinstance(value, list) else value
