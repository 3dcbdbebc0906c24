"""`attestd policy evaluate`: the merge gate."""

import argparse
import sys
from pathlib import Path

from attestd.cli.command import CommandError, VerdictParser, exit_with, print_json
from attestd.cli.report_options import add_reports
from attestd.cli.store_access import using
from attestd.files import FileProblem
from attestd.gate.baseline import BaselineError, pinned
from attestd.gate.comparison import Comparison
from attestd.gate.mutation import read_mutation
from attestd.gate.policy import Policy, read_policy
from attestd.gate.report import read_reports
from attestd.gate.rules import decide
from attestd.selection.gating import narrowed, read_selection
from attestd.store.baselines import Baselines
from attestd.wire.display import printable

_NO_VERDICT = VerdictParser.usage_exit_code


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    with exit_with(_NO_VERDICT, FileProblem, BaselineError):
        policy = read_policy(options.policy)
        _require_inputs(policy, options)
        report = read_reports(options.report)
        mutation, doubts = read_mutation(options.mutation, options.report, report) if options.mutation else (None, [])
        selection = read_selection(options.selection) if options.selection else None
        comparison = None
        if options.baseline is not None:
            with using(Baselines, _NO_VERDICT) as baselines:
                baseline = pinned(baselines, options.baseline)
            comparison = Comparison(narrowed(baseline, selection, report) if selection else baseline, report)
    decision, notes = decide(policy, report, comparison, mutation, bool(selection and selection.mode == "subset"))
    print_json(decision)
    sys.stdout.flush()
    for note in [*notes, *doubts]:
        print(printable(note), file=sys.stderr)
    return decision.exit_code


def _require_inputs(policy: Policy, options: argparse.Namespace) -> None:
    needs = dict.fromkeys(["block_on_regression", "regression", "agent"], "baseline") | {
        "min_mutation_score": "mutation"
    }
    for rule, flag in needs.items():
        if getattr(policy, rule) and getattr(options, flag) is None:
            raise CommandError(f"{options.policy}: {rule} needs --{flag}", _NO_VERDICT)


def _parser() -> VerdictParser:
    parser = VerdictParser(
        prog="attestd policy",
        description="Gate a merge on reports.",
        epilog="Example: attestd policy evaluate --policy policy.yaml --report report.json",
    )
    evaluate = parser.add_command(
        "evaluate",
        "apply a policy to reports and print the decision as JSON",
        epilog="Exit codes: 0 passed, 1 blocked, 2 warnings only, 3 the input was not understood.",
    )
    evaluate.add_argument("--policy", type=Path, required=True, metavar="FILE", help="YAML, or JSON if named *.json")
    add_reports(evaluate)
    evaluate.add_argument("--baseline", metavar="TAG", help="the pinned baseline to compare with")
    evaluate.add_argument(
        "--selection", type=Path, metavar="FILE", help="from `select --json`, if only those tests ran"
    )
    evaluate.add_argument("--mutation", type=Path, metavar="FILE", help="from `attestd mutate`, for min_mutation_score")
    evaluate.add_argument("--json", action="store_true", help="changes nothing: the output is always JSON")
    return parser
