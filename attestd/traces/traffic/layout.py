"""Runs written out as a trace: a step for each model call and tool call, and the conversation around them.

A message in the user's role is recorded as words that are not known unless the traffic shows that a user sent it.
The checks then give `missing_evidence` where the verdict rests on it.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from decimal import Decimal

from attestd.traces.messages import Message, result_of
from attestd.traces.recorder import Recorder
from attestd.traces.responses import model_step
from attestd.traces.traffic import wording
from attestd.traces.traffic.links import Link, Linker, ToolUse
from attestd.traces.traffic.model_calls import Entry, ExchangeReader
from attestd.traces.traffic.runs import Runs, answer_of, output_use, structured_of
from attestd.traces.traffic.speakers import Speakers
from attestd.traces.transcript import finish
from attestd.wire.display import clip
from attestd.wire.exchange import Exchange
from attestd.wire.trace import ABSENT, Gap, Handoff, OfferedTool, Step, Trace, TraceMetadata
from attestd.wire.values import raw

NO_TRAFFIC = Gap(
    "no conversation with a model was seen during the watch",
    "Check that the agent runs, and is awaited, inside the watch; that its model is not a mock, a cache or a model in "
    "the same process; that it uses HTTP, not gRPC or a WebSocket; and that a child process inherits the environment.",
)
_FROM_HISTORY = raw({"from_history": True})


def trace_of(
    exchanges: Iterable[Exchange],
    trace_id: str = "watched",
    agent_id: str | None = None,
    error_pattern: str | None = None,
) -> Trace:
    """The run that these exchanges show. They come in the order in which they started.

    `agent_id` names the main agent. A tool result that matches `error_pattern` (RE2) marks its call as failed.
    Raises ValueError only for that pattern: traffic that cannot be read makes the trace incomplete.
    """
    reader, linker = ExchangeReader(), Linker()
    for call in filter(None, map(reader.read, exchanges)):
        linker.add(call)
    granted = {use.call.approval_id for link in linker.links for use in link.uses} - {None}
    # A request for approval and the call that follows it are one call.
    placed = {use for link in linker.links for use in link.uses if use.call.id in granted}
    return _Layout(Runs(linker.links), None, placed, error_pattern, agent_id).trace(trace_id)


class _Layout:
    """One trace of the tree: the runs that are directly inside one tool call, or inside none."""

    def __init__(
        self, runs: Runs, inside: ToolUse | None, placed: set[ToolUse], error_pattern: str | None, name: str | None
    ) -> None:
        self._runs, self._inside, self._error_pattern = runs, inside, error_pattern
        # The tool calls that have a step somewhere in the tree, or need none.
        self._placed = placed
        self._speakers = Speakers(runs.inside[inside], runs, name)
        self._recorder = Recorder(error_pattern)
        self._handoffs: list[Handoff] = []
        self._steps: dict[ToolUse, Step] = {}
        self._holders: list[tuple[int, ToolUse]] = []
        self._failed: dict[Hashable, int] = {}
        # How often each message has been recorded, and the prompts that have been.
        self._heard: Counter[int] = Counter()
        self._prompts: set[int] = set()
        self._last_user_key: int | None = None
        self._last_spoken: Link | None = None
        # For each model call that was spoken, the one that opened its conversation.
        self._openers: dict[Link | None, Link] = {}

    def trace(self, trace_id: str) -> Trace:
        recorder, speakers = self._recorder, self._speakers
        self._merge_repeats()
        for link in speakers.links:
            self._add(link)
        for link in speakers.links:
            for use in link.history.values():  # only other prompts than the conversation's had these
                if self._needs_step(use):
                    recorder.steps.append(self._tool_step(use, speakers.name_of(link)))
        for index, use in self._holders:
            inner = _Layout(self._runs, use, self._placed, self._error_pattern, use.call.name)
            recorder.steps[index].sub_trace = sub_trace = inner.trace(f"{trace_id}-{index}")
            sub_trace.parent_trace_id = trace_id
        if not speakers.spoken and self._inside is None:
            recorder.gaps.append(NO_TRAFFIC)
        tools: dict[str, OfferedTool] = {}
        for request in {link.call.persona: link.call.request for link in speakers.links if link.call.request}.values():
            tools |= {tool.name: tool for tool in request.tools}
        first = speakers.spoken[0] if speakers.spoken else None
        trace = Trace(
            trace_id,
            raw(self._output()),
            agent_id=speakers.name_of(first) if first else None,
            input=ABSENT if recorder.question is None else raw({"message": recorder.question}),
            metadata=self._metadata(),
            handoffs=self._handoffs or None,
            offered_tools=list(tools.values()) if first else None,
        )
        replies = [message for link in speakers.links if link.call.reply for message in link.call.reply.messages]
        return finish(trace, recorder, replies)

    def _merge_repeats(self) -> None:
        """A request that was sent again asks for its calls again. If the first reply led nowhere, they count once."""
        repeats: dict[Hashable, Link] = {}
        for link in reversed(self._speakers.links):
            repeat = repeats.get(link.attempt)
            if repeat and not link.is_followed:
                deeds = Counter(use.deed for use in repeat.uses)
                for use in link.uses:
                    if deeds[use.deed] and use.result is None and use not in self._runs.inside:
                        deeds[use.deed] -= 1
                        self._placed.add(use)
                        if link.call.exchange.response != repeat.call.exchange.response and use is not output_use(link):
                            cause = f"a request was sent twice, and both replies asked for {use.call.name}"
                            remedy = "Record the run with spans, which show whether the tool ran twice."
                            link.call.gaps.append(Gap(clip(cause), remedy))
            if link.call.reply:
                repeats[link.attempt] = link

    def _add(self, link: Link) -> None:
        call, recorder, run = link.call, self._recorder, self._runs.of[link]
        name, speaks = self._speakers.name_of(link), run in self._speakers.speaking
        recorder.gaps += call.gaps
        if (use := self._runs.handoffs.get(link)) and use.asked_in and name:
            giver = self._speakers.name_of(use.asked_in) or ""
            self._handoffs.append(Handoff(giver, name, len(recorder.steps)))
            now = call.exchange.started_ms
            if (step := self._steps.get(use)) and not use.result:  # the framework took it out of the history
                step.result = raw({"handed_to": name})
            recorder.add(Step("agent_call", name, agent_id=name, started_at_ms=now, ended_at_ms=now))
        if speaks:
            recorder.instruct(call.persona.instructions)
            self._hear(link)
        elif link is run.first and run.has_tools and run not in self._speakers.side_jobs:
            said = [entry for entry in link.news if entry.kind == "user"]
            if any(not self._heard[entry.key] and entry not in link.relayed for entry in said):
                recorder.user_says(None)  # the user may have been speaking to this other agent
        step = model_step(call.model, call.tokens, call.reply)
        step.name = "completion" if call.request else call.api
        step.started_at_ms, step.ended_at_ms = call.exchange.started_ms, call.exchange.ended_ms
        step.agent_id, step.error = name, call.error
        if call.request:
            step.retry_of = self._failed.pop(link.attempt, None)
            self._failed |= {link.attempt: len(recorder.steps)} if call.error else {}
        recorder.add(step)
        self._add_uses([use for use in link.uses if use.is_hosted], name, None)
        if speaks and call.reply:
            self._speak(link, call.reply.messages)
        elif call.gaps and not call.reply and (speaks or not call.request):
            recorder.assistant_says(None)
        self._add_uses([use for use in link.uses if not use.is_hosted], name, f"reply-{call.index}")

    def _speak(self, link: Link, messages: list[Message]) -> None:
        words = link.call.words
        if link.call.error or any(message.withheld for message in messages):
            self._recorder.assistant_says(None)
        elif words:
            self._recorder.assistant_says(words)
        if (use := output_use(link)) and not link.call.error:
            self._recorder.assistant_says(bytes(use.call.args).decode(errors="replace"))
        self._heard[hash(("assistant", words.strip()))] += 1

    def _add_uses(self, uses: list[ToolUse], name: str | None, reply_id: str | None) -> None:
        for use in filter(self._needs_step, uses):
            self._holders += [(len(self._recorder.steps), use)] if use in self._runs.inside else []
            self._recorder.add(self._tool_step(use, name)).reply_id = reply_id if len(uses) > 1 else None

    def _needs_step(self, use: ToolUse) -> bool:
        return use not in self._placed and (use in self._runs.inside or not wording.is_output_tool(use.call.name))

    def _tool_step(self, use: ToolUse, name: str | None) -> Step:
        self._placed.add(use)
        step = Step("tool_call", use.call.name, use.call.args, tool_call_id=use.call.id, agent_id=name)
        self._steps[use] = step
        if use.result:
            step.result = result_of(use.result.content)
            self._recorder.mark_outcome(step, use.result.content, use.result.is_error)
        if use.asked_in is None:
            step.metadata = _FROM_HISTORY
        elif use.answered_in and not use.is_hosted:
            # The tool ran somewhere between the reply and the next request.
            asked, answered = use.asked_in.call.exchange.ended_ms, use.answered_in.call.exchange.started_ms
            if asked is not None and answered is not None:
                step.started_at_ms, step.ended_at_ms = min(asked, answered), answered
        return step

    def _hear(self, link: Link) -> None:
        """Records what the prompt adds to the conversation."""
        prompt, last, recorder = link.call.prompt, self._last_spoken, self._recorder
        handoff = self._runs.handoffs.get(link)
        before = handoff.asked_in if handoff else last if link.is_retold else link.follows
        self._openers[link] = self._openers.get(before, link)
        is_next = link.follows is not None and link.follows is last
        # Otherwise its news may have been in other prompts, and is new only where it has a message more often.
        counts = Counter(() if is_next else (entry.key for entry in prompt[: link.news_start]))
        turns, batch = len(recorder.turns), None
        for position, entry in enumerate(link.news, link.news_start):
            if (use := link.history.get(position)) and self._needs_step(use):
                batch = batch or f"history-{link.call.index}-{position}"
                recorder.add(self._tool_step(use, self._speakers.name_of(link))).reply_id = batch
            elif entry.kind != "call":
                batch = None
            if entry.kind in ("user", "assistant"):
                counts[entry.key] += 1
                if is_next or counts[entry.key] > self._heard[entry.key] or self._is_said_again(link, position):
                    self._heard[entry.key] += 1
                    self._record(link, position, entry)
        if before and last and self._openers[link] is not self._openers[last] and turns == len(recorder.turns):
            recorder.user_says(None)  # the latest words belong to another conversation
        self._last_spoken = link
        self._prompts.add(link.digest)

    def _is_said_again(self, link: Link, position: int) -> bool:
        """For a message that has been heard before, in a history that was trimmed."""
        entry = link.call.prompt[position]
        if link is not self._runs.of[link].first or entry is not link.call.prompt[-1] or entry.kind != "user":
            return False
        return entry.key != self._last_user_key or (link.follows is not None and link.digest not in self._prompts)

    def _record(self, link: Link, position: int, entry: Entry) -> None:
        recorder, last = self._recorder, self._last_spoken
        if entry.kind == "assistant":
            if position + 1 < len(link.call.prompt):  # otherwise it is the start of the reply, written for the model
                recorder.assistant_says(entry.text)
            return
        recorder.user_says(entry.text if self._is_users(link, position, entry) else None)
        self._last_user_key = entry.key
        if (
            last
            and self._openers[link] is link
            and not any(each.kind == "assistant" for each in link.call.prompt[:position])
        ):
            # Only a question that had been put could be answered by an agent that is sent no history.
            was_put = (last.call.exchange.ended_ms or 0) <= (link.call.exchange.started_ms or 0)
            recorder.turns[-1].opens_conversation = not (was_put and "?" in last.call.words)

    def _is_users(self, link: Link, position: int, entry: Entry) -> bool:
        run, follows = self._runs.of[link], link.follows
        if link is not run.first or wording.is_doubtful(entry.text or ""):
            return False
        if self._inside is not None:  # a sub-agent's input is what its caller wrote
            return True
        if run not in self._speakers.listening or entry in link.relayed:
            return False
        # The user speaks after an answer. A message after a tool's result, or after a useless reply, is a program's.
        before = (each for each in reversed(link.call.prompt[:position]) if each.kind not in ("user", "framework"))
        if (previous := next(before, None)) and previous.result:
            return wording.is_output_receipt(previous.result.content)
        if follows is None or follows.call.request is None:
            return True
        wanted_output = follows.call.request.wants_json or follows.call.request.wants_call
        return bool(structured_of(follows) if wanted_output else follows.call.words.strip() or follows.uses)

    def _output(self) -> dict[str, object]:
        if not self._speakers.spoken:
            return {"message": None}
        last = self._speakers.spoken[-1]
        answer, structured = answer_of(last), structured_of(last)
        for link in self._speakers.links:
            run = self._runs.of[link]
            may_answer = link.call.request or link.call.gaps
            if link.call.index > last.call.index and may_answer and run not in self._speakers.side_jobs:
                if structured_of(link) and link.follows is last and not run.has_tools:
                    structured = structured_of(link)  # LangGraph asks for it in a call of its own
                else:
                    # The user may have been shown this call's reply, or the conversation's.
                    self._recorder.assistant_says(None)
                    answer = None
        return {"message": answer} | ({"structured": structured} if structured and answer is not None else {})

    def _metadata(self) -> TraceMetadata:
        """A sum with a part missing would let a limit pass, so it stays unset."""
        calls, spoken = [link.call for link in self._speakers.links], self._speakers.spoken
        metadata = TraceMetadata(model=spoken[-1].call.model if spoken else None)
        if not spoken and self._inside is None:
            return metadata
        tokens, costs = [call.tokens.total for call in calls], [call.cost_usd for call in calls]
        if None not in tokens:
            metadata.total_tokens = sum(filter(None, tokens))
        if None not in costs:
            metadata.cost_usd = float(sum(filter(None, costs), Decimal(0)))
        if self._inside is None:  # a sub-agent may go on after the root's last call
            calls = [link.call for link in self._runs.of]
        times = [time for call in calls for time in (call.exchange.started_ms, call.exchange.ended_ms)]
        if len(known := [time for time in times if time is not None]) == len(times):
            metadata.latency_ms = max(known) - min(known)
        return metadata
