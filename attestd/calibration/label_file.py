"""A CSV or JSON lines file of inputs, people's labels and a judge's scores. CSV columns go by position."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from attestd.calibration.sample import Example, Sample
from attestd.documents import load_json
from attestd.files import FileProblem, read_text
from attestd.runs.case_table import SEPARATORS, declared_separator, split_rows
from attestd.store.calibrations import Judge, Label
from attestd.wire.display import excerpt
from attestd.wire.values import is_number

# The line, the input, the label and the score.
_Line = tuple[int, str, float, float | None]
# No value has thousands, so a comma in one is a decimal mark.
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
_COLUMNS = "the columns are input, human_label and judge_score, in that order"
_ROWS_SAMPLED = 50


def read_labels(path: Path, judge: Judge, threshold: float) -> Sample:
    """A label is a pass if it reaches `threshold`. Raises FileProblem."""
    text, suffix, sample = read_text(path), path.suffix.lower(), Sample(judge, threshold)
    is_json = suffix in (".jsonl", ".ndjson") or (suffix != ".csv" and text.lstrip().startswith("{"))
    # Rows with no input are told from those of another file only by the file itself.
    unnamed = _subject(text)
    for line, given, label, score in _json_lines(text, path) if is_json else _table(text, str(path), sample.notes):
        if score is None:
            sample.missing += 1
        else:
            scored = Label(_subject(given) if given else unnamed, label >= threshold, score)
            sample.examples.append(Example(scored, f"{path}:{line}", given))
    if not sample.examples:
        cause = "no row has a judge score; to run the judge, use --runs" if sample.missing else "holds no labels"
        raise FileProblem(f"{path}: {cause}" + f"; {_COLUMNS}" * (not is_json and not sample.missing))
    return sample


def _subject(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _share(value: object, name: str, place: str, hint: str = "") -> float:
    if not (is_number(value) and 0 <= value <= 1):
        raise FileProblem(f"{place}: {name} must be a number from 0 to 1, not {excerpt(repr(value))}{hint}")
    return abs(float(value))


def _json_lines(text: str, path: Path) -> Iterator[_Line]:
    for line, written in enumerate(text.split("\n"), 1):
        if not written.strip():
            continue
        row, place = load_json(written, path, line), f"{path}:{line}"
        if not isinstance(row, dict):
            raise FileProblem(f"{place}: each line must be one object, with human_label and judge_score")
        given, label, score = row.get("input"), row.get("human_label"), row.get("judge_score")
        if not isinstance(given, str | None):
            raise FileProblem(f"{place}: input must be a string")
        if label is None and given:
            raise FileProblem(f"{place}: human_label is missing")
        if label is not None:
            label = _share(label, "human_label", place)
            score = None if score is None else _share(score, "judge_score", place)
            yield line, (given or "").encode(errors="replace").decode(), label, score


def _table(text: str, source: str, notes: list[str]) -> Iterator[_Line]:
    separator, text = declared_separator(text)
    separator = separator or max(SEPARATORS, key=lambda each: _fit(text, each))
    header: list[str] = []
    started, comments = False, 0
    for line, cells, filled in split_rows(text, separator, source):
        place, (label, score) = f"{source}:{line}", _values(cells)
        if not filled or cells == header:  # joined exports repeat it
            continue
        if cells[0].lstrip().startswith("#"):
            comments += is_number(label)
        elif not started and isinstance(label, str) and (not header or isinstance(score, str)):
            # With fewer cells than a header it may be a title, and the header may follow.
            header, started = cells, filled >= 3
            if is_number(score):
                notes.append(f"{place} was taken for a header, since its second cell is not a number")
        elif len(cells) < 2:
            raise FileProblem(f"{place}: has only one cell; {_COLUMNS}")
        elif 0 < len(header) < len(cells) > 3 and cells[2] in ("0", "1") and cells[3].isdecimal() and separator == ",":
            raise FileProblem(f"{place}: has more cells than the header; write decimals with a point, as in 0.5")
        else:
            started = True
            label = _share(label, "column 2, the human label,", place, f"; {_COLUMNS}")
            judged = None if score == "" else _share(score, "column 3, the judge score,", place, f"; {_COLUMNS}")
            yield line, cells[0], label, judged
    names = [re.sub("[^a-z]", "", name.lower()) for name in header]
    if any(name in names and names.index(name) != at for at, name in enumerate(("humanlabel", "judgescore"), 1)):
        notes.append(f"the header of {source} has another order, but its names are not read: {_COLUMNS}")
    if comments:
        notes.append(f"rows with a label that were skipped as comments, since they start with #: {comments}")


def _values(cells: list[str]) -> list[float | str]:
    """The second and third cells, as numbers if they are."""
    texts = [cell.strip() for cell in [*cells[1:3], "", ""][:2]]
    return [float(text.replace(",", ".")) if _NUMBER(text) else text for text in texts]


def _fit(text: str, separator: str) -> int:
    """How many of the first rows have two numbers in the right places."""
    fit = 0
    with suppress(FileProblem):
        for row in islice(split_rows(text, separator, ""), _ROWS_SAMPLED):
            fit += all(map(is_number, _values(row.cells)))
    return fit
