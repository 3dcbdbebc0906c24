"""Layer 3: a call is allowed only if an earlier look-up, and its own arguments, meet some clauses."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from attestd.checks.base import Finding, Strict, Tool, Tools, never_fired
from attestd.checks.call_arguments import argument_absent, shown
from attestd.checks.check import StepCheck
from attestd.checks.paths import Path, PathField
from attestd.checks.predicates import Operator, operand_problem, predicate
from attestd.checks.timeline import Timeline
from attestd.once import once
from attestd.wire.display import every, listing
from attestd.wire.values import identity, is_number

# None: a value that the answer depends on was not recorded.
Truth = bool | None
Test = Callable[[Any], Truth]
# Beside the look-ups' own keys: the latest look-up of all, and the latest whose args were not recorded.
_ANY_LOOKUP, _UNPLACED = object(), object()


def _all(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    return False if False in seen else None if None in seen else True


def _any(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    return True if True in seen else None if None in seen else False


class Clause(Strict):
    """One condition of a `precondition`. Give `op` with two of `arg`, `result` and `value`, or give `any` alone.

    A path with `[*]` must hold for every item. On the right of `in` and `not_in` it is the list to look in, as are an
    object's keys. `eq` and `ne` between two such paths compare the lists.
    """

    arg: PathField | None = None
    """A path in the call's arguments."""
    result: PathField | None = None
    """A path in the look-up's result."""
    op: Operator | None = None
    """How to compare the two. Strings can be ordered too, which suits ISO dates."""
    value: Any = None
    """A constant."""
    any: Annotated[list["Clause"], Field(min_length=1)] | None = None
    """Other clauses, of which one must hold."""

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
        return [
            f"{name}.{path}={shown(_whole(path, holder, name == 'result'))}" for name, path, holder in sides if path
        ]

    def given(self, result: Any) -> Test:
        """The clause as a test of a call's args, with the look-up's result read once."""
        if self.any:
            tests = [clause.given(result) for clause in self.any]
            return lambda args: _any(test(args) for test in tests)
        arg, op = self.arg, self.op
        assert op is not None
        if arg is None:
            assert self.result is not None
            truth = _all(map(self.against_value, self.result.read(result, is_result=True)))
            return lambda _: truth
        if self.result is None:
            return lambda args: _all(map(self.against_value, arg.read(args)))
        operands = self.result.read(result, is_result=True)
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


def _whole(path: Path, holder: Any, is_result: bool = False) -> Any:
    found = path.read(holder, is_result=is_result)
    return found if path.fans_out else found[0]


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
    """The agent looks something up before it acts, and what it found allows the action.

    Each successful call to `tool` needs an earlier successful call to a `source` tool. The latest such call supplies
    the result that the clauses read. A look-up from the same model reply does not count, because the agent had not yet
    seen its result.
    """

    tool: Tool
    """The tool that acts."""
    source: Tools
    """The tools that count as a look-up."""
    on: PathField | None = None
    """A path in the arguments, such as `order_id`. The look-up must have had the same value there."""
    require: list[Clause]
    """Conditions that must all hold. An empty list asks only for the look-up."""

    def inspect(self, run: Timeline) -> Finding:
        sources = set(self.source)

        def learn(index: int) -> dict[Hashable, int]:
            if run.names[index] not in sources or run.failed(index):
                return {}
            args = run.payload(index, "args")
            if (key := self._key(args)) is not None:
                return {_ANY_LOOKUP: index, identity(key): index}
            return {_ANY_LOOKUP: index} if args is not None else {_ANY_LOOKUP: index, _UNPLACED: index}

        # By the look-up's index. None stands for one that cannot be told, where the call's own args may still decide.
        tests = cache(lambda source: [clause.given(_result(run, source)) for clause in self.require])
        unknown: Finding | None = None
        calls = 0
        for index, latest in run.knowledge(learn):
            if run.names[index] != self.tool or run.failed(index):
                continue
            calls += 1
            args = run.payload(index, "args")
            key, unplaced = self._key(args), latest.get(_UNPLACED, -1)
            found = latest.get(identity(key), -1)
            source = None if key is None or unplaced > found else found
            if not run.is_complete_through(index):
                source = None  # a look-up that was not recorded may be the latest
            elif source == -1 or _ANY_LOOKUP not in latest:
                return self._no_source(run, index, key)
            truths = [test(args) for test in tests(source)]
            if False in truths:
                return self._flaw(run, index, source, truths)
            if unknown is None and source is None and self.on:
                unknown = argument_absent(run, unplaced if key is not None and unplaced >= 0 else index, self.on)
            elif unknown is None and None in truths:
                unknown = self._flaw(run, index, source, truths)
        if not calls:
            return never_fired(f"there was no successful call to {self.tool}")
        return unknown or Finding(
            "pass", f"the precondition holds for {every(calls, 'successful call')} to {self.tool}"
        )

    def _key(self, args: Any) -> Any:
        """What ties a call to its look-up. None if any of it is absent."""
        if self.on is None:
            return ""
        return None if None in self.on.read(args) else _whole(self.on, args)

    def _no_source(self, run: Timeline, index: int, key: Any) -> Finding:
        needed = f"a successful {listing(self.source, ' or ')}"
        if self.on and key is not None:
            needed += f" for {self.on}={shown(key)}"
        hint = "Have the agent look the record up before it acts on it."
        if run.steps[index].reply_id is not None:
            hint += " A look-up in the same model reply does not count, since its result had not been seen."
        explanation = f"{self.tool} at step {run.number(index)} came without {needed}"
        return Finding("miss", explanation, f"{needed} before it", "none", run.path(index), hint, final=True)

    def _flaw(self, run: Timeline, index: int, source: int | None, truths: list[Truth]) -> Finding:
        truth = _all(truths)
        clause = self.require[truths.index(truth)]
        values = clause.values(run.payload(index, "args"), _result(run, source))
        actual = ", ".join(dict.fromkeys(values))
        call = f"{self.tool} at step {run.number(index)}"
        basis = "any look-up" if source is None else f"{run.names[source]} at step {run.number(source)}"
        if truth is None:
            hint = "Record both calls' args and results, and check the paths' spelling."
            explanation = f"{call} cannot be checked for {clause} against {basis}: {actual}"
            return Finding("missing_evidence", explanation, str(clause), actual, run.path(index), hint)
        hint = f"The agent acted although the result of {basis} ruled it out."
        explanation = f"{call} breaks {clause}, given {basis}: {actual}"
        return Finding("miss", explanation, str(clause), actual, run.path(index), hint, final=True)


def _result(run: Timeline, source: int | None) -> Any:
    return None if source is None else run.payload(source, "result")
