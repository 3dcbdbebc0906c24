import pytest

from attestd.calibration.label_file import read_labels
from attestd.files import FileProblem
from attestd.store.calibrations import Judge


@pytest.fixture
def read(tmp_path):
    def written(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_labels(tmp_path / name, Judge("", "", "", "", ""), 0.5)

    return written


JSON_LINES = (
    '{"input": "x", "human_label": 1, "judge_score": 0.75, "by": 2}\n\n{"note": 1}\n'
    '{"human_label": 0.4, "judge_score": 0}\n{"input": "z", "human_label": 1, "judge_score": null}'
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,1,0.75\ny,0.4,0\nz,1"),
        ("a.CSV", '\ufeffany,names,here\r\n"x,\r\n""1""", 1 ,.75,more\r\n\r\n" # y",1,1\r\n{y},4e-1,0\r\nz,1,\r\n'),
        ("a", "# exported\nx;1;y,1,0.75\ny,0.4,0\nz,1,"),
        ("a.csv", "Labels for May;;\n;;\ninput;human;judge\nx, y;1;0,75\ny;0,4;0\nz;1;\n;;"),
        ("a.tsv", "in\tme\tit\nx\t1\t0.75\nin\tme\tit\ny\t0.4\t0\nz\t1\t"),
        ("a.csv", 'sep=,\nx,1,"0,75"\ny,"0,4",0\nz,1,'),
        ("a.NDJSON", JSON_LINES),
        ("a.txt", " \n" + JSON_LINES),
    ],
)
def test_every_spelling_gives_the_same_labels(read, name, text):
    sample = read(text, name)
    assert [(it.label.good, it.label.score) for it in sample.examples] == [(True, 0.75), (False, 0)]
    assert sample.missing == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no labels"),
        ("input,human_label\n", "holds no labels"),
        ("x,1,\n", "no row has a judge score"),
        ("x,1,1\ny\n", ":2: has only one cell"),
        ("i,h,j\nx,yes,0.5\ny,1,1", ":2: column 2, the human label, must be a number from 0 to 1, not 'yes'"),
        ("i,h,j\nx,yes,high\ny,1,1", ":2: column 2"),
        ("x,1,1\ny,1,NaN", ":2: column 3"),
        ("x,1,1\ny,5,1", ":2: column 2"),
        ("i,h,j\nx,1,0,9", ":2: has more cells than the header"),
        ('x,1,1\n"y,1,1', ":2: invalid CSV"),
        ('{"input": "x"}', ":1: human_label is missing"),
        ('{"human_label": true}', ":1: human_label must be a number"),
        ('{"human_label": 1, "judge_score": "1"}', ":1: judge_score must be a number"),
        ('{"human_label": 1, "judge_score": NaN}', ":1: judge_score must be a number"),
        ('{"human_label": 1, "input": 2}', ":1: input must be a string"),
        ("{}\n[]", ":2: each line must be one object"),
        ("{}\n{", ":2: invalid JSON"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, text, message):
    with pytest.raises(FileProblem, match=message):
        read(text, "labels")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("input,judge_score,human_label\nx,0.2,1", "has another order"),
        ("#1 in line,1,0.2\nx,1,1", "skipped as comments"),
        ("x,yes,0.2\nx,1,1", "taken for a header"),
    ],
)
def test_what_the_format_may_misread_is_pointed_out(read, text, note):
    [said] = read(text).notes
    assert note in said
