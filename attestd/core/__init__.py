"""Assertions and a trace in, rows out, as plain functions.

    suite = compile(assertions)
    rows = evaluate(trace, suite)

Nothing here knows of sessions, the store, clocks or what a check may cost. A caller that must be able to stop a
check runs both functions in a worker, and passes them a `Guard`.
"""

from attestd.core.compiling import Suite, compile
from attestd.core.evaluating import evaluate
from attestd.core.guard import Guard
from attestd.core.questions import Question, questions

__all__ = ["Guard", "Question", "Suite", "compile", "evaluate", "questions"]
