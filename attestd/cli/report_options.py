"""The option that names the reports of `policy`, `baseline` and `report`."""

import argparse
from pathlib import Path


def add_reports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        type=Path,
        action="extend",
        nargs="+",
        required=True,
        metavar="FILE",
        help="a report-v2 file; give several for shards, or for pytest beside Vitest",
    )
