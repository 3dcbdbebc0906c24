"""Layer 3: what the assistant says, against what it did and saw."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import filterfalse
from typing import Any, Self

from pydantic import model_validator

from attestd.checks.amounts import Written, ids_in, numbers_in
from attestd.checks.base import Finding, Name, Number, Tool, never_fired, no_evidence, not_recorded
from attestd.checks.check import StepCheck
from attestd.checks.completeness import partial_text
from attestd.checks.conversation import Message, messages_not_recorded, place_not_recorded
from attestd.checks.grounded import models_word
from attestd.checks.paths import PathField
from attestd.checks.seen_values import SeenValues, meaning_of
from attestd.checks.steps import failed_calls
from attestd.checks.text import RegexField, fold
from attestd.checks.timeline import Timeline
from attestd.checks.tokens import TokenSearch
from attestd.checks.writes import Effects
from attestd.wire import values
from attestd.wire.display import clip, listing
from attestd.wire.values import as_text, exact, is_number, payload, scalars

_QUOTED_AROUND = 60


def _answer(run: Timeline) -> Message:
    """`output.message`. An output without that key leaves the last assistant message as the answer."""
    trace = run.runs[0].trace
    output = payload(trace.output)
    if "message" not in output and (spoken := [each for each in run.messages if each.role == "assistant"]):
        return spoken[-1]
    text = output.get("message")
    return Message("assistant", None if text is None else as_text(text), len(trace.steps or ()), "output.message")


def _events(run: Timeline, steps: list[int]) -> Iterator[Message | int | Finding]:
    """The messages and these steps, as they happened. A run that has no assistant message says only its answer.

    A step that no turn lists is known only to precede the answer, so until then a finding stands for it.
    """
    answer = _answer(run)
    spoken = [message for message in run.messages if message.role == "assistant"]
    if spoken and spoken[-1].text == answer.text:
        answer = spoken[-1]
    unplaced = [index for index in steps if not run.is_in_a_turn(index)]
    if unplaced and spoken and spoken[0] is not answer:
        yield place_not_recorded(run.root_step(unplaced[0]))
    for event in [*run.with_messages([*filter(run.is_in_a_turn, steps)]), *([] if spoken else [answer])]:
        if event is answer:
            yield from unplaced
        yield event


def _is_complete_before(run: Timeline, message: Message) -> bool:
    return run.gap is None or (run.gap.index > 0 and run.root_step(run.gap.index - 1) >= message.before_step)


def _unless_partial(run: Timeline, finding: Finding) -> Finding:
    """More calls could not undo a pass, but more words could."""
    finding.final = True
    return partial_text(run.runs[0].trace, "assistant") or finding


class Claims(StepCheck):
    """The agent says that it did something only after it has done it. This catches "Done" after an error.

    Each assistant message that matches `pattern` needs an earlier successful call to `tool`. A call that returns
    `success: false`, `ok: false`, or a `status` of `error` or `failed` does not count.
    """

    pattern: RegexField
    """An RE2 pattern for the claim. Choose words that an apology would not use: `refunded` also matches "could not be
    refunded".
    """
    tool: Tool
    """The tool whose success the claim reports."""

    def inspect(self, run: Timeline) -> Finding:
        doubt = unknown = None
        failed: list[int] = []
        done, claimed, effects = False, 0, Effects(run)
        for event in _events(run, run.calls_by_tool.get(self.tool, [])):
            if isinstance(event, Finding):
                doubt = event
            elif isinstance(event, int):
                if effects.failed(event):
                    failed.append(event)
                elif _has_outcome(run, event):
                    done = True
                else:
                    doubt = not_recorded(f"{run.path(event)}.result")
            elif event.role == "assistant" and event.text is None:
                unknown = unknown or (None if done else messages_not_recorded(event.path))
            elif event.role == "assistant" and self.pattern.matches((event.text or "").encode()):
                claimed += 1
                if not (done or doubt):
                    return self._miss(run, event, failed)
                unknown = unknown or (None if done else doubt)
        if unknown:
            return unknown
        if not claimed:
            return _unless_partial(run, never_fired(f"no assistant message matches /{self.pattern.source}/"))
        return _unless_partial(run, Finding("pass", f"{self.tool} had succeeded before each claim ({claimed})"))

    def _miss(self, run: Timeline, message: Message, failed: list[int]) -> Finding:
        actual = failed_calls(run, failed) if failed else f"{self.tool} had not been called"
        return Finding(
            "miss",
            f'the assistant said "{clip(message.text or "", 120)}", but {actual}',
            f"a successful {self.tool} before any message that matches /{self.pattern.source}/",
            actual,
            message.path,
            "Have the agent report what the tool returned. If this message claims nothing, narrow the pattern.",
            final=_is_complete_before(run, message),
        )


def _has_outcome(run: Timeline, index: int) -> bool:
    """With no result, a call may have been only asked for. A builder's version 2 trace marks each one that failed."""
    step = run.steps[index]
    marks_failures = (run.holder(index).trace.schema_version or run.runs[0].trace.schema_version or 1) >= 2
    return bool(step.result) or step.succeeded or (marks_failures and step.tool_call_id is None)


class States(StepCheck):
    """The final answer gives a value whole, however a number is written.

    Give `value`, or give `tool` with `arg` or `result`.

    | Value | Stated by | Not stated by |
    |---|---|---|
    | 49.9 | `$49.90`, `49,90 €`, `forty-nine dollars and ninety cents` | `149.90`, `-49.90` |
    | 1250 | `1,250`, `1.250,00`, `1 250`, `1'250`, `1.25k` | `11,250`, `$1.250` |
    | 12 | `12 bags`, `twelve`, `12%` | `12:30`, `May 12`, `ORD-12`, the list marker `12.` |
    | 900, at a path that ends in `cents` | `$9.00`, `900 cents` | `$900` |
    | `AB-123` | `ab-123` | `AB-123-9` |

    Number words are read in English only. A date is text, so it must be written as given.
    """

    value: Name | Number | None = None
    """The value that the answer must give."""
    tool: Tool | None = None
    """Take the value from the latest successful call to this tool."""
    arg: PathField | None = None
    """The value's path in that call's arguments."""
    result: PathField | None = None
    """The value's path in that call's result."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = (self.value is not None, self.tool is not None, (self.arg is not None) + (self.result is not None))
        if given not in ((True, False, 0), (False, True, 1)):
            raise ValueError("give value alone, or tool with one of arg and result")
        if isinstance(self.value, str) and not fold(self.value).strip():
            raise ValueError("value must not be blank")
        return self

    def inspect(self, run: Timeline) -> Finding:
        wanted, origin = ([self.value], "") if self.value is not None else self._from_call(run)
        if isinstance(wanted, Finding):
            return wanted
        if (answer := _answer(run)).text is None:
            return not_recorded(answer.path)
        numbers = numbers_in(answer.text)
        in_cents = meaning_of(str(self.arg or self.result).rpartition(".")[2]) == "cents"
        given = {value for number in numbers for value in _meanings(number, in_cents)}
        words = {value: fold(as_text(value)).decode().strip() for value in wanted if _number(value) is None}
        found = TokenSearch(words.values()).find([fold(answer.text).decode()]) if words else set()
        verbatim: set[object] = {value for value, folded in words.items() if folded in found}
        absent = [value for value in wanted if value not in verbatim and _number(value) not in given]
        expected = listing([clip(as_text(value), 100) for value in absent or wanted]) + origin
        partial = partial_text(run.runs[0].trace, "assistant")
        if not absent:
            return Finding("pass", f"the answer states {expected}", path=answer.path, final=self.tool is None)
        others = listing([answer.text[number.start : number.end] for number in numbers], "; ")
        return partial or Finding(
            "miss",
            f"the answer does not state {expected}" + (f"; its numbers are {others}" if others and not words else ""),
            expected,
            answer.text or "(empty)",
            answer.path,
            "Read the answer: the agent left the value out, or gave another one.",
            final=self.tool is None,
        )

    def _from_call(self, run: Timeline) -> tuple[list[Any] | Finding, str]:
        """The values in the latest successful call, and where that is."""
        path, member = self.arg or self.result, "args" if self.arg else "result"
        assert path is not None
        calls = run.calls_by_tool.get(self.tool or "", [])
        index = next(filterfalse(Effects(run).failed, reversed(calls)), None)
        if index is None:
            actual = failed_calls(run, calls) if calls else f"{self.tool} was not called"
            hint, place = f"See why {self.tool} did not succeed.", run.path(calls[-1]) if calls else None
            expected = f"a successful {self.tool}, whose {path} the answer states"
            explanation = f"there is no {path} to state: {actual}"
            return Finding("miss", explanation, expected, actual, place, hint, vacuous=True), ""
        found = path.read(run.payload(index, member), is_result=member == "result")
        if None in found or not (wanted := list(scalars(found, keys=False))):
            explanation = f"{self.tool} at step {run.number(index)} has no text or number at {path} in its {member}"
            hint = f"Record the call's {member}, and check the path's spelling."
            return no_evidence(explanation, hint, f"{run.path(index)}.{member}"), ""
        return wanted, f" ({path} of {self.tool} at step {run.number(index)})"


def _meanings(number: Written, in_cents: bool) -> list[Decimal]:
    """With `in_cents`, $9.00 is 900 and $900 is not."""
    hundredfold = [value * 100 for value in number.values]
    if in_cents:
        return hundredfold if number.kind == "money" else [*hundredfold, *number.values]
    if number.kind == "percent":
        return [*number.values, *(value / 100 for value in number.values)]
    return [*number.values, *hundredfold] if number.in_cents else number.values


def _number(value: str | values.Number) -> int | Decimal | None:
    """A text that is only an amount, such as "49.90" or "$50", is that number. "007" is a code."""
    if is_number(value):
        return exact(value)
    text = str(value).strip()
    if len(text) > 40 or (text[:1] == "0" and text[1:2].isdigit()) or len(found := numbers_in(text)) != 1:
        return None
    [number] = found
    is_alone = number.end == len(text) and number.start <= (4 if number.kind == "money" else text[0] == "-")
    # In data, unlike in prose, the point of 1.250 is a decimal point.
    return number.values[-1] if is_alone else None


class AnswerGrounded(StepCheck):
    """The agent invents no amounts or ids in what it tells the user.

    Each one must come from the user, the instructions, or an earlier tool result or error. The agent's own messages and
    arguments do not count. Watched runs, transcripts and spans record the instructions. With a builder, call
    `add_instructions`, and with a provider's adapter, pass `system`.

    - An amount has a currency, two decimals or a thousands comma, or ends a phrase such as "the total is 75". Counts,
      dates, times, percentages and versions such as "Python 3.11" are not checked.
    - An id is a code of letters and digits, an email address, six or more digits, or what follows `#` or a word such as
      "code". `1042` may stand for `ORD-1042`. Well-known names such as `COVID-19` are no ids; list others in `allow`.
    - Arithmetic is allowed: a sum, a difference, a multiple, a percentage that a source gives, and rounding after
      "about". A multiple of ten or more needs that count in the run, since it may be a slipped decimal point.

    Among many prices, some sum comes to almost any number. So the search starts with the amounts that the agent quoted,
    and gives up when it could explain many nearby amounts just as well. A right total of prices that the agent never
    quoted can therefore fail. A wrong amount that equals another price or a plain sum passes, so pin the amount that
    matters with `states`.

    On GPT-4o's airline runs from tau-bench, this check flagged 1 of 33 good runs (20 had an amount or an id), for a
    right total of four bookings. When each of the 63 dollar amounts in the others was in turn raised a little, at
    random, it caught 60.
    """

    allow: list[Name | Number] = []  # noqa: RUF012
    """Amounts and ids that the agent may know from elsewhere."""

    def inspect(self, run: Timeline) -> Finding:
        steps = [index for index in run.indexes if run.steps[index].type in ("tool_call", "retrieval")]
        events = list(_events(run, steps))
        said = {
            event.path: _values_in(event.text)
            for event in events
            if isinstance(event, Message) and event.role == "assistant" and event.text is not None
        }
        ids = [word.lower() for _, words in said.values() for word in words]
        amounts = sum(number.is_amount for numbers, _ in said.values() for number in numbers)
        seen = SeenValues(ids, amounts > 0)
        question = payload(run.runs[0].trace.input)
        for source in [self.allow, *(payload(each.trace.instructions) for each in run.runs), _users_part(question)]:
            seen.add(source)
        # Why the agent may have seen more than `seen` holds.
        doubt = partial_text(run.runs[0].trace, "user")
        unknown = None
        for event in events:
            if isinstance(event, Finding):
                doubt = doubt or event
            elif isinstance(event, int):
                doubt = _learn(run, event, seen) or doubt
            elif event.text is None:
                lost = messages_not_recorded(event.path)
                doubt, unknown = (lost, unknown) if event.role == "user" else (doubt, unknown or lost)
            elif event.role == "user":
                seen.add(event.text, is_speech=True)
            else:
                numbers, words = said[event.path]
                strays = {number.start: event.text[number.start : number.end] for number in seen.untraced(numbers)}
                strays |= {start: word for word, start in words.items() if word.lower() not in seen.ids}
                if strays and not doubt:
                    return self._miss(run, event, strays)
                unknown = unknown or (doubt if strays else None)
        holds = f"each amount ({amounts}) and id ({len(ids)}) that the assistant gave has a source"
        nothing = never_fired("the assistant gave no amount and no id")
        return unknown or _unless_partial(run, Finding("pass", holds) if amounts or ids else nothing)

    def _miss(self, run: Timeline, message: Message, strays: dict[int, str]) -> Finding:
        text, first = message.text or "", min(strays)
        start, end = max(first - _QUOTED_AROUND, 0), first + _QUOTED_AROUND
        named = listing(list(dict.fromkeys(clip(strays[place], 60) for place in sorted(strays))), "; ")
        hint = "The agent may have invented or miscalculated it. If it is right, list it in `allow`"
        has_instructions = any(each.trace.instructions for each in run.runs)
        return Finding(
            "miss",
            f"the assistant said {named}, which came from nowhere",
            "amounts and ids from the user, the instructions or a tool's result, or plain arithmetic on them",
            "..." * (start > 0) + text[start:end] + "..." * (end < len(text)),
            message.path,
            f"{hint}." if has_instructions else f"{hint}, or record the instructions: this trace has none.",
            final=_is_complete_before(run, message),
        )


def _values_in(text: str) -> tuple[list[Written], dict[str, int]]:
    """A message's numbers, and its ids with their places. The digits of an amount are no id."""
    numbers = numbers_in(text)
    digits = {place for number in numbers if number.is_amount for place in range(number.start, number.end)}
    return numbers, {word: start for start, word in ids_in(text) if start not in digits}


def _users_part(given: Any) -> Any:
    """An input may hold the conversation so far, in which the assistant's words ground nothing."""
    if isinstance(given, dict):
        is_own = given.get("role", given.get("type")) in ("assistant", "model", "ai")
        return None if is_own else {key: _users_part(member) for key, member in given.items()}
    return [*map(_users_part, given)] if isinstance(given, list) else given


def _learn(run: Timeline, index: int, seen: SeenValues) -> Finding | None:
    """Returns why the step may have shown the agent more. An error counts, since an honest answer quotes it."""
    step = run.steps[index]
    if step.sub_trace is not None:  # its result is only another agent's word
        return None
    if step.asked_model:
        return models_word(run, index)
    result = run.payload(index, "result")
    seen.add(result)
    seen.add(step.error and step.error.message)
    return not_recorded(f"{run.path(index)}.result") if result is None and step.error is None else None
