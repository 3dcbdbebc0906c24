"""Inspect AI's logs and samples. A sample is a group, each epoch is a run, and its scores are the label.

A sample's `messages` are only where its conversation ended up: they lack sub-agents, compacted turns and the `submit`
call. So its `events` are read. Each model event gives a reply, and before it the messages of its prompt that are new.
Whatever happens inside a tool's span is the work of that call's sub-agent, and a scorer's span is left out.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import items_of
from attestd.traces.formats.session import Session, total
from attestd.traces.messages import Call, Message, arguments_of
from attestd.traces.messages.form import CUT_OFF, Members, list_in, object_in
from attestd.traces.records import BadValue, Record, Shape, shape_of
from attestd.wire.values import as_text, raw

_SILENT_EVENTS = frozenset(
    {"anchor", "approval", "branch", "checkpoint", "compaction", "error", "info", "input", "interrupt", "logger"}
    | {
        "review",
        "sample_init",
        "sample_limit",
        "sandbox",
        "score",
        "score_edit",
        "sentinel",
        "span_end",
        "state",
        "store",
    }
)
_SILENT_CONTENT = ("reasoning", "image", "audio", "video", "document", "data", "tool_use")
# Inspect's agents write these under the user's role.
_NUDGE, _HANDED_BACK = "Please proceed to the next step using your best judgement.", " agent has completed its work."
_SCORES = {"c": True, "yes": True, "true": True, "1": True, "1.0": True}
_SCORES |= dict.fromkeys(["i", "n", "no", "false", "0", "0.0"], False)
_ATTACHMENT = "attachment://"


def _is_log(shape: Shape) -> bool:
    return "eval" in shape and ("plan" in shape or "samples" in shape) and "messages" not in shape


def _recognises(shape: Shape) -> bool:
    return _is_log(shape) or {"epoch", "input", "target", "messages", "output"} <= shape.keys()


def _split(values: Iterator[Record]) -> Iterator[Record]:
    """An archive gives its header, and then each sample by itself."""
    task, count = b"null", 0
    for record in values:
        samples, shape = [record], shape_of(record.text)
        if _is_log(shape):
            task = bytes(shape_of(shape["eval"]).get("task", b"null"))
            samples = items_of(record, shape["samples"], "samples") if "samples" in shape else []
        for sample in samples:
            if sample.text.startswith(b"{") and sample.text[1:].strip() != b"}":
                sample.text = b'{"eval_task":%b,%b' % (task, sample.text[1:])
            count += 1
            yield sample
    if not count:
        raise BadValue("it has no `samples`", 1)


def _with_attachments(value: Any, attachments: Members) -> Any:
    if isinstance(value, str):
        return attachments.get(value[len(_ATTACHMENT) :], value) if value.startswith(_ATTACHMENT) else value
    if isinstance(value, dict):
        return {key: _with_attachments(member, attachments) for key, member in value.items()}
    return [_with_attachments(item, attachments) for item in value] if isinstance(value, list) else value


def _key(message: Members) -> str:
    """Older logs give messages no id."""
    return str(message.get("id") or (message.get("role"), message.get("content")))


class _Sample:
    def __init__(self, given: Members) -> None:
        self.root = Session()
        self._given = given
        self._final = [object_in(message) for message in list_in(given.get("messages"))]
        self._pool = [object_in(each) for each in list_in(object_in(given.get("events_data")).get("messages"))]
        self._pool_read = bytearray(len(self._pool))
        prompts = [object_in(each) for event in self._model_events() for each in list_in(event.get("input"))]
        self._kept_replies = {
            _key(each) for each in [*self._final, *self._pool, *prompts] if each.get("role") == "assistant"
        }
        self._kept = {_key(message) for message in self._final}
        # A bridged agent sends the same words under other ids.
        self._by_words = {str(each.get("content")): _key(each) for each in reversed(self._final)}
        self._seen: set[str] = set()
        # The calls that have no result yet, and the ids of all.
        self._waiting: dict[str, tuple[Session, Call]] = {}
        self._called: set[str] = set()
        # Whose work each span holds; None for a scorer's. For a tool's span, also who called the tool.
        self._owners: dict[str, Session | None] = {}
        self._callers: dict[str, Session] = {}
        self._unclaimed: dict[tuple[Session, str], deque[Session]] = defaultdict(deque)
        self._in_tools: list[Session] = []
        self._is_scoring = False

    def _model_events(self) -> list[Members]:
        return [event for event in map(object_in, list_in(self._given.get("events"))) if event.get("event") == "model"]

    def read(self) -> None:
        if self._model_events():
            self._events(self.root, list_in(self._given.get("events")))
            self._prompt(self.root, self._final, "messages")
        else:
            for position, message in enumerate(self._final):
                self._message(self.root, message, "messages", position)
            self._events(self.root, list_in(self._given.get("events")))
            usages = [object_in(each) for each in object_in(self._given.get("model_usage")).values()]
            self.root.stated_tokens = total(*(usage.get("total_tokens") for usage in usages))
        for session in [self.root, *self._in_tools]:
            session.delegates = {key: each for key, each in session.delegates.items() if each and each.messages}
        self.root.others = self._in_tools

    def _events(self, default: Session, events: list[Any]) -> None:
        for position, event in enumerate(map(object_in, events)):
            kind, span = str(event.get("event")), str(event.get("span_id"))
            if kind == "step":  # older logs have these in place of spans
                self._is_scoring |= event.get("type") == "scorer"
            elif kind == "span_begin":
                self._open_span(self._owners.get(str(event.get("parent_id")), default), event)
            elif self._is_scoring or (session := self._owners.get(span, default)) is None:
                continue
            elif kind == "model":
                self._model(session, event, position)
            elif kind == "tool":
                # Some versions put a call's event inside its own span.
                self._tool(session if session.messages else self._callers.get(span, session), event)
            elif kind == "subtask":
                self._events(session, list_in(event.get("events")))
            elif kind not in _SILENT_EVENTS:
                session.add_gap(f"events[{position}] is of the unknown kind {kind!r}")

    def _open_span(self, parent: Session | None, span: Members) -> None:
        key, owner = str(span.get("id")), None if span.get("type") in ("scorers", "scorer") else parent
        if parent and span.get("type") == "tool":
            self._callers[key], owner = parent, Session(is_delegate=True)
            self._in_tools.append(owner)
            self._unclaimed[parent, str(span.get("name"))].append(owner)
        elif parent and parent.is_delegate and span.get("type") == "agent":
            parent.agent = parent.agent or str(span.get("name"))
        self._owners[key] = owner

    def _model(self, session: Session, event: Members, position: int) -> None:
        output = object_in(event.get("output"))
        choice = object_in(next(iter(list_in(output.get("choices"))), None))
        given, reply = object_in(choice.get("message")), Message("assistant")
        if event.get("role") == "user" or (
            not given.get("content") and not given.get("tool_calls") and event.get("error")
        ):
            return
        # A model that only helps, such as one that writes a summary, says nothing to the user.
        if session.is_delegate or given.get("tool_calls") or _key(given) in self._kept_replies:
            self._prompt(session, [*map(object_in, list_in(event.get("input"))), *self._pooled(event)], "prompt")
            self._seen.add(_key(given))
            reply = self._reply(session, given, "events", position)
        else:
            session.add([reply])
        usage = object_in(output.get("usage"))
        reads, writes = usage.get("input_tokens_cache_read"), usage.get("input_tokens_cache_write")
        received = total(usage.get("output_tokens"))
        counts = {"input_tokens": total(usage.get("total_tokens")) - received, "output_tokens": received}
        reply.bill(
            output.get("model"),
            counts | {"cache_read": reads, "cache_creation": writes, "cost": usage.get("total_cost")},
        )
        reply.gaps += [CUT_OFF] * (choice.get("stop_reason") == "max_tokens")

    def _pooled(self, event: Members) -> Iterator[Members]:
        """Each prompt repeats the one before, so only the messages that have not been read are given."""
        for bounds in map(list_in, list_in(event.get("input_refs"))):
            if len(bounds) != 2 or not all(type(bound) is int and 0 <= bound <= len(self._pool) for bound in bounds):
                raise ValueError("a model event refers to messages that are not in `events_data`")
            index = bounds[0]
            while (index := self._pool_read.find(0, index, bounds[1])) >= 0:
                self._pool_read[index] = 1
                yield self._pool[index]

    def _prompt(self, session: Session, messages: list[Members], place: str) -> None:
        for position, message in enumerate(messages):
            key = _key(message)
            if message.get("role") == "user" and key not in self._kept:
                key = self._by_words.get(str(message.get("content")), key)
            if message.get("role") == "tool":
                if str(message.get("tool_call_id")) in self._waiting:
                    self._message(session, message, place, position)
            elif key not in self._seen:
                self._seen.add(key)
                calls = {str(object_in(call).get("id")) for call in list_in(message.get("tool_calls"))}
                if message.get("role") == "assistant":
                    is_new = calls - self._called or (not calls and message.get("source") != "generate")
                else:
                    is_new = session.is_delegate or key in self._kept
                if is_new:
                    self._message(session, message, place, position)

    def _message(self, session: Session, given: Members, place: str, position: int) -> None:
        role, content = given.get("role"), given.get("content")
        if role == "assistant":
            self._reply(session, given, place, position)
        elif role == "tool":
            self._answer(session, given.get("tool_call_id"), given.get("function"), content, given.get("error"))
        else:
            text = as_text(content).strip()
            is_harness = given.get("source") is None and (text.startswith(_NUDGE) or text.endswith(_HANDED_BACK))
            if content and not (
                is_harness or given.get("tool_call_id") or object_in(given.get("metadata")).get("summary")
            ):
                session.add(session.read({"role": role, "content": _spoken(content)}, place, position))

    def _reply(self, session: Session, given: Members, place: str, position: int) -> Message:
        content = given.get("content")
        reply, *_ = session.read({"role": "assistant", "content": _spoken(content)}, place, position)
        for used in map(object_in, content if isinstance(content, list) else []):
            if used.get("type") == "tool_use":  # a hosted tool
                name = used.get("name") if used.get("tool_type") == "mcp_call" else used.get("tool_type")
                reply.add_call(used.get("id"), name, used.get("arguments"))
                reply.add_result(used.get("id"), name, used.get("error") or used.get("result"), bool(used.get("error")))
        for call in map(object_in, list_in(given.get("tool_calls"))):
            self._expect(session, reply.add_call(call.get("id"), call.get("function"), call.get("arguments")))
        session.add([reply])
        return reply

    def _expect(self, session: Session, call: Call) -> None:
        self._waiting[str(call.id)] = session, call
        self._called.add(str(call.id))

    def _tool(self, session: Session, event: Members) -> None:
        call_id, name = str(event.get("id")), event.get("function")
        if call_id not in self._called:
            session.add([message := Message("tool")])
            self._expect(session, message.add_call(call_id, name, event.get("arguments")))
        if call_id in self._waiting:
            session, call = self._waiting[call_id]
            call.args = arguments_of(event.get("arguments")) or call.args  # an approver may have changed them
            if not event.get("pending"):
                self._answer(session, call_id, name, event.get("result"), event.get("error") or event.get("failed"))
        if inner := self._unclaimed[session, str(name)]:
            session.delegates[call_id] = inner.popleft()
        if nested := list_in(event.get("events")):
            delegate = session.delegates[call_id] = session.delegates.get(call_id) or Session(is_delegate=True)
            self._in_tools.append(delegate)
            self._events(delegate, nested)

    def _answer(self, session: Session, call_id: object, name: object, content: Any, error: Any) -> None:
        session, _ = self._waiting.pop(str(call_id), (session, None))
        session.add_result(
            call_id, name, content or (error.get("message") if isinstance(error, dict) else content), bool(error)
        )


def _spoken(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    parts = [part for part in map(object_in, content) if part.get("type") not in _SILENT_CONTENT]
    return [{"type": part.get("type"), "text": part.get("text")} for part in parts]


def _label(scores: Members) -> bool | None:
    """Only if every scorer gives the same clear verdict."""
    verdicts = {_SCORES.get(as_text(object_in(score).get("value")).lower()) for score in scores.values()}
    return verdicts.pop() if len(verdicts) == 1 else None


def _read(value: Any, error_pattern: str | None) -> Run:
    given = object_in(value)
    if attachments := object_in(given.get("attachments")):
        given = _with_attachments(given, attachments)
    sample = _Sample(given)
    sample.read()
    trace = sample.root.trace(error_pattern)
    output = object_in(given.get("output"))
    if answer := output.get("completion"):  # what the scorers read, which an agent's `submit` call sets
        trace.output = raw({"message": answer})
    group = "/".join(str(part) for part in (given.get("eval_task"), given.get("id")) if part is not None)
    name = f"{group}/{given.get('epoch')}"
    return Run(name, trace, group=group, good=_label(object_in(given.get("scores"))), id=name)


FORMAT = FileFormat("inspect", "an Inspect AI log", _recognises, _read, _split)
"""An Inspect AI `.eval` or `.json` log, or one sample.

The run's `group` is `TASK/SAMPLE`, and its `id` is `TASK/SAMPLE/EPOCH`. Its `label` is `pass` if every score is `C`,
`yes`, true or 1, and `fail` if every score is `I`, `N`, `no`, false or 0. Otherwise it has none. A scorer's calls and
tokens are not counted as the agent's.

Tested on real files from 0.3.299.
"""
