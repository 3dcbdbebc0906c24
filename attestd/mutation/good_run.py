"""What the operators need to know of the run that they mutate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from attestd.approval.drafting import Choice
from attestd.approval.varying import Marker, without_secrets
from attestd.checks.timeline import Timeline
from attestd.checks.writes import Effects, annotated_effects, guess
from attestd.mutation.mutants import Group
from attestd.mutation.subjects import Subject
from attestd.once import once
from attestd.wire.trace import Step
from attestd.wire.values import FLOATS

Fields = dict[str, Any]


class Setting(NamedTuple):
    """What is known beyond one run."""

    # The tools that the user has named. Without it, the run's own specs may name some.
    choice: Choice | None = None
    secrets: Sequence[str] = ()
    # A call to each tool with which this agent wrote in some run.
    known_writes: Mapping[str, Step] = {}


class GoodRun:
    def __init__(self, subject: Subject, setting: Setting) -> None:
        self.subject, self.setting = subject, setting
        named = [each.choice for each in subject.candidates]
        self.choice = setting.choice or Choice(*(sorted({name for it in named for name in it[n]}) for n in (0, 1)))
        self.timeline = run = Timeline.of(subject.trace).as_named([*self.choice.writes, *self.choice.reads])
        self.effects = Effects(run, *self.choice)
        # The calls to mutate. Like every index here, they are the timeline's.
        self.calls = [index for index in run.calls if not (subject.is_fixture and run.holder(index).route)]
        self.writes = dict.fromkeys(i for i in run.calls if self.effects.of(i).writes and not self.effects.failed(i))
        # The steps that write, or hold a step that does.
        routes = {self._route(index) for index in self.writes}
        self._writing = {route[:end] for route in routes for end in range(1, len(route) + 1)}

    def _route(self, index: int) -> tuple[int, ...]:
        return *self.timeline.holder(index).route, self.timeline.position(index)

    def site(self, index: int) -> str:
        """ "2" in the root, and "2/0" in the sub-trace of step 2."""
        return "/".join(map(str, self._route(index)))

    def group(self, index: int) -> Group:
        """Of a mutant that removes or repeats the call."""
        return "writes" if self._route(index) in self._writing else "reads"

    def args(self, index: int) -> Fields:
        args = self.timeline.payload(index, "args", FLOATS)
        return args if isinstance(args, dict) else {}

    def showable(self, named: Sequence[tuple[str, Fields]]) -> list[Fields]:
        """Each of these objects without the members that hold a secret."""
        calls = [{"tool": name, "args": fields} for name, fields in named]
        hidden = without_secrets(calls, [fields for _, fields in named], self.setting.secrets)
        return [
            {key: value for key, value in fields.items() if call["args"].get(key) == value}
            for (_, fields), call in zip(named, hidden, strict=True)
        ]

    @once
    def shown_args(self) -> dict[int, Fields]:
        run = self.timeline
        return dict(zip(run.calls, self.showable([(run.names[i], self.args(i)) for i in run.calls]), strict=True))

    @once
    def pinned_args(self) -> dict[int, Fields]:
        """Of each write, as an approved file has them: free text and generated values are marks, and secrets gone."""
        run = self.timeline
        unknown = {run.names[index] for index in self.writes if self.effects.of(index).basis == "unknown"}
        marked = Marker(run, self.effects, unknown).writes()
        return {
            index: {name: call["args"].get(name) for name in self.shown_args[index]}
            for index, call in zip(self.writes, marked, strict=False)
        }

    def unused_writes(self) -> dict[str, Step]:
        """A call to each tool that writes, and that the agent has but did not write with."""
        run = self.timeline
        annotated = annotated_effects(run)
        offered = [tool.name for tool in run.runs[0].trace.offered_tools or ()]
        names = [name for name in offered if annotated.get(name, guess(name, None) == (True, "name"))]
        found = {name: Step("tool_call", name) for name in (self.choice.writes if self.setting.choice else names)}
        used = {name for index in self.writes for name in (run.names[index], run.steps[index].name)}
        found |= self.setting.known_writes
        return {name: found[name] for name in sorted(found.keys() - used - {*self.choice.reads})}
