"""Small reports for the gate's tests."""

import json


def row(assertion_id="a", status="pass", **members):
    reason = {"reason": "simulation"} if status == "not_evaluated" else {}
    return {"assertion_id": assertion_id, "status": status, **reason, **members}


def trials(assertion_id, passes, runs, **members):
    return [row(assertion_id, "pass" if run < passes else "hard_fail", **members) for run in range(runs)]


def case(name="test_a", outcome="passed", file="tests/test_x.py", line=3, **members):
    return {"test_id": f"{file}::{name}", "name": name, "file": file, "line": line, "outcome": outcome, **members}


def place(test):
    return {key: test[key] for key in ("test_id", "file", "line")}


def report(results=(), tests=(), **members):
    header = {"report_version": 2, "id_scheme": 2, "effect_world_excluded": True}
    return {**header, "results": list(results), "tests": list(tests), **members}


def run_of(outcomes, members=lambda number: {}, name="test_a"):
    """A parametrized test. Each outcome is a letter for each trial: passed, failed or not evaluated."""
    statuses, results, tests = {"p": "pass", "f": "hard_fail", "n": "not_evaluated"}, [], []
    for number, letters in enumerate(outcomes):
        test = case(f"{name}[{number}]", "failed" if "f" in letters else "passed" if "p" in letters else "skipped")
        tests.append(test)
        for trial, letter in enumerate(letters, 1):
            own = {"scope_id": test["test_id"], **place(test), **({"trial": trial} if len(letters) > 1 else {})}
            results.append(row(f"a2_{name}{number}", statuses[letter], **own, **members(number)))
    return report(results, tests)


def save(path, document):
    path.write_text(json.dumps(document), encoding="utf-8")
    return path
