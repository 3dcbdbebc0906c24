"""The amounts and ids that an agent has seen, against which its words are checked."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from attestd.checks.amounts import MOST_DIGITS, Written, numbers_in, words_in
from attestd.checks.arithmetic import Operands, cents
from attestd.checks.paths import opened
from attestd.wire.values import as_text, exact, is_number, scalars

Meaning = Literal["amount", "cents", "count", "rate", "other"]

_KEY_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall
# The first line that has a word of a key decides what the numbers under it are.
_MEANINGS: dict[Meaning, str] = {
    "cents": "cents cent pence minor",
    "rate": "percent percentage pct",
    "amount": "amount price prices cost fee fees balance fare usd eur gbp",
    "count": "count quantity qty nights days months guests passengers units",
    "other": "id ids code status zip year phone seats page index timestamp time ms version",
}
# With these, a count is no number of things that are paid for: `return_window_days`, `review_count`.
_NOT_BOUGHT = frozenset({"delivery", "eta", "max", "processing", "retry", "review", "stock", "window", "within"})
_NUMERIC = re.compile(rf"-?\d{{1,{MOST_DIGITS}}}(?:\.\d{{1,{MOST_DIGITS}}})?").fullmatch
_ID_ENDS = re.compile(r"(?<!\d)\d{3,}+(?![-.,]?[0-9a-z_])").findall
_MOST_COUNT = 1000
_MOST_COMPARED = 1000


@lru_cache(maxsize=1024)
def meaning_of(key: str) -> Meaning | None:
    words = {word.lower() for word in _KEY_WORDS(key)}
    found = next((meaning for meaning, known in _MEANINGS.items() if not words.isdisjoint(known.split())), None)
    return "other" if found == "count" and not words.isdisjoint(_NOT_BOUGHT) else found


class SeenValues:
    def __init__(self, ids: Iterable[str], reads_amounts: bool) -> None:
        """Only these `ids` are looked for, which are in lower case."""
        self._wanted = set(ids)
        self._reads_amounts = reads_amounts
        self.ids: set[str] = set()
        self._amounts: set[Decimal] = set()
        # Numbers that are no money, such as a count of seats.
        self._others: set[Decimal] = set()
        self._operands = Operands()

    def add(self, source: Any, *, is_speech: bool = False) -> None:
        """The amounts of what a user says are as near to hand as those that the assistant quotes."""
        if self._wanted:
            text = " | ".join(map(as_text, scalars(opened(source, None), keys=True)))
            words = [word[0].lower() for word in words_in(text)]
            # People shorten ORD-1042 to 1042, and a card's number to its last four digits.
            ends = _ID_ENDS(" ".join(words))
            self.ids |= self._wanted.intersection([*words, *ends, *(end[-4:] for end in ends)])
        if is_speech and self._reads_amounts:
            numbers = numbers_in(source)
            self._add_numbers(numbers, "amount")
            self._note_factors(numbers)
            self._operands.quoted.add(cents(number.values[0]) for number in numbers if number.is_amount)
        elif self._reads_amounts:
            self._read(source, "amount")

    def _read(self, value: Any, meaning: Meaning) -> list[int]:
        """Returns the amounts that the value stands for, if it is one number."""
        value = opened(value, None)
        if isinstance(value, dict):
            self._read_record(value, meaning)
        elif isinstance(value, list):
            columns: defaultdict[str, list[int]] = defaultdict(list)
            for item in value:
                row = self._read_record(item, meaning) if isinstance(item, dict) else {"": self._read(item, meaning)}
                for key, amounts in row.items():
                    columns[key] += amounts
            self._operands.totals.add(sum(column) for column in columns.values() if len(column) > 1)
            if 1 < len(value) < 10 and isinstance(value[0], dict):
                self._operands.counts.add([len(value)])
        elif is_number(value) or (isinstance(value, str) and _NUMERIC(value)):
            number = Decimal(value if isinstance(value, str) else exact(value)).copy_abs()
            return self._add_number(number, meaning) if abs(number.adjusted()) < MOST_DIGITS else []
        elif isinstance(value, str):
            numbers = numbers_in(value, spelt=False)
            self._add_numbers(numbers, meaning)
            return [cents(numbers[0].values[0])] if len(numbers) == 1 and numbers[0].is_amount else []
        return []

    def _read_record(self, record: dict[str, Any], meaning: Meaning) -> dict[str, list[int]]:
        row = {}
        for key, member in record.items():
            # What `passengers` or `status` holds is no count and no status, unless it is a number itself.
            own = meaning_of(key[:100]) or meaning
            row[key] = self._read(member, "amount" if isinstance(member, list) and own != "cents" else own)
            if "currency" in record and type(member) is int and row[key] and own == "amount":
                self._add_number(Decimal(abs(member)), "cents")  # as payment services count
        for key, member in record.items():
            if type(member) is int and meaning_of(key[:100]) == "count":  # a line of an order
                return row | {f"{name} in all": [each * member for each in row[name]] for name in row}
        return row

    def _add_number(self, number: Decimal, meaning: Meaning) -> list[int]:
        if meaning == "rate" or (meaning == "amount" and 0 < number < 1):
            self._operands.rates.add([cents(number if meaning == "rate" else number * 100)])
        if meaning == "count" and 1 < number <= _MOST_COUNT:
            self._operands.counts.add([int(number)])
        if meaning != "amount":
            self._others.add(number)
        if meaning not in ("amount", "cents"):
            return []
        amount = number.scaleb(-2) if meaning == "cents" else number
        self._amounts.update([amount, Decimal(cents(amount)).scaleb(-2)])
        self._operands.seen.add([cents(amount)])
        return [cents(amount)]

    def _add_numbers(self, numbers: list[Written], meaning: Meaning) -> None:
        for number in numbers:
            for value in map(abs, number.values):
                if number.kind != "plain":
                    self._add_number(value, "rate" if number.kind == "percent" else "amount")
                else:  # it may be quoted, but is too likely a count or a year to be added up
                    (self._amounts if meaning == "amount" else self._others).add(value)

    def _note_factors(self, numbers: list[Written]) -> None:
        counts = [number.values[0] for number in numbers if number.kind == "plain" and not number.is_wait]
        self._operands.counts.add(int(count) for count in counts if 1 < count <= _MOST_COUNT and count % 1 == 0)

    def untraced(self, numbers: list[Written]) -> list[Written]:
        """The amounts of one assistant message that nothing accounts for. The rest may be parts of later sums."""
        operands = self._operands
        self._note_factors(numbers)
        amounts = [number for number in numbers if number.is_amount]
        traced: dict[int, int] = {}
        # A total may come before its parts, so there is a second round.
        for _ in range(2):
            beside: list[int] = []
            for number in amounts:
                if number.start not in traced and (value := self._trace(number, beside)) is not None:
                    traced[number.start] = value
                if number.start in traced:
                    beside.append(traced[number.start])
                    operands.quoted.add(beside[-1:])
        return [number for number in amounts if number.start not in traced]

    def _trace(self, number: Written, beside: list[int]) -> int | None:
        values, operands = [abs(value) for value in number.values], self._operands
        for value in values:
            if not value or value in self._amounts or (number.kind != "money" and value in self._others):
                return cents(value)
        for amount in [cents(value) for value in values if value * 100 == cents(value)]:
            if amount in operands.quoted or operands.explain(amount, beside):
                return amount
        if not number.slack:
            return None
        known = [*operands.quoted.latest(_MOST_COMPARED), *operands.seen.latest(_MOST_COMPARED)]
        rounded, slack = cents(values[0]), cents(number.slack)
        return next((amount for amount in known if abs(amount - rounded) <= slack), None)
