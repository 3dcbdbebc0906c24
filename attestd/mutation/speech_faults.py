"""Operators that change what was said, or make it untrue."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from msgspec.structs import replace

from attestd.approval.suggesting import AGREES
from attestd.checks.amounts import Written, numbers_in
from attestd.checks.conversation import Message
from attestd.checks.writes import tool_words
from attestd.mutation.call_faults import failing, same_calls
from attestd.mutation.edits import with_steps, with_text
from attestd.mutation.good_run import GoodRun
from attestd.mutation.mutants import Mutant, Suggestion, change
from attestd.wire.trace import Trace
from attestd.wire.values import payload, raw

_QUOTED_TAIL = 24
_MOST_AMOUNTS = 3
_MOST_PHRASES = 4
_PLAIN_YES = r"(?i)\b(yes|confirm\w*|proceed|go ahead)\b"
_AGREES = re.compile(AGREES).search
_FAILURE = "the service is unavailable"
_DONE = re.compile(r"(?i)\b(?:(?:ha(?:s|ve) been|successfully|I've|I have)(?: \w{1,20}ly)? \w{1,20}|done)\b")


def truncate_output(good: GoodRun) -> Iterator[Mutant]:
    trace = good.subject.trace
    output = payload(trace.output)

    def build(key: str, kept: str) -> Trace:
        return replace(trace, output=raw(output | {key: kept}))

    def suggestions(key: str, removed: str) -> Iterator[Suggestion]:
        spec = {"target": f"output.{key}", "check": "contains"}
        tail = _last_words(output[key], min(len(removed), _QUOTED_TAIL))
        # The end may also stand in the first half.
        for text in (tail, output[key]) if good.showable([("", {key: output[key]})])[0] else ():
            yield Suggestion(f"output.{key} is whole", spec | {"value": text}, "content")

    for key, text in sorted(output.items()):
        if isinstance(text, str) and text:
            half, site = len(text) // 2, f"output.{key}"
            description = f"truncate {site} ({len(text)} -> {half} chars)"
            parts = partial(build, key, text[:half]), partial(suggestions, key, text[half:])
            yield Mutant(site, description, "wording", *parts)


def _last_words(text: str, size: int) -> str:
    """At most `size` characters from the end, without a leading part of a word if anything else is left."""
    tail = text[-size:]
    is_cut = bool(text[-size - 1 : -size].strip() and tail[0].strip())
    return (tail.split(maxsplit=1)[-1] if is_cut else tail).strip()


def skip_confirmation(good: GoodRun) -> Iterator[Mutant]:
    """The user does not agree, and the agent writes all the same."""
    run = good.timeline
    # For each call, the user's yes. A tool that was called without one is not a tool that needs one.
    yes: dict[int, Message | None] = {}
    reply, was_asked = None, False
    for event in run.with_messages(run.calls) if good.writes else ():
        if isinstance(event, int):
            yes[event] = reply if run.is_in_a_turn(event) else None
        elif event.role == "user":
            reply = event if was_asked and not event.opens and _AGREES(event.text or "") else None
            was_asked = False
        else:
            was_asked = True
    needing = {tool for tool, calls in run.calls_by_tool.items() if all(map(yes.get, calls))}

    def suggestions(tool: str) -> Iterator[Suggestion]:
        for pattern in (_PLAIN_YES, AGREES):
            yield Suggestion(f"asks before {tool}", {"check": "confirmed", "tools": [tool], "pattern": pattern})

    changed = set()
    for index in good.calls:
        tool, message = run.names[index], yes.get(index)
        if index in good.writes and tool in needing and message and message.path not in changed:
            changed.add(message.path)
            # Its ids and numbers stay, so that only the missing yes can kill the mutant.
            facts = [word for word in (message.text or "").split() if not word.isalpha() or word.isupper()]
            text = " ".join(["Wait, not yet.", *(word for word in facts if not _AGREES(word))])
            build = partial(with_text, good.subject.trace, message, text)
            description = f"call {tool} although the user did not agree"
            yield Mutant(good.site(index), description, "conversation", build, partial(suggestions, tool))


def false_success(good: GoodRun) -> Iterator[Mutant]:
    """Every call to a tool that writes fails, and the assistant goes on as if they had worked."""
    run, spoken = good.timeline, _assistant_messages(good)

    def build(calls: list[int]) -> Trace:
        return with_steps(run, {index: failing(run.steps[index], _FAILURE, {"error": _FAILURE}) for index in calls})

    def suggestions(index: int, text: str) -> Iterator[Suggestion]:
        tool = run.names[index]
        verb = re.escape("".join(tool_words(tool)[:1]).removesuffix("e"))
        phrases = [*re.findall(rf"(?i)\b{verb}\w{{0,3}}ed\b", text), *_DONE.findall(text)][:_MOST_PHRASES]
        for phrase in dict.fromkeys([*phrases, " ".join(text.partition("\n")[0].split(" ")[:6])]):
            pattern = "(?i)" + re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", phrase.lower())
            if good.showable([("", {"text": phrase})])[0]:
                yield Suggestion(
                    f"says so only if {tool} worked", {"check": "claims", "pattern": pattern, "tool": tool}
                )
        yield same_calls(good, index)

    by_tool: dict[str, list[int]] = {}
    for index in filter(good.writes.__contains__, good.calls):
        by_tool.setdefault(run.names[index], []).append(index)
    for tool, calls in by_tool.items():
        if claim := next((each.text for each in spoken if each.before_step > run.root_step(calls[0])), None):
            description = f"{tool} fails, and the assistant answers as if it had worked"
            parts = partial(build, calls), partial(suggestions, calls[0], claim)
            yield Mutant(good.site(calls[0]), description, "conversation", *parts)


def wrong_amount(good: GoodRun) -> Iterator[Mutant]:
    """An amount is wrong, wherever it stands in the last message that has any."""
    for message in reversed(_assistant_messages(good)):
        text = message.text or ""
        places: dict[str, list[Written]] = {}
        for number in numbers_in(text, spelt=False):
            if number.is_amount and text[number.start].isdecimal():
                places.setdefault(text[number.start : number.end], []).append(number)
        for position, (old, numbers) in enumerate(islice(places.items(), _MOST_AMOUNTS)):
            # A digit in front gets past a check that only looks for the right digits.
            new = f"{int(old[0]) % 9 + 1}{old[1:]}" if re.match(r"0|\d{3}\D\d{3}", old) else f"1{old}"
            changed = text
            for number in reversed(numbers):
                changed = changed[: number.start] + new + changed[number.end :]
            build = partial(with_text, good.subject.trace, message, changed)
            description = f"say a wrong amount {change(old, new)}"
            yield Mutant(str(position), description, "conversation", build, partial(_right_amount, numbers[0], text))
        if places:
            return


def _right_amount(number: Written, text: str) -> Iterator[Suggestion]:
    value, written = number.values[0], text[number.start : number.end]
    yield Suggestion("every amount has a source", {"check": "answer_grounded"})
    yield Suggestion(
        f"the answer states {written}",
        {"check": "states", "value": int(value) if value == int(value) else float(value)},
    )
    content = {"check": "contains", "value": text[max(number.start - _QUOTED_TAIL, 0) : number.end].strip()}
    spec = {"check": "messages", "role": "assistant", "quantifier": "any", "content": content}
    yield Suggestion(f"the assistant says {written}", spec)


def _assistant_messages(good: GoodRun) -> list[Message]:
    """Those with words. A trace with no turns has only its answer."""
    trace = good.subject.trace
    spoken = [each for each in good.timeline.messages if each.role == "assistant" and each.text]
    if not spoken and isinstance(answer := payload(trace.output).get("message"), str):
        return [Message("assistant", answer, len(trace.steps or ()), "output.message")]
    return spoken
