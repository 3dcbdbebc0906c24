"""The file in which stored labels travel to another store, such as CI's."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

from attestd.files import read_bytes, replacing
from attestd.gate.json_input import parse_json
from attestd.store.calibrations import Calibration

_SPREAD_LABEL = re.compile(rb'\[\n\s+(".*",)\n\s+(\w+,)\n\s+(\S+)\n\s+\]')


class _File(Struct, forbid_unknown_fields=True):
    calibration_version: Literal[1]
    judges: list[Calibration]


def write_exported(path: Path, judges: list[Calibration]) -> None:
    """With one label a line, so that a change is easy to review."""
    with replacing(path) as file:
        file.write(_SPREAD_LABEL.sub(rb"[\1 \2 \3]", json.format(json.encode(_File(1, judges)))) + b"\n")


def read_exported(path: Path) -> list[Calibration]:
    return parse_json(read_bytes(path), _File, path, "file from `calibrate --export`").judges
