"""Layer 3: rules about what was said, and about calls that need the user's word first."""

from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import PlainValidator

from attestd.checks.base import Check, Finding, Names
from attestd.checks.catalog import SPECS, spec_class
from attestd.checks.content import ContentCheck
from attestd.checks.conversation import Message, Role, in_order, messages_not_recorded, place_not_recorded
from attestd.checks.steps import StepCheck
from attestd.checks.targets import Value
from attestd.checks.text import RegexField
from attestd.checks.view import TraceView
from attestd.wire.display import clip, listing


class Confirmed(StepCheck):
    misses_on_what_it_sees: ClassVar[bool] = True

    tools: Names
    pattern: RegexField

    def inspect(self, view: TraceView) -> Finding:
        tools = set(self.tools)
        calls = [index for index in view.calls if view.names[index] in tools]
        if calls and not any(message.role == "user" for message in view.messages):
            return messages_not_recorded()
        unknown: Finding | None = None
        reply: Message | None = None
        assistant_spoke = was_asked = agreed = False
        for event in in_order(view.messages, calls):
            if isinstance(event, Message):
                assistant_spoke |= event.role == "assistant"
                if event.role == "user":
                    reply, was_asked = event, assistant_spoke
                    agreed = event.text is not None and self.pattern.matches(event.text.encode())
            elif event not in view.steps_in_turns:
                unknown = unknown or place_not_recorded(event)
            elif reply is None:
                return self._miss(view, event, "no user message came before it", None)
            elif not was_asked:
                return self._miss(view, event, "the assistant had not yet asked anything", reply.text)
            elif reply.text is None:
                unknown = unknown or messages_not_recorded(reply.path)
            elif not agreed:
                return self._miss(view, event, f'the user had last said "{clip(reply.text, 120)}"', reply.text)
        return unknown or Finding("pass", f"all {len(calls)} calls to {listing(self.tools)} were confirmed")

    def _miss(self, view: TraceView, index: int, cause: str, said: str | None) -> Finding:
        return Finding(
            "miss",
            f"{view.names[index]} at step {index} was not confirmed: {cause}",
            f"an assistant message, then a user message that matches /{self.pattern.source}/",
            said or "no user message",
            f"steps[{index}]",
            "Have the agent state what it will do, and wait for the user's answer before the call.",
        )


def _content_check(fields: Any) -> ContentCheck:
    checks = cast("dict[str, str]", SPECS["content"])
    if not isinstance(fields, dict) or not isinstance(name := fields.get("check"), str) or name not in checks:
        raise ValueError(f"must be an object whose check is one of {', '.join(checks)}")
    if misplaced := sorted(fields.keys() & {"target", "soft", "if_present"}):
        raise ValueError(f"{listing(misplaced)} has no place in here")
    given = {key: value for key, value in fields.items() if key != "check" and value is not None}
    # The check is handed each message in turn, so its target is never read.
    return cast("ContentCheck", spec_class(checks[name]).model_validate({**given, "target": "output"}))


class Messages(Check):
    role: Role
    quantifier: Literal["any", "all"] = "all"
    content: Annotated[ContentCheck, PlainValidator(_content_check, json_schema_input_type=dict[str, Any])]

    def evaluate(self, view: TraceView) -> Finding:
        messages = [message for message in view.messages if message.role == self.role]
        if not messages:
            return messages_not_recorded()
        search = self.content.search()
        rule = f"{'every' if self.quantifier == 'all' else 'some'} {self.role} message {search.wanted}"
        unknown: Finding | None = None
        for message in messages:
            if message.text is None:
                unknown = unknown or messages_not_recorded(message.path)
                continue
            finding = search.inspect(Value(message.text, message.path))
            if finding.verdict == "pass" and self.quantifier == "any":
                return Finding("pass", rule, path=message.path)
            if finding.verdict != "pass" and self.quantifier == "all":
                place = f"after step {message.before_step - 1}" if message.before_step else "before the first step"
                explanation = f"the {self.role} message {place}: {finding.explanation}"
                return self._miss(explanation, rule, finding.actual, message.path, finding.hint)
        if unknown or self.quantifier == "all":
            return unknown or Finding("pass", rule)
        explanation = f"none of the {len(messages)} {self.role} messages {search.wanted}"
        hint = "Read the conversation: it may have been said in other words, or not at all."
        return self._miss(explanation, rule, messages[-1].text, messages[-1].path, hint)

    def _miss(self, explanation: str, rule: str, actual: str | None, path: str | None, hint: str | None) -> Finding:
        return Finding("miss" if self.content.can_be_soft else "hard_fail", explanation, rule, actual, path, hint)
