"""What the gate decided: the document that `policy evaluate` prints and `report` commands read."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from attestd.files import read_bytes
from attestd.gate.comparison import Change, Trial
from attestd.gate.json_input import parse_json
from attestd.gate.wilson import RateVerdict

Severity = Literal["block", "warn"]


class Violation(Struct, omit_defaults=True, gc=False):
    rule: str
    detail: str
    severity: Severity
    # Of the checks that `detail` names in words.
    assertion_ids: list[str] = []


class SetChange(Struct, gc=False):
    """One set's cases that passed or failed in both the baseline and the report."""

    set: str
    cases: int
    # Of the baseline's, those that the report skipped or did not evaluate.
    not_evaluated: int
    baseline_pass_rate: float
    pass_rate: float
    broken: list[str]
    fixed: list[str]
    p_value: float
    verdict: RateVerdict
    cases_needed: int | None


class Decision(Struct, omit_defaults=True):
    # Null only as upstream writes it.
    violations: list[Violation] | None
    exit_code: Literal[0, 1, 2]
    passed: bool
    verdict: RateVerdict | None = None
    trials: list[Trial] | None = None
    sets: list[SetChange] = []
    changed: list[Change] = []


def read_decision(path: Path) -> Decision:
    return parse_json(read_bytes(path), Decision, path, "policy result")
