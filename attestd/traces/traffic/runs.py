"""Model calls grouped into runs, and each run put in the tool call that started it.

A run is the work on one request: a model call, and those that bring it its tools' results, repeat it, or take over
from it in a hand-off. A run that starts while another's tool call is waiting for its result is a sub-agent of that
call. Of several such calls, the one whose result holds the run's answer is chosen, then the one whose arguments the
run was given, and then by time.
"""

from collections.abc import Hashable
from math import inf
from typing import Any, NamedTuple

from msgspec import Raw, Struct

from attestd.traces.messages import result_of
from attestd.traces.traffic import wording
from attestd.traces.traffic.links import Link, ToolUse
from attestd.traces.traffic.streams import parsed
from attestd.wire.display import clip
from attestd.wire.embedded import embedded_json
from attestd.wire.limits import MAX_SUB_TRACE_DEPTH
from attestd.wire.trace import ABSENT, Gap
from attestd.wire.values import scalars

# A shorter text has to be the whole of another to count as being in it.
_TELLING_LENGTH = 4


class Run(Struct, eq=False):
    links: list[Link]
    # The tool call that it ran in, and the run that made that call.
    inside: ToolUse | None = None
    parent: "Run | None" = None
    depth: int = 0
    # It wrote a title or a verdict for the program.
    is_side_job: bool = False
    # It began and ended during a call of its own agent, which may have started it, as may another user.
    may_be_nested: bool = False

    @property
    def first(self) -> Link:
        return self.links[0]

    @property
    def has_tools(self) -> bool:
        """Any but one for its output."""
        offered = (name for link in self.links for name in link.call.persona.tools)
        called = (use.call.name for link in self.links for use in link.uses)
        outputs = {use.call.name for use in map(output_use, self.links) if use}
        return not all(map(wording.is_output_tool, {*offered, *called} - outputs))


class Runs:
    def __init__(self, links: list[Link]) -> None:
        self.of: dict[Link, Run] = {}
        # For the first model call of an agent that took over, the tool call that handed the work to it.
        self.handoffs: dict[Link, ToolUse] = {}
        # The runs in each tool call, and under None the root's.
        self.inside: dict[ToolUse | None, list[Run]] = {None: []}
        self._open: list[ToolUse] = []
        self._starts = self._group(links)
        for link in links:
            if run := self._starts.get(link):
                self._place(run)
            self._open += [use for use in link.uses if not use.is_hosted]

    def _group(self, links: list[Link]) -> dict[Link, Run]:
        kept = {link.follows for link in links if link.answers and _is_same_agent(link)}
        runs: list[Run] = []
        failed: dict[Hashable, Link] = {}
        for link in links:
            before = failed.pop(link.attempt, None) if link.call.request else None
            if before is None and link.follows and _continues(link, link.follows not in kept):
                before = link.follows
                if use := _handoff_in(link, before):
                    self.handoffs[link] = use
            if before is None:
                runs.append(Run([]))
            self.of[link] = self.of[before] if before else runs[-1]
            self.of[link].links.append(link)
            if link.call.error:
                failed[link.attempt] = link
        for run in runs:
            instructions = f"{run.first.call.persona.instructions}\n{run.first.question}"
            run.is_side_job = wording.is_side_job(instructions, answer_of(run.links[-1]) or "", run.has_tools)
        return {run.first: run for run in runs}

    def _place(self, run: Run) -> None:
        first = run.first
        self._open = [use for use in self._open if _is_open(use, first)]
        if use := next((use for use in reversed(self._open) if self._hands_over(use, run)), None):
            assert use.asked_in is not None
            self._open = [each for each in self._open if each.asked_in is not use.asked_in]
            self.handoffs[first], giver = use, self.of[use.asked_in]
            giver.links += run.links
            self.of |= dict.fromkeys(run.links, giver)
            return
        given = f"{first.call.persona.instructions}\n{first.question}"
        answer = answer_of(run.links[-1])
        fits = [(fit, use) for use in self._open if (fit := self._fit(use, run, given, answer)) is not None]
        if fits:
            best = max(fit.evidence for fit, _ in fits)
            tied = [(fit, use) for fit, use in fits if fit.evidence == best]
            _, run.inside = max(tied, key=lambda pair: pair[0])
            assert run.inside.asked_in is not None
            run.parent = self.of[run.inside.asked_in]
            run.depth = run.parent.depth + 1
            rivals = {use.call.name for _, use in tied if not _is_within(run, use)} - {run.inside.call.name}
            if rivals and any(link.uses for link in run.links):
                cause = f"nothing shows whether {run.inside.call.name} or {min(rivals)} started an agent"
                first.call.gaps.append(Gap(clip(cause), "Give the agent the tool's arguments, or return its answer."))
        self.inside.setdefault(run.inside, []).append(run)

    def _hands_over(self, use: ToolUse, run: Run) -> bool:
        """A framework may take the call out of the history that it gives to the next agent."""
        asker, first = use.asked_in, run.first
        # Google ADK shows an agent its hand-off's result only if the work comes back to it.
        is_answered = use.answered_in is not None and not use.answered_in.is_retold
        if is_answered or run.is_side_job or not first.call.request or not asker:
            return False
        if asker.call.persona == first.call.persona or asker is not self.of[asker].links[-1]:
            return False
        if wording.is_handoff(use.call.name):
            return True
        is_same_request = first.question == asker.question and run.has_tools
        is_other_agent = not first.call.persona.resembles(asker.call.persona)
        return is_other_agent and (first.is_retold or is_same_request) and not wording.is_output_tool(use.call.name)

    def _fit(self, use: ToolUse, run: Run, given: str, answer: str | None) -> "_Fit | None":
        """None if the run was not in this call."""
        assert use.asked_in is not None
        asker, first, holder = use.asked_in.call, run.first, self.of[use.asked_in]
        if holder is run or holder.depth >= MAX_SUB_TRACE_DEPTH:
            return None
        arguments = _texts(parsed(bytes(use.call.args)))
        passed = sum(len(text) for text in arguments if _is_in(text, given) or text == first.question)
        returned = bool(answer and use.result and _holds(result_of(use.result.content), answer))
        ends_within = use.answered_in is not None and run.links[-1].call.index < use.answered_in.call.index
        is_given = first.question.strip() in arguments
        if first.call.request is None:
            fits = ends_within
        elif first.call.persona.resembles(asker.persona):  # more often the next turn, a repeat or another user
            may_fit = ends_within and first.digest != holder.first.digest
            fits = may_fit and (returned or is_given)
            run.may_be_nested |= may_fit and first.follows is None
        elif run.is_side_job:
            fits = ends_within and (returned or is_given)
        elif use.result is None:
            fits = bool(passed) and (run.has_tools or is_given)
        else:
            started_after = (first.call.exchange.started_ms or inf) >= (asker.exchange.ended_ms or 0)
            fits = returned or is_given or (ends_within and (started_after or bool(passed)))
        if not fits:
            return None
        goes_on = first.follows is not None and self.of[first.follows].inside is use
        return _Fit((returned, passed, ends_within, goes_on), holder.depth, use not in self.inside)


class _Fit(NamedTuple):
    evidence: tuple[bool, int, bool, bool]
    depth: int
    is_vacant: bool


def output_use(link: Link) -> ToolUse | None:
    """The call by which the reply gives the run's structured output."""
    is_forced = link.call.request is not None and link.call.request.wants_call
    for use in link.uses:
        is_accepted = use.result is None or wording.is_output_receipt(use.result.content)
        if wording.is_output_tool(use.call.name) or (is_accepted and use.result is not None):
            return use
        if is_forced and is_accepted and wording.may_be_output_tool(use.call.name):
            return use
    return None


def structured_of(link: Link) -> Raw:
    if link.call.gaps and link.call.error:
        return ABSENT
    if use := output_use(link):
        return use.call.args
    wants_json = link.call.request is not None and link.call.request.wants_json
    return (wants_json and embedded_json(link.call.words)) or ABSENT


def answer_of(link: Link) -> str | None:
    """None unless the reply is whole, and waits for no tool."""
    reply = link.call.reply
    if reply is None or link.call.error or any(each.withheld or each.role == "unknown" for each in reply.messages):
        return None
    if use := output_use(link):
        return bytes(use.call.args).decode(errors="replace") or None
    return link.call.words if all(use.is_hosted for use in link.uses) else None


def _is_same_agent(link: Link) -> bool:
    return link.follows is not None and link.call.persona.resembles(link.follows.call.persona)


def _continues(link: Link, is_unclaimed: bool) -> bool:
    """Whether it is part of the run that it follows. `is_unclaimed`: that run's own agent did not go on with it."""
    assert link.follows is not None
    if link.is_retold and _is_same_agent(link):
        return False
    is_asked = any(entry.kind == "user" for entry in link.news)
    if not link.answers or (is_asked and output_use(link.follows) is not None and not _was_refused(link)):
        return _is_same_agent(link) and not is_asked
    if _is_same_agent(link):
        return True
    persona = link.call.persona
    is_side_job = not persona.tools and wording.names_a_side_job(f"{persona.instructions}\n{link.question}")
    return is_unclaimed and (not is_side_job or any(wording.is_handoff(use.call.name) for use in link.answers))


def _was_refused(link: Link) -> bool:
    use = link.follows and output_use(link.follows)
    return bool(use and use.result and not wording.is_output_receipt(use.result.content))


def _handoff_in(link: Link, before: Link) -> ToolUse | None:
    if link.call.persona == before.call.persona:
        return None
    named = next((use for use in before.uses if wording.is_handoff(use.call.name)), None)
    return named or (None if _is_same_agent(link) else next(iter(link.answers), None))


def _is_open(use: ToolUse, now: Link) -> bool:
    """A call that never gets a result is over once its agent is asked again."""
    if use.answered_in is not None:
        return use.answered_in.call.index > now.call.index
    return use.asked_in is not None and use.asked_in.call.persona != now.call.persona


def _is_within(run: Run | None, use: ToolUse) -> bool:
    return run is not None and (run.inside is use or _is_within(run.parent, use))


def _texts(value: Any) -> list[str]:
    return [text.strip() for text in scalars(value, keys=False) if isinstance(text, str)]


def _is_in(part: str, text: str) -> bool:
    return part == text or (len(part) >= _TELLING_LENGTH and part in text)


def _holds(result: Raw, answer: str) -> bool:
    value, answer = parsed(bytes(result)), answer.strip()
    if isinstance(structured := parsed(answer), dict) and isinstance(value, dict):
        return structured in (value, *value.values()) or answer in _texts(value)
    return any(_is_in(answer, text) for text in _texts(value))
