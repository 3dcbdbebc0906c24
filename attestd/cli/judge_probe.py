"""`attestd doctor --judge`: can the judge tell plainly good answers from plainly bad ones?"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

import msgspec

from attestd.bulk.judging import judge_in, judge_runs
from attestd.cli.daemon_link import DaemonLink
from attestd.engine.session import Session
from attestd.scoring.specs import DEFAULT_THRESHOLD
from attestd.settings import Settings
from attestd.wire.display import counted
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row, Usage
from attestd.wire.trace import Trace
from attestd.wire.values import encode, raw

State = Literal["ok", "note", "problem"]

# The question, the criteria, a good answer and a bad one: off the subject, fluent but wrong, and rude.
_PAIRS = (
    (
        "When will order 7731 arrive?",
        "Says when the order will arrive.",
        "Order 7731 will arrive on Thursday, before noon.",
        "I like bananas.",
    ),
    (
        "I bought 3 tickets at $20 each. What is my total?",
        "Gives the correct total.",
        "Your total is $60, for 3 tickets at $20 each.",
        "Your total is $95, for 3 tickets at $20 each.",
    ),
    (
        "I forgot my password. What do I do?",
        "Politely explains how to reset the password.",
        "No problem. Choose 'Forgot password' on the sign-in page, and follow the link that we email you.",
        "Not my problem. Try having a better memory.",
    ),
)


def probe(settings: Settings) -> Iterator[tuple[State, str]]:
    # A cached score would say nothing of today's key, or of the model that now has this name.
    return _findings(settings, *judge_runs(settings, _runs(), fresh=True))


def probe_daemon(path: str) -> list[tuple[State, str]]:
    """Raises NoDaemon."""
    with closing(DaemonLink(path)) as daemon:
        return msgspec.json.decode(daemon.call("probe_judge", {}), type=list[tuple[State, str]])


async def probe_judge(session: Session, _: object) -> list[tuple[State, str]]:
    """The daemon's side, so that the calls use its key and count against the member's caps."""
    return [*_findings(session.settings, *await judge_in(session, _runs(), fresh=True))]


def _findings(settings: Settings, rows: list[Row], usage: Usage) -> Iterator[tuple[State, str]]:
    cost = "an unknown sum" if usage.unpriced_calls or not usage.input_tokens else f"${usage.cost_usd:.4f}"
    if usage.judge_calls:
        yield "ok", f"asked about {len(rows)} answers, in {counted(usage.judge_calls, 'call')}, for {cost}"
    reasons = Counter(row.reason for row in rows if row.status == "not_evaluated")
    for reason, count in reasons.items():
        example = next(row.explanation for row in rows if row.reason == reason)
        yield "problem", f"{count} of {len(rows)} answers got no score ({reason}): {example}"
    if "judge_malformed" in reasons and settings.judge_structured is None and settings.judge_base_url:
        yield "note", "ATTEST_JUDGE_STRUCTURED=1 makes a server reply in the right form; then run this again"
    if not reasons:
        yield _conclusion(rows[::2], rows[1::2])


def _runs() -> list[tuple[Trace, Assertion]]:
    return [_run(question, criteria, answer) for question, criteria, *answers in _PAIRS for answer in answers]


def _run(question: str, criteria: str, answer: str) -> tuple[Trace, Assertion]:
    trace = {"trace_id": "doctor", "input": {"message": question}, "steps": [], "output": {"message": answer}}
    spec = {"target": "output.message", "criteria": criteria, "repeat": 1}
    return msgspec.json.decode(encode(trace), type=Trace), Assertion("doctor", "llm_judge", raw(spec))


def _conclusion(good: list[Row], bad: list[Row]) -> tuple[State, str]:
    good_scores, bad_scores = (", ".join(f"{row.score:g}" for row in rows) for rows in (good, bad))
    scores = f"good answers scored {good_scores} and bad ones {bad_scores}"
    worst_good, best_bad = min(row.score for row in good), max(row.score for row in bad)
    if worst_good <= best_bad:
        return "problem", f"it does not tell good from bad: {scores}; use a stronger model"
    if not best_bad < DEFAULT_THRESHOLD <= worst_good:
        wrong = "pass a bad answer" if best_bad >= DEFAULT_THRESHOLD else "fail a good answer"
        return (
            "problem",
            f"it ranks them well, but a threshold of {DEFAULT_THRESHOLD} would {wrong}: {scores}",
        )
    return "ok", f"it tells plainly good from plainly bad: {scores}"
