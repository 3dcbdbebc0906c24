"""A run's steps as one list, in which a sub-trace's steps follow the step that holds it.

Checks refer to a step by its index in this list, and ask for its `path` or `number` to name it. A timeline that is
limited to one agent keeps the same indexes, and leaves the other agents' steps out of `indexes`, `calls` and `names`.

A timeline also knows where calls may be missing. Nothing is missing before the first such place, so a finding that
rests only on the steps before it is final.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.json import Decoder

from attestd.checks.base import Finding, no_evidence
from attestd.checks.completeness import callees, incomplete, own_gap, unrecorded_agent, unrecorded_agents
from attestd.checks.conversation import Message, messages_of
from attestd.checks.tool_names import OfferedNames, any_has_server, spellings
from attestd.once import once
from attestd.wire.display import did_you_mean, listing
from attestd.wire.failures import reports_failure
from attestd.wire.limits import MIB
from attestd.wire.trace import Gap, Step, Trace
from attestd.wire.values import DECIMALS, payload

T = TypeVar("T")

# Decoded JSON is up to twenty times its size, so past this the steps' payloads are decoded afresh on each read.
_MOST_KEPT_BYTES = 2 * MIB
_MOST_OTHER_PATHS = 100


class AgentRun(Struct, gc=False, eq=False):
    """One trace of the tree."""

    trace: Trace
    agent: str | None
    # The index of each step that leads down to it, and the agent that took that step. Both are empty for the root.
    route: tuple[int, ...] = ()
    callers: tuple[str | None, ...] = ()

    @property
    def depth(self) -> int:
        return len(self.route)

    @property
    def path(self) -> str:
        return "".join([f"steps[{position}].sub_trace." for position in self.route])


class PlacedGap(Struct, gc=False):
    """Calls of `agent` may be missing from the step at `index` on."""

    index: int
    agent: str | None
    callers: tuple[str | None, ...]
    gap: Gap
    path: str


class _Tree:
    """What the timelines of one trace share."""

    def __init__(self, root: Trace) -> None:
        self.steps: list[Step] = []
        # For each step: the trace that holds it, and by how much its index here exceeds its index there.
        self.holders: list[AgentRun] = []
        self.offsets: list[int] = []
        self.runs: list[AgentRun] = []
        self.gaps: list[PlacedGap] = []
        self.unrecorded_agent: Finding | None = None
        # By index, the agent that made each agent_call, whose own `agent_id` may name the agent that it calls.
        self.delegators: dict[int, str | None] = {}
        self._payloads: dict[tuple[int, str, Decoder[Any]], Any] = {}
        self._kept_bytes = 0
        self._add(AgentRun(root, root.agent_id))
        # None unless the tools of every agent are known, since any name could be a tool of the others.
        self.offered: OfferedNames | None = None
        if root.offered_tools and not self.unrecorded_agent:
            offers = [run.trace.offered_tools for run in self.runs]
            if None not in offers:
                tools = [tool.name for offer in offers for tool in offer or ()]
                self.offered = OfferedNames(tools, [step.name for step in self.steps])

    def _add(self, run: AgentRun) -> None:
        trace, steps = run.trace, run.trace.steps or []
        self.runs.append(run)
        if gap := own_gap(trace):
            self.gaps.append(PlacedGap(len(self.steps), run.agent, run.callers, gap, f"{run.path}steps"))
        start = 0
        branches = [n for n, step in enumerate(steps) if step.sub_trace is not None or step.type == "agent_call"]
        if branches or trace.handoffs:
            called, unrecorded = callees(trace), dict(unrecorded_agents(trace))
            handed_by = {handoff.step_index: handoff.from_agent for handoff in trace.handoffs or ()}
            for position in sorted({*branches, *handed_by}):
                self._extend(run, steps, start, start := position + 1)
                step = steps[position]
                callee = (step.sub_trace and step.sub_trace.agent_id) or called.get(position, step.name)
                tag = None if step.type == "agent_call" and step.agent_id == callee else step.agent_id
                caller = self.delegators[len(self.steps) - 1] = handed_by.get(position) or tag or run.agent
                callers = (*run.callers, caller)
                if step.sub_trace is not None:
                    self._add(AgentRun(step.sub_trace, callee, (*run.route, position), callers))
                elif position in unrecorded:
                    path = f"{run.path}steps[{position}]"
                    self.gaps.append(PlacedGap(len(self.steps), callee, callers, gap := unrecorded_agent(callee), path))
                    self.unrecorded_agent = self.unrecorded_agent or incomplete(gap, path)
        self._extend(run, steps, start, len(steps))

    def _extend(self, run: AgentRun, steps: list[Step], start: int, end: int) -> None:
        self.holders += [run] * (end - start)
        self.offsets += [len(self.steps) - start] * (end - start)
        self.steps += steps[start:end]

    @once
    def owners(self) -> list[str | None]:
        """The agent that took each step."""
        owners = [step.agent_id or run.agent for step, run in zip(self.steps, self.holders, strict=True)]
        for index, agent in self.delegators.items():
            owners[index] = agent
        return owners

    @once
    def agents(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*(run.agent for run in self.runs), *self.owners])))

    @once
    def messages(self) -> list[Message]:
        return messages_of(self.runs[0].trace)

    @once
    def steps_in_turns(self) -> set[int]:
        return {index for turn in self.runs[0].trace.turns or () for index in turn.step_indices or ()}

    def decoded(self, index: int, member: str, decoder: Decoder[Any]) -> Any:
        value = self._payloads.get(key := (index, member, decoder))
        if value is None:
            value = payload(sent := getattr(self.steps[index], member), decoder)
            self._kept_bytes += len(sent)
            if self._kept_bytes <= _MOST_KEPT_BYTES:
                self._payloads[key] = value
        return value


class Timeline:
    # Why it is not known whether some step is the tool that the check names.
    doubt: Finding | None = None

    def __init__(self, tree: _Tree, agent: str | None) -> None:
        self._tree = tree
        self.agent = agent
        self.steps = tree.steps
        self.runs = tree.runs
        self.offered = tree.offered
        # The finding about the first agent that was called, and of whose work and cost nothing is known.
        self.unrecorded_agent = tree.unrecorded_agent
        self.indexes: Sequence[int] = range(len(tree.steps))
        if agent is not None:
            self.indexes = [index for index, owner in enumerate(tree.owners) if owner == agent]
        self.gap = self.gap_of(agent) if tree.gaps else None

    @classmethod
    def of(cls, root: Trace) -> "Timeline":
        return cls(_Tree(root), None)

    def limited_to(self, agent: str) -> "Timeline":
        return Timeline(self._tree, agent)

    def as_named(self, tools: Collection[str]) -> "Timeline":
        """With each MCP tool spelt as it is in `tools`."""
        if not self.has_servers and not any_has_server(tools):
            return self
        spelled, doubt = spellings(self.by_name, dict.fromkeys(tools))
        if not spelled and doubt is None:
            return self
        run = Timeline(self._tree, self.agent)
        run.names, run.doubt = [spelled.get(name, name) for name in self.names], doubt
        return run

    def misspelling_in(self, tools: Iterable[str]) -> Finding | None:
        """The `spec_error` for the first name that is nearly that of an offered tool."""
        return next(filter(None, map(self.offered.misspelling, tools)), None) if self.offered else None

    @once
    def has_servers(self) -> bool:
        return any_has_server(self.by_name)

    @once
    def names(self) -> list[str]:
        """Each step's name, or "" for another agent's step."""
        if self.agent is None:
            return [step.name for step in self.steps]
        owners = self._tree.owners
        return [step.name if owners[index] == self.agent else "" for index, step in enumerate(self.steps)]

    @once
    def by_name(self) -> dict[str, list[int]]:
        """The indexes of the steps of each name, so that a check need not go through them all."""
        by_name: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            by_name[name].append(index)
        by_name.pop("", None)
        return dict(by_name)

    @once
    def calls(self) -> list[int]:
        """The indexes of the tool calls."""
        steps = self.steps
        return [index for index in self.indexes if steps[index].type == "tool_call"]

    @once
    def calls_by_tool(self) -> dict[str, list[int]]:
        by_tool: dict[str, list[int]] = {}
        for index in self.calls:
            by_tool.setdefault(self.names[index], []).append(index)
        return by_tool

    @property
    def agents(self) -> list[str]:
        """The ids of all the run's agents."""
        return self._tree.agents

    @property
    def messages(self) -> list[Message]:
        """The root's conversation. What one agent tells another is no part of it."""
        return self._tree.messages

    def owner(self, index: int) -> str | None:
        return self._tree.owners[index]

    def holder(self, index: int) -> AgentRun:
        return self._tree.holders[index]

    def by_agent(self, indexes: Iterable[int]) -> dict[str | None, list[int]]:
        groups: dict[str | None, list[int]] = {}
        owners = self._tree.owners
        for index in indexes:
            groups.setdefault(owners[index], []).append(index)
        return groups

    def position(self, index: int) -> int:
        """The step's index in its own trace."""
        return index - self._tree.offsets[index]

    def path(self, index: int) -> str:
        return f"{self.holder(index).path}steps[{self.position(index)}]"

    def other_paths(self, offenders: Iterable[int]) -> list[str] | None:
        """For a row whose own path is the first offender's."""
        return [*map(self.path, list(dict.fromkeys(offenders))[1 : _MOST_OTHER_PATHS + 1])] or None

    def number(self, index: int) -> str:
        """As an explanation names a step: "2" in the root, and "2.0 (billing)" in the sub-trace of step 2."""
        run = self.holder(index)
        number = ".".join(map(str, (*run.route, self.position(index))))
        return f"{number} ({self.owner(index)})" if run.route else number

    def numbers(self, indexes: Sequence[int]) -> str:
        return listing([*map(self.number, indexes)])

    def root_step(self, index: int) -> int:
        """The index, among the root's steps, of the step itself or of the one that it lies under."""
        route = self.holder(index).route
        return route[0] if route else self.position(index)

    def is_in_a_turn(self, index: int) -> bool:
        return self.root_step(index) in self._tree.steps_in_turns

    def payload(self, index: int, member: str, decoder: Decoder[Any] = DECIMALS) -> Any:
        """A step's `args` or `result`, by default with exact decimals. None if it was not recorded."""
        return self._tree.decoded(index, member, decoder)

    def failed(self, index: int) -> bool:
        """Whether the step has an `error`, or its result reads as a failure."""
        step = self.steps[index]
        return step.error is not None or (not step.succeeded and reports_failure(step.result))

    def with_messages(self, calls: Sequence[int]) -> Iterator[Message | int]:
        """The root's messages and these steps, as they happened."""
        done = 0
        for message in self.messages:
            while done < len(calls) and self.root_step(calls[done]) < message.before_step:
                yield calls[done]
                done += 1
            yield message
        yield from calls[done:]

    def knowledge(self, learn: Callable[[int], Mapping[Hashable, T]]) -> Iterator[tuple[int, Mapping[Hashable, T]]]:
        """Each tool call, with all that `learn` makes of the calls whose results had been seen by then.

        A result is not seen inside the step's own sub-trace, nor until every call of the same model reply is made.
        The mapping is valid until the next call is asked for. Where two calls give one key, the later one stands.
        """
        indexes = count()

        def walk(trace: Trace, known: ChainMap[Hashable, T]) -> Iterator[tuple[int, Mapping[Hashable, T]]]:
            steps = trace.steps or ()
            last_of_reply = {step.reply_id: position for position, step in enumerate(steps)}
            withheld: dict[str, dict[Hashable, T]] = {}
            for position, step in enumerate(steps):
                index, learnt = next(indexes), dict[Hashable, T]()
                if is_call := step.type == "tool_call" and self.names[index] != "":
                    yield index, known
                if step.sub_trace is not None:
                    yield from walk(step.sub_trace, known.new_child(learnt))
                if is_call:
                    learnt.update(learn(index))
                if step.reply_id is not None:
                    withheld.setdefault(step.reply_id, {}).update(learnt)
                    learnt = withheld.pop(step.reply_id) if last_of_reply[step.reply_id] == position else {}
                known.maps[0].update(learnt)

        return walk(self.runs[0].trace, ChainMap())

    def gap_of(self, agent: str | None) -> PlacedGap | None:
        """The first place where steps of that agent, or with None of any agent, may be missing."""
        gaps = self._tree.gaps
        return next((gap for gap in gaps if agent is None or agent == gap.agent or agent not in gap.callers), None)

    def is_complete_through(self, index: int, agent: str | None = None) -> bool:
        """Whether no step can be missing before this one. With `agent`, only that agent's steps matter."""
        gap = self.gap if agent is None else self.gap_of(agent)
        return gap is None or index < gap.index

    def qualify(self, finding: Finding) -> Finding:
        """The finding, or `missing_evidence` if the record cannot bear it out."""
        if self.doubt is not None:
            return self.doubt
        if self.gap is not None and not finding.final:
            return incomplete(self.gap.gap, self.gap.path)
        if self.agent is not None and finding.verdict == "pass" and self.agent not in self.agents:
            # Otherwise a misspelt id would pass every rule about what an agent must not do.
            hint = f"Check the id; the run's agents are: {listing(self.agents) or 'none named'}."
            return no_evidence(f"agent {self.agent} did not run{did_you_mean(self.agent, self.agents[:200])}", hint)
        return finding
