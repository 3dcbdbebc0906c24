"""What a result is searched and grouped by. It follows from the result's documents, so a migration can work it out."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from attestd.store.database import Transaction
from attestd.store.long_write import SLICE_ROWS
from attestd.store.result_runs import storable

RUNNER_METRIC = "test_runner"
_GENERATED_IDS = ("a2_", "assert_")
_TITLE_CHARACTERS = 160
_MOST_PROBLEMS = 100
_TEXT_CHARACTERS = 1000
_TEXTS = ("label", "reason", "explanation", "expected", "actual")


def title_of(name: str, metric: Mapping[str, Any]) -> str:
    """An assertion in words: the id that its author gave it, or else what it checks."""
    words = name
    if name.startswith((*_GENERATED_IDS, RUNNER_METRIC)):
        # Format 1 stored no label.
        stated = metric.get("expected") or metric.get("explanation") or metric.get("reason")
        words = str(metric.get("label") or stated or name)
    return storable(" ".join(words[: 2 * _TITLE_CHARACTERS].split())[:_TITLE_CHARACTERS])


def kind_of(runner_message: str) -> str:
    """What failures in different tests have in common: `KeyError`, for `KeyError: 'total'`."""
    kind = runner_message.partition("\n")[0].partition(": ")[0]
    return kind if kind.isidentifier() else "the test's own code"


def terms_of(test_id: str, name: str, status: str, test_metrics: bytes, annex: bytes) -> tuple[int, str, str, str]:
    """Whether a review is in force, the titles of what did not pass, and the test's names and other text to search.

    Each title stands between line ends, and what is searched has its case folded.
    """
    names = (test_id if name in test_id else f"{test_id}\n{name}").casefold()
    if status == "Pass" and b'"reviews"' not in annex:
        return 0, "", names, ""
    found, extras = msgspec.json.decode(test_metrics), msgspec.json.decode(annex)
    reviews = [review for review in extras.get("reviews", ()) if not review.get("undone_at")]
    texts = ["", *(review["comments"] for review in reviews)]
    titles = []
    if message := extras.get("runner_message"):
        titles.append(kind_of(message))
        texts.append(message)
    for assertion_id, metric in list(_unsuccessful(found))[:_MOST_PROBLEMS]:
        titles.append(title_of(assertion_id, metric))
        texts += [assertion_id, *(str(metric[key])[:_TEXT_CHARACTERS] for key in _TEXTS if metric.get(key))]
    problems = "" if status == "Pass" else "\n".join(["", *dict.fromkeys(titles or ["no assertion failed"]), ""])
    return int(bool(reviews)), problems, names, storable("\n".join(texts)).casefold()


def _unsuccessful(test_metrics: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield from (each for each in (test_metrics.get("metrics") or {}).items() if not each[1]["is_successful"])
    yield from (test_metrics.get("not_evaluated") or {}).items()


def fill_terms(db: Transaction) -> None:
    """For the results of format 1."""
    last = 0
    select = "SELECT id, test_id, name, status, test_metrics, annex FROM results WHERE id > ? ORDER BY id LIMIT ?"
    while found := db.query(select, [last, SLICE_ROWS]):
        last = found[-1][0]
        values = [value for result_id, *rest in found for value in (result_id, *terms_of(*rest))]
        slots = ",".join(["(CAST(? AS BIGINT), CAST(? AS BIGINT), ?, ?, ?)"] * len(found))
        db.execute(
            f"WITH terms (id, reviewed, problems, names, words) AS (VALUES {slots}) UPDATE results "
            "SET (reviewed, problems, names, words) = "
            "(SELECT reviewed, problems, names, words FROM terms WHERE id = results.id) "
            "WHERE id BETWEEN ? AND ?",
            [*values, found[0][0], last],
        )
