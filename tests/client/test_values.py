"""What agents put in traces."""

import collections
import dataclasses
import enum
import json
import types
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attest import Step, Trace, TraceBuilder, TraceMetadata, expect
from attest._values import plain, to_json
from attest.exceptions import UnencodableValueError


@dataclasses.dataclass
class Parcel:
    label: bytes
    kg: Decimal


class Order(pydantic.BaseModel):
    parcel: Parcel
    placed: date
    key: pydantic.SecretStr


class Colour(enum.StrEnum):
    RED = "red"


class Name(str):
    pass


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime(2027, 3, 1, 9, tzinfo=UTC), '"2027-03-01T09:00:00+00:00"'),
        (timedelta(minutes=1), "60.0"),
        (Decimal("19.990000000000000001"), "19.990000000000000001"),
        (UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        ("café".encode(), '"café"'),
        (b"\xff\x00", '"/wA="'),
        ({"pear", "fig", "apple"}, '["apple","fig","pear"]'),
        (frozenset({10, 9}), "[9,10]"),
        ([None, float("-inf")], '[null,{"$nonfinite":"-Infinity"}]'),
        ([Decimal("sNaN"), Decimal("Inf")], '[{"$nonfinite":"NaN"},{"$nonfinite":"Infinity"}]'),
        (["cut \ud83d", float("nan")], r'["cut \ufffd",{"$nonfinite":"NaN"}]'),
        (
            Order(parcel=Parcel(b"PX", Decimal("2.5")), placed=date(2027, 3, 1), key="sk-1"),
            '{"parcel":{"label":"PX","kg":2.5},"placed":"2027-03-01","key":"**********"}',
        ),
        ({1: Colour.RED, None: Name("ana"), date(2027, 3, 1): (1, 2)}, '{"1":"red","null":"ana","2027-03-01":[1,2]}'),
        (types.MappingProxyType({"a": collections.deque([PurePosixPath("/x")])}), '{"a":["/x"]}'),
        ([numpy.float32(0.5), numpy.int64(3), numpy.bool_(True), numpy.eye(1)], "[0.5,3,true,[[1.0]]]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_common_values_have_a_json_form(value, text):
    assert to_json({"it": [value]}, "trace").decode() == f'{{"it":[{text}]}}'


def loop():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, {"handle": object()}]}, r"trace\.rows\[1\]\.handle is of type object"),
        ({"parcel": Parcel(b"", iter([]))}, r"trace\.parcel\.kg is of type list_iterator"),
        ({"grid": {(1, 2): 3}}, r"trace\.grid\.\(1, 2\) is under a key of type tuple"),
        ({"both": {None: 1, "null": 2}}, r"trace\.both has two keys"),
        ({"loop": loop()}, r"trace\.loop\[0\].* contains itself"),
    ],
)
def test_anything_else_is_an_error_that_names_its_path(value, message):
    with pytest.raises(UnencodableValueError, match=message):
        to_json(value, "trace")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20))
def test_json_is_left_as_it_is(value):
    assert json.loads(to_json(value, "trace")) == plain(value, "trace") == value


@pytest.mark.usefixtures("unguarded")
def test_checks_read_them_as_a_person_would(connect):
    step = Step("tool_call", "pay", {"amount": Decimal("0.30"), "on": date(2027, 3, 1)})
    chain = expect(Trace("t", {"message": b"the password is hunter2"}, steps=[step]))
    chain.tool_arg_satisfies("pay", "amount", "lte", 0.3).tool_arg_satisfies("pay", "on", "in", {date(2027, 3, 1)})
    rows = connect()[1].evaluate_batch_sync(chain.trace, chain.output_forbids(["password"]).assertions).results
    assert [row.status for row in rows] == ["pass", "pass", "hard_fail"]


@pytest.mark.usefixtures("unguarded")
@pytest.mark.parametrize("number", [float("nan"), float("inf"), numpy.float64("-inf"), Decimal("NaN")], ids=repr)
def test_a_number_that_is_not_finite_passes_nothing(connect, number):
    step = Step("tool_call", "pay", {"cents": number}, started_at_ms=number)
    built = Trace("t", {"message": "Paid"}, steps=[step], metadata=TraceMetadata(cost_usd=number))
    call = {"type": "tool_use", "id": "c", "name": "pay", "input": {"cents": number}}
    client = connect()[1]
    for trace in (built, Trace.from_messages([{"role": "assistant", "content": [call]}])):
        chain = expect(trace).tool_args_match_schema("pay", {"properties": {"cents": {"maximum": 100}}})
        assert client.evaluate_batch_sync(trace, chain.assertions).results[0].status != "pass"
    assert client.evaluate_batch_sync(built, expect(built).cost_under(1).assertions).results[0].reason == (
        "missing_evidence"
    )


def test_what_was_recorded_does_not_change_with_the_agents_own_objects():
    order = Order(parcel=Parcel(b"PX", Decimal(900)), placed=date(2027, 3, 1), key="k")
    counts = collections.Counter(pay=1)
    builder = TraceBuilder().add_tool_call("ship", (order, counts), order.parcel).set_output(message="Sent")
    before = to_json(builder.build().to_dict(), "trace")
    order.parcel.kg, counts["pay"] = Decimal(1), 0
    assert to_json(builder.build().to_dict(), "trace") == before
