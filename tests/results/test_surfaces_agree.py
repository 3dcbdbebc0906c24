"""After any writes, reviews and undos, the command line, the API and the page all say what a plain model says."""

import io
import itertools
import json
import re
from collections import Counter
from contextlib import redirect_stdout
from functools import cache

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from attestd.cli import results
from attestd.store.results import key_of
from tests.gate.reports import case, place, report, row, save
from tests.results.runs import query
from tests.results.serving import metrics

FIGURES = {"passed": "Pass", "failed": "Fail", "errors": "Error"}
successes = st.dictionaries(st.sampled_from("abc"), st.booleans())
explicit = st.sampled_from([None, None, "Pass", "Fail", "Error"])
surfaces = st.sampled_from(["command", "api", "page"])


class Model:
    def __init__(self, run, successes, gap, explicit=None):
        self.run, self.successes, self.gap, self.explicit = run, successes, gap, explicit
        self.reviews = []  # (id, metric or None, passes)

    def status(self, reviewed=True):
        said = {metric: passes for _, metric, passes in self.reviews if reviewed}
        if None in said:
            return "Pass" if said[None] else "Fail"
        held = [said.get(name, good) for name, good in self.successes.items()]
        return self.explicit or ("Fail" if not all(held) else "Error" if self.gap or not held else "Pass")


def command(*arguments):
    output = io.TextIOWrapper(io.BytesIO())
    with redirect_stdout(output):
        assert results.main([*map(str, arguments), "--json"]) == 0
    return json.loads(output.buffer.getvalue())


def body_of(model):
    sent = {**metrics(**model.successes), "not_evaluated": ["z"] * model.gap}
    return {"test_metrics": sent, "test_run_id": model.run, **({"status_id": model.explicit} if model.explicit else {})}


@pytest.fixture
def examples():
    return 20


def test_the_surfaces_agree(ui, module_cache, tmp_path, monkeypatch, examples):
    monkeypatch.setenv("ATTEST_CACHE_DIR", str(module_cache))
    monkeypatch.delenv("ATTEST_STORE_URL", raising=False)
    monkeypatch.setattr(results, "_parser", cache(results._parser))  # building it is half of a command's time
    serial = itertools.count()

    class Surfaces(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.prefix, self.models = f"m{next(serial)}-", {}

        def pick(self, data, where=lambda model: True):
            result_id = sorted(key for key, model in self.models.items() if where(model))
            result_id = result_id[data.draw(st.integers(0, len(result_id) - 1))]
            return result_id, self.models[result_id]

        @rule(run=st.sampled_from("xy"), held=successes, gap=st.booleans(), status=explicit)
        def post(self, run, held, gap, status):
            model = Model(self.prefix + run, held, gap, status)
            self.models[ui.ok("POST", "/test_results", body_of(model))["id"]] = model

        @rule(run=st.sampled_from("xy"), held=successes.filter(bool), gap=st.booleans())
        def import_twice(self, run, held, gap):
            test, model = case(f"t{next(serial)}"), Model(self.prefix + run, held, gap)
            rows = [row(name, "pass" if good else "hard_fail", **place(test)) for name, good in held.items()]
            path = save(tmp_path / "r.json", report(rows + [row("z", "not_evaluated", **place(test))] * gap, [test]))
            assert [command("import", path, "--run", model.run)["added"] for _ in range(2)] == [1, 0]
            self.models[command("list", "--limit", 1, "--test", test["test_id"])[0]["id"]] = model

        @precondition(lambda self: self.models)
        @rule(data=st.data(), held=successes, gap=st.booleans(), status=explicit)
        def put(self, data, held, gap, status):
            result_id, model = self.pick(data)
            model.successes, model.gap, model.explicit = held, gap, status
            ui.ok("PUT", f"/test_results/{result_id}", body_of(model))

        @precondition(lambda self: self.models)
        @rule(data=st.data(), passes=st.booleans(), surface=surfaces)
        def review(self, data, passes, surface):
            result_id, model = self.pick(data)
            metric, status = data.draw(st.sampled_from([*model.successes, None])), "pass" if passes else "fail"
            if surface == "command":
                command("review", result_id, "--status", status, "--comment", "c", *["--metric", metric] * bool(metric))
            elif surface == "api":
                ui.review(result_id, status, metric).raise_for_status()
            else:
                form = {"status": status, "comment": "c", "metric": key_of(metric) if metric else ""}
                assert ui.http.post(f"/results/{result_id}/reviews", data=form).status_code == 303
            review_id = ui.ok("GET", f"/test_results/{result_id}/reviews")["reviews"][-1]["review_id"]
            model.reviews.append((review_id, metric, passes))

        @precondition(lambda self: any(model.reviews for model in self.models.values()))
        @rule(data=st.data(), surface=surfaces)
        def undo(self, data, surface):
            result_id, model = self.pick(data, lambda model: model.reviews)
            review_id, *_ = model.reviews.pop(data.draw(st.integers(0, len(model.reviews) - 1)))
            if surface == "command":
                command("review", result_id, "--undo", review_id)
            elif surface == "api":
                ui.ok("DELETE", f"/test_results/{result_id}/reviews/{review_id}")
            else:
                assert ui.http.post(f"/results/{result_id}/reviews/{review_id}/undo").status_code == 303

        @invariant()
        def each_run_agrees(self):
            for run in {model.run for model in self.models.values()}:
                models = {key: model for key, model in self.models.items() if model.run == run}
                statuses = {key: model.status() for key, model in models.items()}
                wanted = {name: Counter(statuses.values())[status] for name, status in FIGURES.items()}
                wanted["reviewed_tests"] = sum(bool(model.reviews) for model in models.values())
                stats, listed = command("stats", "--run", run), command("list", "--run", run)
                assert (stats, listed) == (
                    ui.ok("GET", "/stats", test_run_id=run),
                    ui.ok("GET", "/test_results", test_run_id=run),
                )
                assert stats.items() >= wanted.items()
                assert stats["corrected_tests"] == sum(
                    model.status() != model.status(False) for model in models.values()
                )
                assert {result["id"]: result["status"] for result in listed} == statuses
                page = ui.http.get(f"/runs/{stats['number']}").text
                assert {name: int(n) for name, n in re.findall(r'data-figure="(?!rate)(\w+)">(\d+)', page)} == wanted
                assert {int(n): s for n, s in re.findall(r'data-result="(\d+)" data-status="(\w+)"', page)} == statuses

        def teardown(self):
            counted = dict(query(module_cache, "SELECT status, count(*) FROM results GROUP BY status"))
            passed, failed, errors = (counted.get(status, 0) for status in FIGURES.values())
            stats = command("stats")
            assert stats == ui.ok("GET", "/stats")
            assert [stats[name] for name in FIGURES] == [passed, failed, errors]
            assert (
                not counted or f"All stored: {passed} passed, {failed} failed, {errors} error" in ui.http.get("/").text
            )
            for result_id, model in self.models.items():
                assert f'<h1 data-status="{model.status()}"' in ui.http.get(f"/results/{result_id}").text

    run_state_machine_as_test(Surfaces, settings=settings(max_examples=examples, stateful_step_count=15))
