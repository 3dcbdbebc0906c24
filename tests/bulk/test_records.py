import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.traces import records
from attestd.traces.records import read_values
from attestd.traces.runs import read_run
from tests.support.json_values import json_values

LAYOUTS = {
    "lines": lambda items: "\n\n".join(map(json.dumps, items)),
    "list": json.dumps,
    "indented list": lambda items: json.dumps(items, indent=2, ensure_ascii=False),
    "indented values": lambda items: "\n".join(json.dumps(item, indent=1) for item in items),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    st.lists(json_values.map(lambda value: {"id": value}), min_size=1, max_size=4),
    st.integers(1, 30),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_every_layout_gives_the_same_records(tmp_path_factory, layout, items, chunk_size, line_end):
    text = LAYOUTS[layout](items)
    path = tmp_path_factory.getbasetemp() / "runs.json"
    path.write_bytes(("\ufeff" * (line_end == "\r\n") + text.replace("\n", line_end)).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_CHUNK_BYTES", chunk_size)
        found = list(read_values(str(path)))
    assert [json.loads(record.text) for record in found] == items
    assert all("{" in text.split("\n")[record.line - 1] for record in found)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"a": \n{"b": 1}\n', [(1, None), (2, None)]),
        (b'[\n{"a": 1},\n7,\n{"b": [', [(2, None), (3, "expected a JSON object"), (4, "the file ends")]),
        ('{"a": 1}'.encode("utf-16"), [(1, "not UTF-8")]),
        (b"id,name\n1,x\n", [(1, "expected a JSON object")]),
    ],
)
def test_problems_have_their_line(tmp_path, content, expected):
    (tmp_path / "runs.json").write_bytes(content)
    found = list(read_values(str(tmp_path / "runs.json")))
    assert [record.line for record in found] == [line for line, _ in expected]
    for record, (_, problem) in zip(found, expected, strict=True):
        assert problem in record.problem if problem else record.problem is None


def test_a_line_end_that_two_reads_share_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_SNIFF_BYTES", 3)
    monkeypatch.setattr(records, "_CHUNK_BYTES", 3)
    (tmp_path / "runs.jsonl").write_bytes(b"{}\r\n{}\r{}\r\n{}")
    assert [record.line for record in read_values(str(tmp_path / "runs.jsonl"))] == [1, 2, 3, 4]


@pytest.mark.parametrize("assertions", ['[{}], "assertions": []', '[{"spec": {"value": "a", "value": "b"}}]'])
def test_a_repeated_key_cannot_drop_a_records_own_check(assertions):
    record = records.Record("runs.jsonl", 1, f'{{"messages": [], "assertions": {assertions}}}'.encode())
    with pytest.raises(ValueError, match="duplicate key"):
        read_run(record)
