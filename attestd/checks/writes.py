"""Which calls change something.

The user's word comes first, then the tool's MCP annotations, then a guess. The guess reads a command that the call
carries (`ls`, `SELECT`, `GET`), the first verb of the tool's name, and whether it takes nothing but free text. A tool
that shows none of these counts as a write, since a read taken for a write gives a false alarm, and a write taken for
a read hides a fault.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import groupby, starmap
from typing import Any, Literal, NamedTuple

from attestd.checks.argument_kinds import is_always_new, is_free_text, is_id, last_word, vocabulary, words_of
from attestd.checks.commands import shell_only_reads, sql_writes
from attestd.checks.timeline import Timeline
from attestd.wire.failures import denies_success
from attestd.wire.values import payload

Basis = Literal["user", "annotation", "command", "name", "free text", "delegation", "unknown"]


class Effect(NamedTuple):
    writes: bool
    # With "command", another call of the same tool may differ.
    basis: Basis


_READS = vocabulary(
    "analyse analyze browse calc calculate compare compute describe estimate explain fetch find get glob grep inspect "
    "look lookup ls ping read retrieve search sleep summarise summarize think validate whoami "
    "geocode multiply recommend scroll translate"
)
# Also nouns, so they count only before their object, or after a plural: `list_orders` and `orders_list`.
_READS_OR_NOUNS = vocabulary("check count filter list preview query quote show track view wait")
# `track_parcel` reads, and `track_event` stores one. With any other object, `track` is doubtful.
_TRAVELLERS = vocabulary(
    "bag baggage bus container deliveries delivery driver flight luggage order orders package packages parcel parcels "
    "refund return ride shipment shipments train vehicle"
)
# With these objects, a verb that usually reads does something.
_ACTS_ON = {
    "check": vocabulary("box checkbox"),
    "count": vocabulary("click hit visit vote"),
    "ping": vocabulary("channel customer manager oncall owner team user"),
    "quote": vocabulary("post tweet"),
    "show": vocabulary("alert notification toast"),
    "track": vocabulary("click conversion event events expense goal hours metric purchase time usage view visit"),
}
_LIST_CHANGES = vocabulary("add append create delete insert remove")
# What a tool with no verb gives: `order_details`.
_FACTS = vocabulary(
    "availability balance calculator details diff forecast history info rates schema screenshot "
    "stats status tree weather"
)
_CHANGES = vocabulary(
    "accept activate adjust apply approve archive assign block buy cancel change clear close confirm copy deactivate "
    "delete deploy destroy disable drop edit enable erase grant insert install invite kill lock mark merge modify move "
    "overwrite patch pay publish purge push put reject remove rename replace reschedule reserve reset restart restore "
    "revoke set submit subscribe suspend terminate toggle unlock unsubscribe update upgrade upload upsert wipe "
    "withdraw clean flush forget join reboot rebuild share shutdown increment decrement"
)
# With nothing but free text, these leave a note.
_WRITES_WORDS = vocabulary("add append create log make post record register save send store write")
# Also nouns: `book_flight` writes, and `book_search` does not.
_CHANGES_OR_NOUNS = vocabulary(
    "book charge checkout commit deposit exchange issue order place purchase refund return schedule ship transfer"
)
_CREATES = vocabulary(
    "add book create draft insert log new open place post record register reply report schedule send submit"
)
_RUNNERS = vocabulary("call editor exec execute invoke manage request run")
_CONJUNCTIONS = vocabulary("and or then")
_READ_PHRASE = re.compile(
    r"(?:git_(?:log|show|diff|blame|status)(?:_staged|_unstaged)?|run_(?:[a-z]+_)?tests?|todo_?write|write_todos"
    r"|sequential_?thinking|final_(?:answer|result)|current_(?:time|date)|web_?search|web_?fetch|directory_tree"
    r"|ask_(?:user|human)(?:_question)?|exit_plan_mode|bash_output|cat|cd|pwd|exchange_rate|end_(?:call|chat|conversation)"
    r"|open_(?:file|nodes)|browser_(?:take_)?(?:snapshot|screenshot)|check_for_[a-z]+|resolve_library_id"
    r"|(?:is|has|can)_(?!.*(?:_and_|_or_)).+)"
).fullmatch
_WRITE_PHRASE = re.compile(r"(?:^|_)(?:check_(?:in|out|off)|for_sale|as_read)(?:_|$)").search
_HAND_OFF = re.compile(r"(?:transfer|hand_?off|delegate|escalate|route)_(?:back_)?to_").match
_PLAIN_READS = vocabulary("find get list lookup read retrieve search")
# `list_item(price)` puts it on sale.
_OFFER = vocabulary("asking_price price price_cents")
_SEARCH_ARGUMENTS = vocabulary("k limit max_results q query top_k")
_ASSIGNMENTS = vocabulary("input query request task")
_TO_A_PERSON = vocabulary("agent agents human humans manager operator person representative staff supervisor support")

Verb = Literal["read", "fact", "change", "words", "runner"]


@lru_cache(4096)
def _verb(words: tuple[str, ...]) -> Verb | None:
    """What the name says. Of `get_or_create_user`, the part that does most."""
    name = "_".join(words)
    if _WRITE_PHRASE(name):
        return "change"
    if _READ_PHRASE(name):
        return "read"
    clauses = [tuple(clause) for is_joint, clause in groupby(words, _CONJUNCTIONS.__contains__) if not is_joint]
    verbs = [*map(_clause_verb, clauses)]
    if len(clauses) > 1 and len(clauses[0]) == 1 and verbs[1] is None:
        return None  # `find_and_fix`, unlike `get_terms_and_conditions`, joins two verbs
    ranked: tuple[Verb, ...] = ("change", "words", "runner")
    return next((verb for verb in ranked if verb in verbs), verbs[0] if verbs else None)


def _clause_verb(words: tuple[str, ...]) -> Verb | None:
    for position, word in enumerate(words):
        rest = words[position + 1 :]
        acts = rest and (rest[-1] in _ACTS_ON.get(word, ()) or (word == "list" and rest[0] in _LIST_CHANGES))
        if acts and _READS.isdisjoint(rest):
            return "change"
        if word == "track" and _TRAVELLERS.isdisjoint(words):
            continue
        if word in _READS or (word in _READS_OR_NOUNS and (rest or not position or words[position - 1].endswith("s"))):
            # `search_index_delete` deletes, and `get_update` does not update.
            ends_in_a_change = bool(rest) and (rest[-1] in _CHANGES or rest[-1] in ("add", "create"))
            return "change" if ends_in_a_change and word not in ("get", "fetch") else "read"
        if word in _CHANGES:
            return "change"
        if word in _WRITES_WORDS:
            return "words"
        if word in _CHANGES_OR_NOUNS and _READS.isdisjoint(rest):
            if word == "transfer" and not _TO_A_PERSON.isdisjoint(rest):
                return "words"
            return (
                "read"
                if rest in (("details",), ("history",), ("info",))
                else "fact"
                if len(rest) == 1 and rest[0] in _FACTS - {"balance"}
                else "change"
            )
        if word in _RUNNERS and _READS.isdisjoint(rest):
            return "runner"
    return "fact" if words[-1] in _FACTS else None


def tool_words(name: str) -> tuple[str, ...]:
    """Without the MCP server's name, which may hold a verb of its own."""
    name = name.rpartition("__")[2] or name
    last = words_of(re.split(r"[./:]", name)[-1])
    return last if _verb(last) else words_of(name)


def makes_something_new(tool: str) -> bool:
    return not _CREATES.isdisjoint(tool_words(tool))


def _only_names_its_subject(words: tuple[str, ...], args: dict[str, Any]) -> bool:
    """As `account_balance(account_id)` does. `raise_balance` may be a verb, and `order_status(status)` sets it."""
    given = {word for name in args for word in words_of(name)}
    return words[-1] not in given and all(word in given or word in _CHANGES_OR_NOUNS for word in words[:-1])


def _shows_a_change(words: tuple[str, ...], args: dict[str, Any]) -> bool:
    """Whether the arguments belie a name that sounds like a read. Only a write needs an idempotency key."""
    if words[0] == "list" and not words[-1].endswith("s") and not _OFFER.isdisjoint(args):
        return True
    return _PLAIN_READS.isdisjoint(words) and any("idempoten" in name.lower() and args[name] for name in args)


def _command_writes(args: dict[str, Any], is_open: bool) -> bool | None:
    """None if the call carries no command. `is_open` means that the tool's name leaves open what it does."""
    found: list[bool | None] = []
    for name, value in args.items():
        word = last_word(name)
        if word in ("command", "cmd") and isinstance(value, list) and all(isinstance(part, str) for part in value):
            value = value[2] if len(value) == 3 and value[1] in ("-c", "-lc") else " ".join(value)
        if word in ("options", "init", "request") and isinstance(value, dict):
            found.append(_command_writes(value, is_open=False))
        if not isinstance(value, str):
            continue
        if word in ("sql", "query", "statement"):
            is_mutation = re.match(r"\s*+mutation\s*+\w*+\s*+[({]", value)
            writes = True if is_mutation else sql_writes(value)
            found.append(True if writes is None and word == "sql" else writes)
        elif word == "method" and value.upper() in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
            found.append(value.upper() not in ("GET", "HEAD"))
        elif is_open and word in ("command", "cmd", "action", "operation"):
            is_verb = value.isidentifier() and _verb(words_of(value)) == "read"
            found.append(not (is_verb or shell_only_reads(value)))
    return True if True in found else False if False in found else None


def _is_a_search(query: Any) -> bool:
    """Plain words, as for `wikipedia(query)`, and not a query language."""
    return isinstance(query, str) and bool(re.fullmatch(r"[\w\s,.?'-]*", query)) and not query[:4].isupper()


def guess(tool: str, args: Any) -> Effect:
    """From the name and the arguments alone."""
    words, given = tool_words(tool), args if isinstance(args, dict) else {}
    verb = _verb(words)
    is_open = verb in (None, "runner") or "editor" in words
    if (is_open or verb in ("read", "fact")) and (writes := _command_writes(given, is_open)) is not None:
        return Effect(writes, "command")
    if verb in ("read", "fact") and _shows_a_change(words, given):
        return Effect(True, "unknown")
    if verb == "read" or (verb == "fact" and _only_names_its_subject(words, given)):
        return Effect(False, "command" if words[-1] in ("fetch", "query") else "name")
    if words == ("update", "plan") and isinstance(given.get("plan"), list):  # a coding agent's own to-do list
        return Effect(False, "free text")
    if words in (("finish",), ("done",)) and not any(starmap(is_id, given.items())):
        return Effect(False, "free text")
    if _HAND_OFF("_".join(words)) and given.keys() <= {"agent_name", "agent"}:
        return Effect(False, "delegation")
    if verb is None and "query" in given and given.keys() <= _SEARCH_ARGUMENTS and _is_a_search(given["query"]):
        return Effect(False, "free text")
    telling = [(name, value) for name, value in given.items() if value is not None and not is_always_new(name, value)]
    if verb in (None, "words") and telling and all(is_free_text(name, value) for name, value in telling):
        return Effect(False, "free text")
    return Effect(True, "name" if verb in ("change", "words") else "unknown")


def _annotated(annotations: Any) -> bool | None:
    if not isinstance(annotations, dict):
        return None
    for name in ("readOnlyHint", "read_only_hint", "read_only"):
        if isinstance(hint := annotations.get(name), bool):
            return not hint
    return True if True in (annotations.get("destructiveHint"), annotations.get("destructive_hint")) else None


def annotated_effects(run: Timeline) -> dict[str, bool]:
    """Whether each offered tool writes, if its annotations say."""
    offered = (tool for each in run.runs for tool in each.trace.offered_tools or () if tool.annotations)
    return {tool.name: writes for tool in offered if (writes := _annotated(payload(tool.annotations))) is not None}


class Effects:
    """The effect of each tool call of a run. `writes` and `reads` are the tools that the user has named."""

    def __init__(self, run: Timeline, writes: Collection[str] = (), reads: Collection[str] = ()) -> None:
        self._run = run
        self._named = dict.fromkeys(reads, False) | dict.fromkeys(writes, True)
        self._annotated = annotated_effects(run)
        self._known: dict[int, Effect] = {}

    def of(self, index: int) -> Effect:
        if index not in self._known:
            self._known[index] = self._decide(index)
        return self._known[index]

    def failed(self, index: int) -> bool:
        """Whether the call failed, or is a write whose result says that it did not succeed."""
        run = self._run
        if run.failed(index):
            return True
        if run.steps[index].succeeded or not self.of(index).writes:
            return False
        return denies_success(run.payload(index, "result"), run.steps[index].name, run.payload(index, "args"))

    def _decide(self, index: int) -> Effect:
        run, step = self._run, self._run.steps[index]
        if (writes := self._named.get(run.names[index])) is not None:
            return Effect(writes, "user")
        if (writes := self._annotated.get(step.name, self._annotated.get(step.name.rpartition("__")[2]))) is not None:
            return Effect(writes, "annotation")
        effect = guess(step.name, args := run.payload(index, "args"))
        # An agent that is used as a tool acts through its own calls, which are in the run too.
        is_agent = step.sub_trace is not None and effect.basis == "unknown" and _is_an_assignment(args)
        return Effect(False, "delegation") if is_agent else effect


def _is_an_assignment(args: Any) -> bool:
    given = args if isinstance(args, dict) else {}
    return not given or any(name in _ASSIGNMENTS or is_free_text(name, value) for name, value in given.items())
