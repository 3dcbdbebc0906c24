"""What a report keeps of an agent's run in place of its trace: what the run took, and an outline of its calls."""

import re
from functools import lru_cache
from typing import Any
from zlib import crc32

from msgspec import DecodeError, Raw
from msgspec.json import Decoder, Encoder

from attestd.checks.argument_kinds import is_free_text
from attestd.checks.timeline import Timeline
from attestd.checks.totals import Total, total_of
from attestd.secret_names import is_guessable
from attestd.wire.display import clip
from attestd.wire.rows import LARGEST, AgentFacts
from attestd.wire.trace import Step, Trace

_MOST_CALLS = 100
_MOST_ARGUMENTS = 20
# Twelve bits show that a value changed, and are too few to tell what it was.
_CHECKSUM = 0xFFF
# Any other key may be data, such as an address or a token.
_IS_NAME = re.compile(r"[A-Za-z_][A-Za-z_.-]{0,39}\d{0,2}").fullmatch


def _number(text: str) -> int | float:
    """JavaScript writes 1.0 as 1."""
    return int(number) if (number := float(text)).is_integer() else number


_decode = Decoder(float_hook=_number).decode
_encode = Encoder(order="sorted").encode


def agent_facts(trace: Trace) -> AgentFacts:
    """The figures are those that constraints read."""
    run = Timeline.of(trace)
    return AgentFacts(
        cost_usd=_whole(total_of(run.runs, "cost_usd", run.unrecorded_agent)),
        tokens=_whole(total_of(run.runs, "total_tokens", run.unrecorded_agent)),
        latency_ms=_whole(total_of(run.runs[:1], "latency_ms")),
        calls=[_outline(run.steps[index]) for index in run.calls[:_MOST_CALLS]],
        more_calls=run.gap is not None or len(run.calls) > _MOST_CALLS,
    )


def _whole(total: Total) -> int | float | None:
    if total.known is None or total.doubt or total.known > LARGEST:
        return None
    return total.known if isinstance(total.known, int) else float(total.known)


def _outline(step: Step) -> str:
    return f"{clip(step.name, 80)}({_arguments(step.args)})"


def _arguments(sent: Raw) -> str:
    try:
        args = _decode(sent) if sent else None
        if not isinstance(args, dict):
            return "?" if args is None else f"*={_checksum(args)}"
        words, others = list[str](), {}
        for name, value in sorted(args.items()):
            if (kind := _kind_of(name)) == "other" or len(words) == _MOST_ARGUMENTS:
                others[name] = None if kind == "secret" else value
            else:
                words.append(
                    name if kind == "secret" else f"{name}={'~' * is_free_text(name, value)}{_checksum(value)}"
                )
        return ",".join([*words, f"*={_checksum(others)}"] if others else words)
    except (DecodeError, UnicodeError, RecursionError):
        return "?"


@lru_cache(1024)
def _kind_of(name: str) -> str:
    return "other" if not _IS_NAME(name) else "secret" if is_guessable(name) else "name"


def _checksum(value: Any) -> str:
    return f"{crc32(_encode(value)) & _CHECKSUM:03x}"
