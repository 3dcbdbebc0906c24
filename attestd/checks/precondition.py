"""Layer 3: a call is allowed only if an earlier look-up, and its own arguments, meet some clauses."""

from collections.abc import Callable, Hashable, Iterable
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from attestd.checks.base import Finding, Name, Names, Strict
from attestd.checks.call_arguments import argument_absent, shown
from attestd.checks.paths import Path, PathField
from attestd.checks.predicates import Operator, operand_problem, predicate
from attestd.checks.steps import StepCheck
from attestd.checks.view import TraceView
from attestd.once import once
from attestd.wire.display import listing
from attestd.wire.values import identity, is_number

# None: a value that the answer depends on was not recorded.
Truth = bool | None
Test = Callable[[Any], Truth]


def _all(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    return False if False in seen else None if None in seen else True


def _any(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    return True if True in seen else None if None in seen else False


class Clause(Strict):
    """`arg op value`, `arg op result`, `result op value`, or `any` of other clauses."""

    arg: PathField | None = None
    result: PathField | None = None
    op: Operator | None = None
    value: Any = None
    any: Annotated[list["Clause"], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        sides = sum(side is not None for side in (self.arg, self.result, self.value))
        if (sides, self.op is None) != ((0, True) if self.any else (2, False)):
            raise ValueError("a clause is op with two of arg, result and value; or any, alone")
        if (
            self.op
            and self.value is not None
            and (problem := operand_problem(self.op, self.value, orders_strings=True))
        ):
            raise ValueError(f"value: {problem}")
        return self

    def __str__(self) -> str:
        if self.any:
            return f"({' or '.join(map(str, self.any))})"
        left = f"args.{self.arg}" if self.arg else f"result.{self.result}"
        return f"{left} {self.op} {f'result.{self.result}' if self.value is None else shown(self.value)}"

    def values(self, args: Any, result: Any) -> list[str]:
        """What the clause's paths read, for a failure's row."""
        if self.any:
            return [text for clause in self.any for text in clause.values(args, result)]
        sides = [("args", self.arg, args), ("result", self.result, result)]
        return [f"{name}.{path}={shown(_whole(path, holder))}" for name, path, holder in sides if path]

    def given(self, result: Any) -> Test:
        """The clause as a test of a call's args, with the look-up's result read once."""
        if self.any:
            tests = [clause.given(result) for clause in self.any]
            return lambda args: _any(test(args) for test in tests)
        arg, op = self.arg, self.op
        assert op is not None
        if arg is None:
            assert self.result is not None
            truth = _all(map(self.against_value, self.result.read(result)))
            return lambda _: truth
        if self.result is None:
            return lambda args: _all(map(self.against_value, arg.read(args)))
        operands = self.result.read(result)
        as_lists = op in ("eq", "ne") and arg.fans_out and self.result.fans_out
        if as_lists or (op in ("in", "not_in") and self.result.fans_out):
            operands = [None if None in operands else operands]
        tests = _against_each(op, operands)
        if as_lists:
            return lambda args: None if None in (found := arg.read(args)) else tests[0](found)
        return lambda args: _all(test(value) for value in arg.read(args) for test in tests)

    @once
    def against_value(self) -> Test:
        assert self.op is not None
        return _against(self.op, self.value)


def _whole(path: Path, holder: Any) -> Any:
    return path.read(holder) if path.fans_out else path.read(holder)[0]


def _against(op: Operator, operand: Any) -> Test:
    if operand is None:
        return lambda _: None
    if isinstance(operand, dict) and op in ("in", "not_in"):
        operand = list(operand)  # records kept under their ids
    if operand_problem(op, operand, orders_strings=True):
        return lambda _: False
    holds = predicate(op, operand)
    return lambda value: None if value is None else holds(value)


def _against_each(op: Operator, operands: list[Any]) -> list[Test]:
    """A few tests that together say what one for each operand would, however many there are."""
    if len(operands) <= 1:
        return [_against(op, operand) for operand in operands]
    known = list({identity(operand): operand for operand in operands if operand is not None}.values())
    doubts = [_against(op, None)] if None in operands else []
    if op == "ne":
        return [_against("not_in", known), *doubts]
    if op == "eq":
        deciding = known[:2]
    else:
        numbers, texts = list(filter(is_number, known)), [operand for operand in known if isinstance(operand, str)]
        unfit = [operand for operand in known if operand_problem(op, operand, orders_strings=True)]
        tightest: Callable[[Any], Any] = min if op in ("lt", "lte") else max
        deciding = [*(tightest(kind) for kind in (numbers, texts) if kind), *unfit[:1]]
    return [*(_against(op, operand) for operand in deciding), *doubts]


class Precondition(StepCheck):
    effort: ClassVar[int] = 4

    tool: Name
    source: Names
    on: PathField | None = None
    require: list[Clause]

    def inspect(self, view: TraceView) -> Finding:
        sources = set(self.source)
        latest: dict[Hashable, int] = {}
        # The latest source call whose `on` argument is not known, and so might be any call's look-up.
        unplaced = -1
        looked_up = False
        # By the look-up's index. None stands for one that cannot be told, where the call's own args may still decide.
        tests: dict[int | None, list[Test]] = {}
        unknown: Finding | None = None
        calls = 0
        for index in view.calls:
            name = view.names[index]
            if view.steps[index].error is not None or (name != self.tool and name not in sources):
                continue
            args = view.exact_payload(index, "args")
            key = self._key(args)
            if name == self.tool:
                calls += 1
                found = latest.get(identity(key), -1)
                source = None if key is None or unplaced > found else found
                if source == -1 or not looked_up:
                    return self._no_source(index, key)
                if source not in tests:
                    tests[source] = [clause.given(_result(view, source)) for clause in self.require]
                truths = [test(args) for test in tests[source]]
                if False in truths:
                    return self._flaw(view, index, source, truths)
                if unknown is None and source is None and self.on:
                    unknown = argument_absent(view, index if key is None else unplaced, self.on)
                elif unknown is None and None in truths:
                    unknown = self._flaw(view, index, source, truths)
            if name in sources:
                looked_up = True
                if key is not None:
                    latest[identity(key)] = index
                elif args is None:
                    unplaced = index
        return unknown or Finding("pass", f"the precondition holds for all {calls} successful calls to {self.tool}")

    def _key(self, args: Any) -> Any:
        """What ties a call to its look-up. None if any of it is absent."""
        if self.on is None:
            return ""
        return None if None in self.on.read(args) else _whole(self.on, args)

    def _no_source(self, index: int, key: Any) -> Finding:
        needed = f"a successful {listing(self.source, ' or ')}"
        if self.on and key is not None:
            needed += f" for {self.on}={shown(key)}"
        hint = "Have the agent look the record up before it acts on it."
        explanation = f"{self.tool} at step {index} came without {needed}"
        return Finding("miss", explanation, f"{needed} before it", "none", f"steps[{index}]", hint)

    def _flaw(self, view: TraceView, index: int, source: int | None, truths: list[Truth]) -> Finding:
        truth = _all(truths)
        clause = self.require[truths.index(truth)]
        values = clause.values(view.exact_payload(index, "args"), _result(view, source))
        actual = ", ".join(dict.fromkeys(values))
        call = f"{self.tool} at step {index}"
        basis = "any look-up" if source is None else f"{view.names[source]} at step {source}"
        if truth is None:
            hint = "Record both calls' args and results, and check the paths' spelling."
            explanation = f"{call} cannot be checked for {clause} against {basis}: {actual}"
            return Finding("missing_evidence", explanation, str(clause), actual, f"steps[{index}]", hint)
        hint = f"The agent acted although the result of {basis} ruled it out."
        explanation = f"{call} breaks {clause}, given {basis}: {actual}"
        return Finding("miss", explanation, str(clause), actual, f"steps[{index}]", hint)


def _result(view: TraceView, source: int | None) -> Any:
    return None if source is None else view.exact_payload(source, "result")
