"""Lays messages and steps out as a trace's `steps` and `turns`, and pairs each result with its call."""

from collections import defaultdict, deque
from itertools import filterfalse
from typing import Any

from msgspec import Raw

from attestd.patterns import Regex
from attestd.traces.failures import mark_outcome
from attestd.traces.messages import Call, Message, Result, result_of
from attestd.wire.display import clip
from attestd.wire.trace import ABSENT, Gap, Step, Turn
from attestd.wire.values import raw

_ANY_ID = object()


class Recorder:
    def __init__(self, error_pattern: str | None = None) -> None:
        """A result that matches `error_pattern` (RE2) marks its call as failed. Raises ValueError."""
        self.steps: list[Step] = []
        self.turns: list[Turn] = []
        # The user's first words.
        self.question: str | None = None
        # Each system prompt once.
        self._instructions: dict[str | None, None] = {}
        # Why the replayed messages may lack calls.
        self.gaps: list[Gap] = []
        self._error_pattern = Regex(error_pattern) if error_pattern else None
        self._answered: set[int] = set()
        # The calls since the latest reply began, and the same under each (id, name) that a result could give.
        self._recent: list[Step] = []
        self._waiting: dict[tuple[object, str | None], deque[Step]] = defaultdict(deque)
        # Unanswered calls of earlier replies. Ids repeat, so only the latest call keeps one.
        self._overdue: dict[str | None, Step] = {}
        # The replayed calls since the model last got a result or a user's message.
        self._parallel: list[Step] = []

    def replay(self, message: Message) -> list[Result]:
        """Records a message of a transcript. Returns its results that belong to no known call."""
        self.gaps += message.gaps
        if message.role == "unknown":
            self.user_says(None)
            self.assistant_says(None)
        elif message.role == "system":
            self.instruct(message.text)
        elif message.role == "assistant":
            self.begin_reply()
            if message.words or message.withheld:
                self.assistant_says(message.words or None)
        steps = [*map(self.call, message.calls)]
        strays = [*filterfalse(self._answer_or_add, message.results)]
        for result in strays:
            cause = clip(f"a result answers the call {result.id!r}, which is not in the messages")
            self.gaps.append(Gap(cause, "Include every message of the run."))
        if steps:
            # A hosted tool's result is in the same message, and the model has seen it.
            self._mark_parallel([step for step in steps if not self.was_answered(step)])
        elif message.results or message.role == "user":
            self._parallel = []
        if message.is_users:
            self.user_says(message.text)
        return strays

    def instruct(self, text: str | None) -> None:
        self._instructions[text] = None

    @property
    def instructions(self) -> Raw:
        texts = [*filter(None, self._instructions)]
        return raw(texts) if texts else ABSENT

    def user_says(self, text: str | None) -> None:
        self.turns.append(Turn(len(self.turns), [], input=raw({"message": text})))
        self.question = text if self.question is None else self.question

    def assistant_says(self, text: str | None) -> None:
        self.open_turn().output = raw({"message": text})

    def open_turn(self) -> Turn:
        if not self.turns or self.turns[-1].output:
            self.turns.append(Turn(len(self.turns), []))
        return self.turns[-1]

    def add(self, step: Step) -> Step:
        indices = self.open_turn().step_indices
        assert indices is not None
        indices.append(len(self.steps))
        self.steps.append(step)
        return step

    def begin_reply(self) -> None:
        for step in filterfalse(self.was_answered, self._recent):
            self._overdue[step.tool_call_id] = step
        self._recent.clear()
        self._waiting.clear()

    def call(self, call: Call) -> Step:
        return self.expect_result(self.add(Step("tool_call", call.name, call.args, tool_call_id=call.id)))

    def expect_result(self, step: Step) -> Step:
        self._recent.append(step)
        for call_id in (step.tool_call_id, _ANY_ID):
            for name in (step.name, None):
                self._waiting[call_id, name].append(step)
        return step

    def answer(self, result: Result) -> Step | None:
        """Gives the result to the call that waits for it, if there is one."""
        step = self._waiting_for(result)
        if step is not None:
            self._fill(step, result)
        return step

    def was_answered(self, step: Step) -> bool:
        return id(step) in self._answered

    def mark_outcome(self, step: Step, content: Any, marked: bool | None = None) -> None:
        """Gives the step an error if its result, or its format through `marked`, says that it failed."""
        mark_outcome(step, content, marked, self._error_pattern)

    def _mark_parallel(self, steps: list[Step]) -> None:
        self._parallel += steps
        if len(self._parallel) > 1:
            leader = self._parallel[0]
            leader.reply_id = leader.reply_id or f"message-{len(self.steps)}"
            for step in steps:
                step.reply_id = leader.reply_id

    def _answer_or_add(self, result: Result) -> bool:
        """A result proves its call, even one that was cut from the messages. False if it names no tool."""
        if self.answer(result) is None:
            if not result.name:
                return False
            self._fill(self.add(Step("tool_call", result.name, tool_call_id=result.id)), result)
        return True

    def _fill(self, step: Step, result: Result) -> None:
        self._answered.add(id(step))
        step.result = result_of(result.content)
        self.mark_outcome(step, result.content, result.is_error)

    def _waiting_for(self, result: Result) -> Step | None:
        by_id = [(result.id, result.name), (None, result.name), (result.id, None)]
        for key in [(_ANY_ID, result.name)] if result.id is None else by_id:
            queue = self._waiting.get(key)
            while queue:
                if not self.was_answered(step := queue.popleft()):
                    return step
        return self._overdue.pop(result.id, None)
