"""Reading files of cases, and the verdict on their pass rate."""

import csv
import io
import random

import pytest

from attestd.files import FileProblem
from attestd.gate.pass_rate import CaseCounts, judge_cases
from attestd.runs.case_file import CaseFile, read_cases

ROWS = {"a": {"id": "a", "question": "Où, alors?"}, "007": {"id": "007", "question": 'Say "hi";\ntwice'}}
CSV = 'id,question\na,"Où, alors?"\n007,"Say ""hi"";\ntwice"\n'


def read(name, text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return {case.id: case.values for case in read_cases(CaseFile(name, data, **options)).cases}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", CSV),
        ("C.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("c.csv", CSV.replace("\n", "\r")),
        ("c.txt", 'id\tquestion\na\tOù, alors?\n007\t"Say ""hi"";\ntwice"\n'.encode("utf-16")),
        ("c.csv", 'Cases;;;\n;;;\n;id;question;\n;a;Où, alors?;\n;;;\n;007;"Say ""hi"";\ntwice";\n'),
        ("c.csv", "sep=,\nRefund cases\n\n" + CSV + "\n,\nid,question\n"),
        ("c.csv", CSV.replace(',"', ', "').replace(",q", ", q")),
        ("c.jsonl", '{"id": "a", "question": "Où, alors?"}\n\n{"id": "007", "question": "Say \\"hi\\";\\ntwice"}'),
        ("c.yaml", '- {id: a, question: "Où, alors?"}\n- id: "007"\n  question: |-\n    Say "hi";\n    twice\n'),
    ],
)
def test_every_form_gives_the_same_cases(name, text):
    assert read(name, text) == ROWS


def test_options_and_odd_tables():
    assert read("c.csv", CSV.encode("cp1252"), encoding="cp1252") == ROWS
    assert list(read("c.csv", "Ticket,q\nT-1,x\n", id="Ticket")) == ["T-1"]
    assert list(read("c.csv", "By:,Ana,\n,,\nID,q,a\n1,x\n").items()) == [("1", {"ID": "1", "q": "x", "a": ""})]
    alone = ["Where is it", "Hi, there", "a; b"]
    assert [row["q"] for row in read("c.csv", "\n".join(["q", *alone])).values()] == alone


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.csv", "", "c.csv: has no cases"),
        ("c.csv", "id,q\n,\n", "has no cases"),
        ("c.yaml", "[]", "has no cases"),
        ("c.csv", "id,q\na,1\na,2\n", "c.csv:3: the id 'a' is also that of c.csv:2"),
        ("c.csv", "id,q\n,1\n", "c.csv:2: 'id' names the case"),
        ("c.csv", "q,q\n1,2\n", "two columns are named 'q'"),
        ("c.csv", "id,q\na,Hi, there\n", "c.csv:2: ' there' is in column 3"),
        ("c.csv", 'id,q\na,"open\nb,x\n', "c.csv:2: invalid CSV"),
        ("c.csv", "id,q\na,1\nb,2\nThe end\n", "c.csv:4: 'The end' is no row"),
        ("c.csv", CSV.encode("cp1252"), "is not UTF-8 text"),
        ("c.jsonl", '{"q": 1}\n{"q": 1, "q": 2}', "c.jsonl:2: "),
        ("c.jsonl", '{"q": 1}\n"text"', "c.jsonl:2: a case must have named values"),
        ("c.yaml", "- q: .nan", "c.yaml: case 1: holds a value that JSON cannot"),
        ("c.xlsx", "PK", "must end in .csv"),
    ],
)
def test_a_bad_file_names_its_cause(name, text, cause):
    with pytest.raises(FileProblem) as raised:
        read(name, text)
    assert cause in str(raised.value)


@pytest.mark.parametrize("seed", range(20))
def test_ids_survive_new_rows_and_any_order(seed):
    chance = random.Random(seed)

    def saved(rows):
        writer = csv.DictWriter(text := io.StringIO(), chance.sample("abc", 3), delimiter=chance.choice(",;\t"))
        writer.writeheader()
        writer.writerows(chance.sample(rows, len(rows)))
        return read("c.csv", text.getvalue())

    rows = [{name: "w" + "".join(chance.choices('xy ,;"\né', k=4)) for name in "abc"} for _ in range(12)]
    before, after = saved([*rows[:8], rows[0]]), saved([*rows, rows[0]])
    assert len(before) == 9
    assert before.items() <= after.items()
    assert all(row in after.values() for row in rows)


@pytest.mark.parametrize(
    ("counts", "outcome", "message"),
    [
        (CaseCounts(0.07, 7, 93), "met", "7/100 cases passed (7%), 93 failed; meets the minimum of 7%"),
        (CaseCounts(0.667, 2, 1), "missed", "2/3 cases passed (66.6%), 1 failed; below the minimum of 66.7%"),
        (CaseCounts(0.5, 1, 0, 2), "missed", "1/3 cases passed (33.3%), 2 skipped or not evaluated; below"),
        (CaseCounts(0.5, 1, 1, total=4), "open", "1/4 cases passed (25%), 1 failed, 2 not run; too few ran"),
        (CaseCounts(0, skipped=2), "not_evaluated", "0/2 cases passed (0%), 2 skipped or not evaluated"),
        (CaseCounts(None, 9, 1), "missed", "9/10 cases passed (90%), 1 failed"),
    ],
)
def test_the_pass_rate(counts, outcome, message):
    verdict = judge_cases(counts)
    assert (verdict.outcome, verdict.message[: len(message)]) == (outcome, message)
