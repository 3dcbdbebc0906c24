"""Four engines on one run id, against a provider that fails in every way and keeps its own books."""

import random
import re
import select
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.models.specs import judge
from tests.support.engine import batch_params, outcome, request_line
from tests.support.provider import Cut, Fail, Say, Verbatim, hang, scores
from tests.support.traces import run

WORKERS = 4
BATCH = 50
# Dollars for a million tokens: gpt-4.1's list prices.
PRICE_IN, PRICE_OUT = 2, 8

FAULTS = {
    "throttle": (2, lambda: Fail(429)),
    "crash": (4, lambda: Fail(500)),
    "overload": (2, lambda: Verbatim({"error": {"code": 503}})),
    "hang": (2, hang),
    "cut": (3, Cut),
    "garbage": (3, lambda: Verbatim(b'\x00{"choices": [{"score": 1')),
    "rambling": (3, None),
    "none": (81, None),
}


class Books:
    """Plays the provider. A call that it does not answer properly is billed as if it had used every token."""

    def __init__(self, seed):
        self.calls, self.usd = 0, Decimal(0)
        self.faults = Counter()
        self.scores = defaultdict(list)
        self.seen = defaultdict(threading.Event)
        self._seed, self._attempts, self._lock = seed, Counter(), threading.Lock()

    def __call__(self, request):
        question, batch = re.search(r"Question (([\d.]+)/\d+)", request.prompt).groups()
        most_in, most_out = len((request.system + request.prompt).encode()), request.body["max_tokens"]
        with self._lock:
            self._attempts[question] += 1
            chance = random.Random(f"{self._seed} {question} {self._attempts[question]}")
            [fault] = chance.choices(list(FAULTS), [weight for weight, _ in FAULTS.values()])
            make = FAULTS[fault][1]
            used = {"input_tokens": most_in, "output_tokens": most_out}
            if not make:
                used = {name: chance.randint(most // 2, most) for name, most in used.items()}
            self.calls += 1
            self.usd += Decimal(used["input_tokens"] * PRICE_IN + used["output_tokens"] * PRICE_OUT) / 10**6
            self.faults[fault] += 1
            self.seen[batch].set()
            if fault == "none":
                self.scores[question].append(round(chance.random(), 2))
                return scores(self.scores[question][-1], **used)
        return make() if make else Say("A fine answer, 10/10.", **used)


@pytest.mark.parametrize(("seed", "max_calls", "max_usd"), [(1, 350, 1000), (2, 100_000, 1.25)])
def test_no_fault_overspends_a_cap_or_passes_without_a_score(start, provider, seed, max_calls, max_usd):
    books = Books(seed)
    provider.play(books)
    variables = {
        "ATTEST_RUN_ID": "storm",
        "ATTEST_MAX_JUDGE_CALLS": max_calls,
        "ATTEST_BUDGET_USD": max_usd,
        "ATTEST_JUDGE_TIMEOUT_S": 2,
        "ATTEST_EVAL_CONCURRENCY": 16,
    }

    def work(worker):
        engine, answered = start(**variables), {}
        for batch in range(40):
            questions = [f"{worker}.{batch}/{number}" for number in range(BATCH)]
            params = batch_params(run(), *(judge(criteria=f"Question {question}") for question in questions))
            engine.send(request_line("evaluate_batch", params))
            if batch == worker % 2:
                # If the others have used up the cap, the engine answers with no call.
                while not (books.seen[f"{worker}.{batch}"].wait(0.02) or select.select([engine.reader], [], [], 0)[0]):
                    pass
                engine.kill()
                engine = start(**variables)
                continue
            rows = engine.receive()["result"]["results"]
            assert [row["assertion_id"] for row in rows] == [f"c{number}" for number in range(BATCH)]
            answered.update(zip(questions, rows, strict=True))
            if batch > 0 and "budget_exhausted" in map(outcome, rows):
                break
        return answered

    with ThreadPoolExecutor(WORKERS) as pool:
        rows = {question: row for answered in pool.map(work, range(WORKERS)) for question, row in answered.items()}

    outcomes = Counter(map(outcome, rows.values()))
    print(f"{len(rows)} rows, {books.calls} calls, ${books.usd}, {outcomes}, {books.faults}")
    assert books.calls <= max_calls
    assert books.usd <= max_usd
    # The cap was what stopped the run, and it did not stop it much too early.
    assert max(books.calls / max_calls, float(books.usd) / max_usd) > 0.7
    assert set(books.faults) == set(FAULTS)
    assert set(outcomes) == {"pass", "hard_fail", "budget_exhausted", "provider_unavailable", "judge_malformed"}
    for question, row in rows.items():
        if row["status"] != "not_evaluated":
            assert row["score"] in books.scores[question]
            assert (row["status"] == "pass") == (row["score"] >= 0.8)
