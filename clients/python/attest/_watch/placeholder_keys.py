"""Lends this process the placeholder keys that a replay's SDKs need."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from attest._environment import lending, own_environment
from attestd.traffic.placeholder_keys import missing_keys


def placeholder_keys(fixtures: Iterable[Path]) -> AbstractContextManager[None]:
    return lending(missing_keys(fixtures, own_environment()))
