"""What `policy`, `baseline` and `report` share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attestd.cli.command import exit_with
from attestd.store.baselines import Baselines
from attestd.store.database import StoreError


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


@contextmanager
def open_baselines(exit_code: int) -> Iterator[Baselines]:
    from attestd.cli.services import open_service
    from attestd.settings import SettingsError

    with exit_with(exit_code, SettingsError, StoreError), open_service(Baselines) as baselines:
        yield baselines
