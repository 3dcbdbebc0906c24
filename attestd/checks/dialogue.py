"""Layer 3: rules about what was said, and about calls that need the user's word first."""

from typing import Annotated, Any, Literal, cast

from pydantic import PlainValidator

from attestd.checks.base import Finding, Tools, not_called
from attestd.checks.catalog import SPECS, spec_class
from attestd.checks.check import StepCheck
from attestd.checks.completeness import partial_text
from attestd.checks.content import ContentCheck
from attestd.checks.conversation import Message, Role, messages_not_recorded, messages_of, place_not_recorded
from attestd.checks.targets import Value
from attestd.checks.text import RegexField
from attestd.checks.timeline import Timeline
from attestd.wire.display import clip, every, listing


class Confirmed(StepCheck):
    """The user agreed before each call to these tools, whether or not the call succeeded.

    The latest user message before the call must match `pattern`, and must follow some assistant message. So a "yes" in
    the opening message confirms nothing, and neither does what one agent tells another.
    """

    tools: Tools
    """The tools that need the user's agreement."""
    pattern: RegexField
    r"""An RE2 pattern for agreement, such as `(?i)\byes\b`."""

    def inspect(self, run: Timeline) -> Finding:
        tools = set(self.tools)
        calls = [index for index in run.calls if run.names[index] in tools]
        if not calls:
            return not_called(*self.tools)
        if not any(message.role == "user" for message in run.messages):
            return messages_not_recorded()
        unknown: Finding | None = None
        reply: Message | None = None
        assistant_spoke = was_asked = agreed = False
        for event in run.with_messages(calls):
            if isinstance(event, Message):
                assistant_spoke = event.role == "assistant" or (assistant_spoke and not event.opens)
                if event.role == "user":
                    reply, was_asked = event, assistant_spoke
                    agreed = event.text is not None and self.pattern.matches(event.text.encode())
            elif not run.is_in_a_turn(event):
                unknown = unknown or place_not_recorded(run.root_step(event))
            elif reply is None:
                return self._miss(run, event, "no user message came before it", None)
            elif not was_asked:
                return self._miss(run, event, "the assistant had not yet asked anything", reply.text)
            elif reply.text is None:
                unknown = unknown or messages_not_recorded(reply.path)
            elif not agreed:
                return self._miss(run, event, f'the user had last said "{clip(reply.text, 120)}"', reply.text)
        return unknown or Finding("pass", f"the user confirmed {every(len(calls), 'call')} to {listing(self.tools)}")

    def _miss(self, run: Timeline, index: int, cause: str, said: str | None) -> Finding:
        return Finding(
            "miss",
            f"{run.names[index]} at step {run.number(index)} was not confirmed: {cause}",
            f"an assistant message, then a user message that matches /{self.pattern.source}/",
            said or "no user message",
            run.path(index),
            "Have the agent state what it will do, and wait for the user's answer before the call.",
            final=True,
        )


def _content_check(fields: Any) -> ContentCheck:
    checks = cast("dict[str, str]", SPECS["content"])
    if not isinstance(fields, dict) or not isinstance(name := fields.get("check"), str) or name not in checks:
        raise ValueError(f"must be an object whose check is one of {', '.join(checks)}")
    if misplaced := sorted(fields.keys() & {"target", "soft", "if_present", "agent"}):
        raise ValueError(f"{listing(misplaced)} has no place in here")
    given = {key: value for key, value in fields.items() if key != "check" and value is not None}
    # The check is handed each message in turn, so its target is never read.
    return cast("ContentCheck", spec_class(checks[name]).model_validate({**given, "target": "output"}))


class Messages(StepCheck):
    """A text check holds for the messages of the whole conversation, not only for the last one.

    With no message of that role, the result is `missing_evidence`. The run's `output.message` counts as the last
    assistant message. With `agent`, the assistant is that agent.
    """

    role: Role
    """Whose messages to read."""
    quantifier: Literal["any", "all"] = "all"
    """Whether every message must pass, or one is enough."""
    content: Annotated[ContentCheck, PlainValidator(_content_check, json_schema_input_type=dict[str, Any])]
    """The spec of a `content` check without its `target`, such as `{check: not_contains, value: door code}`."""

    def inspect(self, run: Timeline) -> Finding:
        spoken, own, unheard = run.messages, run.runs[:1], None
        if self.agent is not None and self.role == "assistant":  # only the root has a user
            own = [each for each in run.runs if each.agent == self.agent]
            spoken = [message for each in own for message in messages_of(each.trace, each.path)]
            silent = (each for each in own if not each.trace.turns)
            unheard = next((messages_not_recorded(f"{each.path}turns") for each in silent), run.unrecorded_agent)
        partial = next(filter(None, (partial_text(each.trace, self.role) for each in own)), None)
        finding = self._judge([message for message in spoken if message.role == self.role], unheard, partial)
        finding.final = True  # calls say nothing, and an unrecorded message has a place in the turns
        return finding

    def _judge(self, messages: list[Message], unknown: Finding | None, partial: Finding | None) -> Finding:
        """`unknown` is why there may be more messages, and `partial` why these may have had more words."""
        if not messages:
            return messages_not_recorded()
        rule = f"{'every' if self.quantifier == 'all' else 'some'} {self.role} message {self.content.wanted}"
        for message in messages:
            if message.text is None:
                unknown = unknown or messages_not_recorded(message.path)
                continue
            finding = self.content.inspect(Value(message.text, message.path))
            if partial and not finding.final:
                unknown = unknown or partial
                continue
            if finding.verdict == "pass" and self.quantifier == "any":
                return Finding("pass", rule, path=message.path)
            if finding.verdict != "pass" and self.quantifier == "all":
                place = f"after step {message.before_step - 1}" if message.before_step else "before the first step"
                explanation = f"the {self.role} message {place}: {finding.explanation}"
                return self._miss(explanation, rule, finding.actual, message.path, finding.hint)
        if unknown or self.quantifier == "all":
            return unknown or Finding("pass", rule)
        explanation = f"none of the {len(messages)} {self.role} messages {self.content.wanted}"
        hint = "Read the conversation: it may have been said in other words, or not at all."
        return self._miss(explanation, rule, messages[-1].text, messages[-1].path, hint)

    def _miss(self, explanation: str, rule: str, actual: str | None, path: str | None, hint: str | None) -> Finding:
        return Finding("miss" if self.content.can_be_soft else "hard_fail", explanation, rule, actual, path, hint)
