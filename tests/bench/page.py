"""Whether the static file, and lining two traces up, take time in proportion to their input.

python -m tests.bench.page
"""

import json
import sys
import time
from functools import partial

from attestd.gate.report import parse_report
from attestd.results.timeline import Moment
from attestd.web.alignment import aligned
from attestd.web.static_file import static_file
from attestd.web.text import directed
from tests.results.runs import run_of


def viewing(tests):
    document = json.dumps(run_of(*(["Fail"] + ["Pass"] * 9) * (tests // 10))).encode()
    return partial(static_file, {"r.json": parse_report(document)}, [], None)


def lining_up(steps):
    """Every other call has other arguments, which is the most work for a matcher."""

    def trace(side):
        return [Moment("", "tool_call", f"tool{n % 7}", texts={"args": f"{n}{side * (n % 2)}"}) for n in range(steps)]

    return partial(aligned, trace("a"), trace("b"), False)


def directing(lines):
    return partial(directed, '  "note": "ההזמנה AB-7 בוטלה",\n' * lines)


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    missed = []
    for make, size in (viewing, 2000), (lining_up, 1000), (directing, 2000):
        make(10)()
        small, large = seconds(make(size)), seconds(make(10 * size))
        print(f"{make.__name__:12}{size:>7,}: {small:6.3f} s {10 * size:>8,}: {large:6.3f} s {large / small:6.1f}×")
        missed += [make.__name__] * (large > 20 * small)
    sys.exit(f"not linear: {', '.join(missed)}" if missed else 0)
