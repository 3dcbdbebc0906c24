"""One trace as the checks of a batch see it. Everything is worked out on first use and then kept."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from attestd.checks.base import Finding
from attestd.checks.conversation import Message, messages_not_recorded, messages_of, transcript
from attestd.checks.targets import CONVERSATION, Target, TargetedSpec, Value, descend, not_recorded, unresolved
from attestd.once import once
from attestd.wire.display import did_you_mean, listing
from attestd.wire.limits import MIB
from attestd.wire.trace import Node, Step, Trace, walk
from attestd.wire.values import DECIMALS, FLOATS, encode, payload

# Decoded JSON is up to twenty times its size, so past this the steps' payloads are decoded afresh on each read.
_MOST_KEPT_BYTES = 2 * MIB


class TraceView:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.steps: list[Step] = trace.steps or []
        self.names = [step.name for step in self.steps]
        self.hides_tool_calls = _hides_tool_calls(trace)
        self._payloads: dict[tuple[int, str, Decoder[Any]], Any] = {}
        self._kept_bytes = 0
        # The first match of each target, by its source text.
        self.resolved: dict[str, Value | Finding] = {}

    @once
    def size(self) -> int:
        return len(encode(self.trace))

    @once
    def known_names(self) -> dict[str, None]:
        """Each step name once, in order."""
        return dict.fromkeys(self.names)

    @once
    def calls(self) -> list[int]:
        """The indexes of the tool calls."""
        return [index for index, step in enumerate(self.steps) if step.type == "tool_call"]

    @once
    def calls_by_tool(self) -> dict[str, list[int]]:
        by_tool: dict[str, list[int]] = {}
        for index in self.calls:
            by_tool.setdefault(self.names[index], []).append(index)
        return by_tool

    @once
    def messages(self) -> list[Message]:
        return messages_of(self.trace)

    @once
    def steps_in_turns(self) -> set[int]:
        return {index for turn in self.trace.turns or () for index in turn.step_indices or ()}

    @once
    def tree(self) -> list[Node]:
        return walk(self.trace)

    @once
    def names_in_tree(self) -> set[str]:
        names = set(self.known_names)
        for node in self.tree[1:]:
            names.update([step.name for step in node.trace.steps or ()])
        return names

    @once
    def tree_hides_tool_calls(self) -> bool:
        return True in [_hides_tool_calls(node.trace) for node in self.tree]

    def payloads_of(self, target: Target) -> list[Raw]:
        """Those that the target may lie in. The conversation is in none."""
        if target.step_name is None:
            return [] if target.member == CONVERSATION else [self.trace.output]
        return [getattr(step, target.member) for step in self.steps if step.name == target.step_name]

    def exact_payload(self, index: int, member: str) -> Any:
        """A step's `args` or `result` with exact decimals. None if it was not recorded."""
        return self._decoded(getattr(self.steps[index], member), (index, member, DECIMALS))

    def _decoded(self, sent: Raw, key: tuple[int, str, Decoder[Any]]) -> Any:
        value = self._payloads.get(key)
        if value is None:
            value = payload(sent, key[2])
            self._kept_bytes += len(sent)
            if self._kept_bytes <= _MOST_KEPT_BYTES or key[0] < 0:
                self._payloads[key] = value
        return value

    def first(self, spec: TargetedSpec) -> Value | Finding:
        """The value at the spec's target, or the finding that stands in for it."""
        return self.resolve(spec.target, spec.if_present)

    def resolve(self, target: Target, if_present: bool) -> Value | Finding:
        found = self.resolved.get(target.source)
        if found is None:
            if target.member == CONVERSATION:
                found = self._conversation()
            elif target.step_name is None:
                found = self._read(target, -1)
            elif target.step_name in self.known_names:
                found = self._read(target, self.names.index(target.step_name))
            else:
                return self._no_such_step(target.step_name, if_present)
            self.resolved[target.source] = found
        return found

    def others(self, target: Target) -> Iterable[Value | Finding]:
        """The target in each later step of the same name."""
        if self.names.count(target.step_name or "") < 2:
            return ()
        matches = [index for index, name in enumerate(self.names) if name == target.step_name]
        return (self._read(target, index) for index in matches[1:])

    def _read(self, target: Target, index: int) -> Value | Finding:
        path = target.member if index < 0 else f"steps[{index}].{target.member}"
        sent = getattr(self.trace if index < 0 else self.steps[index], target.member)
        if not sent:
            return not_recorded(path)
        return descend(self._decoded(sent, (index, target.member, FLOATS)), path, target.keys)

    def _conversation(self) -> Value | Finding:
        if not self.messages:
            return messages_not_recorded()
        if wordless := [message.path for message in self.messages if message.text is None]:
            return messages_not_recorded(wordless[0])
        return Value(transcript(self.trace, self.messages, self.calls), CONVERSATION)

    def _no_such_step(self, name: str, allowed: bool) -> Finding:
        if self.hides_tool_calls:
            return not_recorded("steps")
        if allowed:
            return Finding("pass", f"no step is named '{name}', and the check applies only if one is")
        known = list(self.known_names)
        problem = f"no step is named '{name}'{did_you_mean(name, known[:200])}"
        return unresolved(problem, "steps", f"steps: {listing(known) or 'none'}")


def _hides_tool_calls(trace: Trace) -> bool:
    return trace.metadata is not None and trace.metadata.tool_calls_recorded is False
