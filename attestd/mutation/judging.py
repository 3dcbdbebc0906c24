"""Tries a run's specs on its mutants. It runs in a worker, with each spec of the original and each mutant as a step."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from attestd import core
from attestd.chain_code import python_line, typescript_line
from attestd.mutation import call_faults, speech_faults, world_faults
from attestd.mutation.good_run import GoodRun, Setting
from attestd.mutation.mutants import Group, Mutant, Suggestion
from attestd.mutation.subjects import Snapshot, Spec, Subject, definitions
from attestd.traffic.quotations import Quotations, read_exactly
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row
from attestd.wire.trace import Trace
from attestd.wire.values import encode, raw
from attestd.worker.steps import guard

UPSTREAM_OPERATORS = (
    call_faults.drop_tool_call,
    call_faults.duplicate_tool_call,
    call_faults.reorder_tool_calls,
    call_faults.perturb_argument,
    call_faults.inject_tool_error,
    world_faults.alter_world_effect,
    speech_faults.truncate_output,
)
# By name, in the order of the mutants.
OPERATORS: dict[str, Callable[[GoodRun], Iterator[Mutant]]] = {
    operator.__name__: operator
    for operator in (
        *UPSTREAM_OPERATORS,
        speech_faults.skip_confirmation,
        call_faults.invent_id,
        call_faults.extra_write,
        speech_faults.false_success,
        speech_faults.wrong_amount,
    )
}


class Judged(Struct, gc=False):
    id: str
    fixture: str
    operator: str
    description: str
    group: Group
    status: Literal["killed", "survived", "no_applicable_specs"]
    killed_by: list[Spec]


class Contract(Struct, gc=False):
    type: str
    spec: dict[str, Any]
    description: str


class Killer(Struct, gc=False):
    """A spec that passes on the original and fails on a survivor."""

    mutant_id: str
    description: str
    contract: Contract
    # The same as a line of a test, by language.
    code: dict[str, str]


class Judgement(Struct):
    applicable_specs: int
    mutants: list[Judged]
    killers: list[Killer]


def count_mutants(subject: Subject, setting: Setting, operators: Collection[str]) -> int:
    return len(_mutants(subject, setting, operators))


def judge(subject: Subject, setting: Setting, operators: Collection[str], sample: Sequence[int] | None) -> Judgement:
    """`sample` holds the positions of the mutants to try. None is all of them."""
    mutants, specs = _mutants(subject, setting, operators), _Specs(subject, Quotations(setting.secrets))
    found = guard(specs.judge, mutants if sample is None else [mutants[n] for n in sample], specs.stopped)
    return Judgement(len(specs.applying), [judged for judged, _ in found], [killer for _, killer in found if killer])


def _mutants(subject: Subject, setting: Setting, operators: Collection[str]) -> list[tuple[str, Mutant]]:
    good = GoodRun(subject, setting)
    return [(name, mutant) for name, operator in OPERATORS.items() if name in operators for mutant in operator(good)]


def _kills(row: Row) -> bool:
    """A check that broke has noticed nothing."""
    return row.status == "hard_fail" and row.failure_class != "spec_error"


def _compile(specs: Sequence[Spec], worlds: list[Snapshot], guard: core.Guard | None = None) -> core.Suite:
    """Each assertion's id is its spec's position."""
    world = {"world": raw(worlds[0] if len(worlds) == 1 else worlds or None)}
    assertions = [Assertion(str(position), spec.type, spec.spec) for position, spec in enumerate(specs)]
    for assertion in assertions:
        if assertion.type == "effect":
            assertion.spec = raw(msgspec.json.decode(assertion.spec, type=dict[str, Raw]) | world)
    return core.compile(assertions, guard) if guard else core.compile(assertions)


class _Specs:
    """The specs that apply to one run: those that pass on it."""

    def __init__(self, subject: Subject, known: Quotations) -> None:
        self._subject, self._known = subject, known
        defined = definitions(subject.worlds)
        specs = [
            each.spec
            for each in subject.candidates
            if each.is_free and each.hash and (each.spec.type != "effect" or defined == definitions(each.worlds) != [])
        ]
        rows = core.evaluate(subject.trace, _compile(specs, subject.worlds, guard), guard)
        self.applying = [specs[n] for n in sorted(int(row.assertion_id) for row in rows if row.status == "pass")]
        # An effect reads only the world, and the others only the trace.
        self._of_world = [spec for spec in self.applying if spec.type == "effect"]
        self._of_trace = [spec for spec in self.applying if spec.type != "effect"]
        self._suite = _compile(self._of_trace, [])
        # Each suggestion that was tried, with its code if it passes on the original.
        self._tried: dict[bytes, tuple[Spec, core.Suite, dict[str, str]] | None] = {}

    def judge(self, item: tuple[str, Mutant]) -> tuple[Judged, Killer | None]:
        judged, _ = self.stopped(item, "")
        if not self.applying:
            return judged, None
        changed = item[1].build()
        specs = self._of_trace if isinstance(changed, Trace) else self._of_world
        failed = [int(row.assertion_id) for row in self._rows(changed, specs, self._suite) if _kills(row)]
        if failed:
            judged.status, judged.killed_by = "killed", [self._shown(specs[n]) for n in sorted(failed)]
            return judged, None
        for suggestion in item[1].suggestions():
            if (passing := self._passing(suggestion)) and _kills(self._rows(changed, passing[:1], passing[1])[0]):
                contract = Contract(suggestion.type, suggestion.spec, suggestion.description)
                return judged, Killer(judged.id, judged.description, contract, passing[2])
        return judged, None

    def stopped(self, item: tuple[str, Mutant], _: str) -> tuple[Judged, Killer | None]:
        """A mutant survives until a spec is seen to kill it."""
        (operator, mutant), name = item, self._subject.name
        judged = Judged(
            f"{name}:{operator}:{mutant.site}", name, operator, mutant.description, mutant.group, "survived", []
        )
        if not self.applying:
            judged.status = "no_applicable_specs"
        return judged, None

    def _shown(self, spec: Spec) -> Spec:
        if not self._known.may_be_in(bytes(spec.spec)):
            return spec
        return replace(spec, spec=Raw(encode(self._known.redactor.value(read_exactly(spec.spec)))))

    def _rows(self, changed: Trace | list[Snapshot], specs: Sequence[Spec], compiled: core.Suite) -> list[Row]:
        if isinstance(changed, Trace):
            return core.evaluate(changed, compiled)
        return core.evaluate(self._subject.trace, _compile(specs, changed))  # the snapshot is part of the spec

    def _passing(self, suggestion: Suggestion) -> tuple[Spec, core.Suite, dict[str, str]] | None:
        if (text := encode(suggestion.spec)) not in self._tried:
            spec = Spec("", suggestion.type, Raw(text))
            suite = _compile([spec], self._subject.worlds)
            self._tried[text] = None
            if core.evaluate(self._subject.trace, suite)[0].status == "pass":
                arguments = suggestion.type, suggestion.spec
                code = {"python": python_line(*arguments), "typescript": typescript_line(*arguments)}
                self._tried[text] = spec, suite, code
        return self._tried[text]
