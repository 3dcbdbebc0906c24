"""Which reply each prompt goes on from, and which tool call each of its results answers.

A prompt usually starts with a whole earlier prompt, and only the rest is looked at. In that rest, the last call or
words that some model was seen to reply with show where the conversation stood. So a history may be trimmed or
rewritten before that point, and ids may repeat or be absent. A call that no model was seen to ask for is from
before the watch, or was put there by the program; it is kept once, however many prompts repeat it.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from attestd.traces.messages import Call, Result
from attestd.traces.traffic.model_calls import Entry, ModelCall, deed_of
from attestd.traces.traffic.streams import parsed
from attestd.wire.display import clip
from attestd.wire.trace import Gap
from attestd.wire.values import scalars

# A text this long does not turn up in another by chance.
_DISTINCTIVE_LENGTH = 20
# How many model calls back a shorter reply is still looked for.
_RECENT_CALLS = 8


class ToolUse(Struct, eq=False):
    call: Call
    deed: Hashable
    # None if it was seen only in a prompt.
    asked_in: "Link | None" = None
    result: Result | None = None
    # The first request that held its result. The provider's own tools have theirs in the reply that asked.
    answered_in: "Link | None" = None

    @property
    def is_hosted(self) -> bool:
        return self.asked_in is not None and self.answered_in is self.asked_in


class Link(Struct, eq=False):
    """A model call, and its place among the others."""

    call: ModelCall
    # Equal for equal prompts.
    digest: int = 0
    # The calls that its reply asked for.
    uses: list[ToolUse] = []
    follows: "Link | None" = None
    # Its own agent has gone on from its reply.
    is_followed: bool = False
    # Where in the prompt that reply ends, and which of its calls the prompt has results for.
    news_start: int = 0
    answers: list[ToolUse] = []
    # By position in the prompt, the calls that no model was seen to ask for.
    history: dict[int, ToolUse] = {}
    # Its messages in the user's role that hold what a model wrote.
    relayed: set[Entry] = set()

    @property
    def news(self) -> list[Entry]:
        return self.call.prompt[self.news_start :]

    @property
    def is_retold(self) -> bool:
        """Another agent has worked since the reply that it follows."""
        return any(entry.kind == "retelling" for entry in self.news)

    @property
    def question(self) -> str:
        return next((entry.text or "" for entry in reversed(self.call.prompt) if entry.kind == "user"), "")

    @property
    def attempt(self) -> Hashable:
        """Equal for a request and its repeats."""
        return self.digest, self.call.persona


class Linker:
    def __init__(self) -> None:
        self.links: list[Link] = []
        self._by_digest: dict[int, list[Link]] = {}
        # Replies under each of `_keys`, and under that key together with their prompt's digest.
        self._replies: dict[Hashable, list[Link]] = defaultdict(list)
        # The latest reply under each name that a provider keeps a conversation by.
        self._stored: dict[str | None, Link] = {}
        self._by_id: dict[str | None, ToolUse] = {}
        self._history: dict[tuple[int, int], ToolUse] = {}
        self._quotes = _Quotes()

    def add(self, call: ModelCall) -> None:
        link = Link(call)
        if call.request is not None:
            state = call.request.server_state
            self._link_prompt(link, self._stored.get(state[1]) if state else None)
            link.relayed = self._quotes.relayed(link, self.links[-_RECENT_CALLS:])
            self._by_digest.setdefault(link.digest, []).append(link)
            if call.reply is not None:
                self._note_reply(link)
                self._stored[state[1] if state and state[0] == "conversation" else call.response_id] = link
                self._stored[call.response_id] = link
        self.links.append(link)

    def _link_prompt(self, link: Link, stored: Link | None) -> None:
        prompt, start, earlier = link.call.prompt, 0, []
        digest = stored.call.index + 1 if stored else 0
        for position, entry in enumerate(prompt):
            if position and digest in self._by_digest:
                start, earlier = position, self._by_digest[digest]
            digest = hash((digest, entry.key))
        link.digest = digest
        alike = (each for each in reversed(earlier) if each.call.persona.resembles(link.call.persona))
        base = next(alike, earlier[-1]) if earlier else None
        link.history = dict(base.history) if base else {}
        repeated: dict[int, ToolUse] = {}
        if found := None if stored and not _goes_on(prompt, stored) else self._last_reply(link, start, base):
            link.follows, link.news_start = found
            repeated = _repeated_calls(prompt, start, *found)
        elif base and base.call.reply and _may_follow(link, base, prompt[start]):
            link.follows, link.news_start = base, start
        elif base:
            link.follows, link.news_start, link.answers = base.follows, base.news_start, [*base.answers]
        else:
            link.follows = stored or self._reply_answered_by(prompt)
        self._pair_results(link, start, repeated)
        if link.follows and link.call.reply and link.call.persona.resembles(link.follows.call.persona):
            link.follows.is_followed = True

    def _last_reply(self, link: Link, start: int, base: Link | None) -> tuple[Link, int] | None:
        """The reply that the prompt shows last, and where it ends there."""
        prompt = link.call.prompt
        for position in range(len(prompt) - 1, start - 1, -1):
            for key in self._keys(prompt[position]):
                to_base = self._replies.get((base.digest, key), []) if base else []
                replies = chain(reversed(to_base), reversed(self._replies.get(key, [])))
                if (found := _likeliest(replies, link)) is not None:
                    return found, position + 1
        return None

    def _keys(self, entry: Entry) -> list[Hashable]:
        """The keys under which the entry's reply may be found, the surest first."""
        if entry.call is None:
            return [entry.text] if entry.kind == "assistant" else []
        if entry.call.id is None:
            return [entry.deed]
        # A framework may give a call an id of its own, or clear its arguments.
        is_history = (entry.key, 1) in self._history
        return [entry.key] if is_history else [entry.key, (entry.call.id, entry.call.name), entry.deed]

    def _reply_answered_by(self, prompt: list[Entry]) -> Link | None:
        uses = (self._by_id.get(entry.result.id) for entry in reversed(prompt) if entry.result and entry.result.id)
        return next((use.asked_in for use in uses if use and use.result is None), None)

    def _pair_results(self, link: Link, start: int, repeated: dict[int, ToolUse]) -> None:
        prompt, follows = link.call.prompt, link.follows
        # The calls that the next results answer. One that an earlier prompt settled has no use here.
        waiting: list[tuple[Call, ToolUse | None]] = []
        if follows and not repeated:
            waiting = [(use.call, use) for use in follows.uses if not use.is_hosted]
        counts = Counter(prompt[position].key for position in link.history)
        for position, entry in enumerate(prompt[start:], start):
            if entry.gap:
                link.call.gaps.append(entry.gap)
            elif entry.kind == "compaction" and not self.links:
                cause = "the first request holds a summary of messages that are not there"
                link.call.gaps.append(Gap(cause, "Watch the conversation from its start."))
            elif entry.call:
                use = repeated.get(position)
                if use and use.result is None and _was_edited(use, entry):
                    cause = f"a later prompt shows other arguments for a call of {clip(use.call.name, 100)}"
                    link.call.gaps.append(Gap(cause, "Record the run with spans, which show what a tool was given."))
                is_old = position < link.news_start and any(key in self._replies for key in self._keys(entry))
                if use is None and not is_old:
                    counts[entry.key] += 1
                    use = self._history.setdefault((entry.key, counts[entry.key]), ToolUse(entry.call, entry.deed))
                    link.history[position] = use
                if position == start or prompt[position - 1].call is None:
                    waiting = []
                waiting.append((entry.call, use))
                if use:
                    self._by_id[entry.call.id] = use
            elif entry.result and (use := self._use_of(link, position, entry.result, waiting)):
                if follows and use.asked_in is follows and not use.is_hosted:
                    link.answers.append(use)
                elif use.result is None and _is_late(use, link):
                    cause = f"the result of {clip(use.call.name, 100)} reached the model only after later calls"
                    link.call.gaps.append(Gap(cause, "Send each result with the request that follows its call."))
                if use.result is None:
                    use.result, use.answered_in = entry.result, link

    def _use_of(
        self, link: Link, position: int, result: Result, waiting: list[tuple[Call, ToolUse | None]]
    ) -> ToolUse | None:
        for place, (call, use) in enumerate(waiting):
            if _answers(result, call):
                del waiting[place]
                return use
        if position < link.news_start:  # its call was trimmed away
            return None
        if result.id is not None and result.id in self._by_id:
            return self._by_id[result.id]
        if result.name:  # a result proves its call
            use = ToolUse(call := Call(result.id, result.name), deed_of(call))
            link.history[position] = use = self._history.setdefault((link.call.prompt[position].key, 1), use)
            return use
        cause = clip(f"a result answers the call {result.id!r}, which no request or reply holds")
        link.call.gaps.append(Gap(cause, "Watch the conversation from its start."))
        return None

    def _note_reply(self, link: Link) -> None:
        assert link.call.reply is not None
        keys: set[Hashable] = {link.call.words.strip()}
        for message in link.call.reply.whole:
            keys.add((message.words or "").strip())
            uses = [ToolUse(call, deed_of(call), link) for call in message.calls]
            link.uses += uses
            self._by_id |= {use.call.id: use for use in uses}
            waiting: list[tuple[Call, ToolUse | None]] = [(use.call, use) for use in uses]
            for result in message.results:
                found = next((pair for pair in waiting if _answers(result, pair[0])), None)
                waiting = [pair for pair in waiting if pair is not found]
                if (use := found[1] if found else self._by_id.get(result.id)) and use.result is None:
                    use.result, use.answered_in = result, link
        for use in link.uses:
            keys |= {hash((use.call.id, use.deed)), (use.call.id, use.call.name), use.deed}
        for key in keys - {""}:
            self._replies[key].append(link)
            self._replies[link.digest, key].append(link)
        self._quotes.add(link)


def _goes_on(prompt: list[Entry], stored: Link) -> bool:
    """Some clients name the stored conversation and send its last reply too."""
    ids = {use.call.id for use in stored.uses}
    return any(entry.call and entry.call.id in ids for entry in prompt)


def _may_follow(link: Link, base: Link, following: Entry) -> bool:
    """For a prompt that adds to an earlier one, without that one's reply as it was given."""
    return following.kind == "assistant" or link.call.persona == base.call.persona


def _likeliest(replies: Iterable[Link], link: Link) -> Link | None:
    """Of equal replies, the first of the same agent's that it has not gone on from yet."""
    best, best_rank = None, (False, False)
    for reply in replies:
        rank = reply.call.persona.resembles(link.call.persona), not reply.is_followed
        if reply.digest != link.digest and (best is None or rank > best_rank):
            best, best_rank = reply, rank
            if all(rank):
                break
    return best


def _repeated_calls(prompt: list[Entry], start: int, reply: Link, end: int) -> dict[int, ToolUse]:
    """By position, the calls of a reply that ends at `end` in the prompt."""
    unmatched: dict[Hashable, deque[ToolUse]] = defaultdict(deque)
    for use in reply.uses:
        for key in ((use.call.id, use.deed), use.deed, (use.call.id, use.call.name)):
            unmatched[key].appendleft(use)
    found: dict[ToolUse, int] = {}
    for position in range(end - 1, start - 1, -1):
        entry = prompt[position]
        if entry.kind == "user" or len(found) == len(reply.uses):
            break
        if entry.call:
            keys = (entry.call.id, entry.deed), entry.deed, (entry.call.id, entry.call.name)
            if (match := next((use for key in keys for use in unmatched[key] if use not in found), None)) is None:
                break
            found[match] = position
    return {position: use for use, position in found.items()}


def _answers(result: Result, call: Call) -> bool:
    if result.id is None or call.id is None:
        return result.name in (None, call.name)
    return result.id == call.id and result.name in (None, call.name)


def _is_late(use: ToolUse, link: Link) -> bool:
    """The checks would take it that the calls made since had seen this result."""
    went_on = use.asked_in is not None and use.asked_in.is_followed
    return went_on and link.follows is not None and bool(link.follows.uses) and not link.is_retold


def _was_edited(use: ToolUse, entry: Entry) -> bool:
    """A person or a program changed an argument before the tool ran. Adding or clearing one is no such change."""
    if use.deed == entry.deed or entry.call is None:
        return False
    asked, shown = parsed(bytes(use.call.args)), parsed(bytes(entry.call.args))
    return isinstance(asked, dict) and isinstance(shown, dict) and any(shown.get(k, v) != v for k, v in asked.items())


class _Quotes:
    """Finds what models wrote inside later messages in the user's role."""

    def __init__(self) -> None:
        self._by_opening: dict[str, set[str]] = defaultdict(set)
        # A text that was sent before any model wrote it stays its sender's.
        self._verdicts: dict[int, bool] = {}

    def add(self, link: Link) -> None:
        question = link.question
        for text in _written(link):
            if len(text) >= _DISTINCTIVE_LENGTH and " " in text and text not in question:
                self._by_opening[text[:_DISTINCTIVE_LENGTH]].add(text)

    def relayed(self, link: Link, recent: list[Link]) -> set[Entry]:
        since = link.follows.call.index if link.follows else -1
        others = [each for each in recent if each.call.index > since and each.call.persona != link.call.persona]
        said = [entry for entry in link.news if entry.kind == "user" and entry.text]
        found = {entry for entry in said if self._has_quote(entry)}
        return found | {entry for entry in said[-1:] if any(_repeats(entry.text or "", each) for each in others)}

    def _has_quote(self, entry: Entry) -> bool:
        if entry.key not in self._verdicts:
            text, openings = entry.text or "", self._by_opening
            starts = range(len(text) - _DISTINCTIVE_LENGTH + 1) if openings else ()
            self._verdicts[entry.key] = any(
                text.startswith(quote, start)
                for start in starts
                for quote in openings.get(text[start : start + _DISTINCTIVE_LENGTH], ())
            )
        return self._verdicts[entry.key]


def _written(link: Link) -> Iterator[str]:
    words = link.call.words.strip()
    values = [words, parsed(words), *(parsed(bytes(use.call.args)) for use in link.uses)]
    return (text.strip() for text in scalars(values, keys=False) if isinstance(text, str))


def _repeats(text: str, other: Link) -> bool:
    """Whether it holds the other call's whole reply. A guardrail that was shown the text did not write it."""
    words = other.call.words.strip()
    if not words or words not in text or text in other.question:
        return False
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text) is not None
