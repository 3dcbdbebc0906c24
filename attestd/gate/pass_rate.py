"""The verdict on a set of cases, which the test runners and the gate share.

The rate is the share of all the cases that passed, so one that was skipped, not evaluated or never run lowers it.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from attestd.wire.messages import Fraction
from attestd.wire.values import exact

_Count = Annotated[int, Meta(ge=0)]


class CaseCounts(Struct, omit_defaults=True):
    min_pass_rate: Fraction | None = None
    passed: _Count = 0
    failed: _Count = 0
    skipped: _Count = 0
    # How many cases were chosen to run, if that is more than have ended.
    total: _Count = 0


class CasesVerdict(Struct):
    # "open": the cases that have not ended decide. "not_evaluated": none has passed or failed.
    outcome: Literal["met", "missed", "open", "not_evaluated"]
    message: str


def judge_cases(counts: CaseCounts) -> CasesVerdict:
    """Without a minimum, every case must pass."""
    ended = counts.passed + counts.failed + counts.skipped
    total = max(counts.total, ended)
    others = {"failed": counts.failed, "skipped or not evaluated": counts.skipped, "not run": total - ended}
    details = "".join(f", {count} {what}" for what, count in others.items() if count)
    # Rounded down, so that a rate below the minimum never reads as equal to it.
    message = f"{counts.passed}/{total} cases passed ({counts.passed * 1000 // max(total, 1) / 10:g}%){details}"
    if not (counts.passed or counts.failed):
        return CasesVerdict("not_evaluated", message)
    minimum = exact(1 if counts.min_pass_rate is None else counts.min_pass_rate)
    named = "" if counts.min_pass_rate is None else f"the minimum of {float(minimum * 100):g}%"
    if counts.passed >= minimum * total:
        return CasesVerdict("met", message + (named and f"; meets {named}"))
    if total - counts.failed - counts.skipped >= minimum * total:
        return CasesVerdict("open", message + (named and f"; too few ran to meet {named}"))
    return CasesVerdict("missed", message + (named and f"; below {named}"))
