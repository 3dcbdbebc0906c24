"""What a model must be asked about a trace. A question holds only texts, so it can travel without the trace."""

from functools import cache

from msgspec import Struct

from attestd.checks.base import Finding, not_recorded
from attestd.checks.conversation import place_not_recorded
from attestd.checks.targets import TargetedSpec
from attestd.checks.view import TraceView
from attestd.core.compiling import Suite
from attestd.core.evaluating import PAID_LAYERS
from attestd.core.guard import Guard, crashed, unguarded
from attestd.core.rows import finding_row, stopped_row
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import as_text, payload


class Question(Struct, gc=False):
    # Of its row.
    index: int
    spec: TargetedSpec
    # The row to report if there is no text to ask about.
    unaskable: Row | None = None
    # The target's text, the part of it that a passing row quotes, and the trace's input.
    text: str = ""
    excerpt: str = ""
    given: str = ""
    # For a judge of conduct: the path of each message and call of the conversation.
    places: tuple[str, ...] = ()
    # Whether the score must miss the threshold.
    negated: bool = False
    # The trace's, to keep out of the answer.
    secrets: tuple[str, ...] = ()


def questions(trace: Trace, suite: Suite, rows: list[Row], guard: Guard = unguarded) -> list[Question]:
    """One for each embedding or judge row that `evaluate` left open."""
    if not rows or rows[-1].layer not in PAID_LAYERS:
        return []
    view = TraceView(trace)

    @cache
    def given() -> str:
        value = payload(trace.input)
        return "" if value in (None, {}) else as_text(value)

    def fill_in(question: Question) -> Question:
        entry, target = suite[question.index], view.nothing_seen or view.first(question.spec)
        if isinstance(target, Finding):
            question.unaskable = finding_row(entry, target)
        elif target.unrecorded:
            question.unaskable = finding_row(entry, not_recorded(target.path))
        else:
            question.text, question.excerpt = target.text, target.excerpt
            question.given = given() if entry[1].kind == "llm_judge" else ""
            if getattr(question.spec, "policy", None):
                run = view.timeline(question.spec.agent)
                events = run.with_messages(run.calls)
                question.places = tuple(run.path(each) if isinstance(each, int) else each.path for each in events)
                # A policy is mostly about what must come first.
                if unplaced := [index for index in run.calls if not run.is_in_a_turn(index)]:
                    question.unaskable = finding_row(entry, place_not_recorded(run.root_step(unplaced[0])))
        return question

    def stand_in(question: Question, cause: str) -> Question:
        return Question(question.index, question.spec, stopped_row(suite[question.index], cause))

    def attempt(question: Question) -> Question:
        try:
            return fill_in(question)
        except Exception as error:
            return stand_in(question, crashed(error))

    blank = [
        Question(index, spec, negated=compiled.negated)
        for index, (_, compiled) in enumerate(suite)
        if isinstance(spec := compiled.spec, TargetedSpec) and rows[index].reason == "missing_evidence"
    ]
    return guard(attempt, blank, stand_in)
