"""Where a recording comes from."""

import os

from msgspec import Struct

from attestd.settings import Settings
from attestd.store.result_runs import storable
from attestd.wire.origin import origin_variables

# A project's name is indexed whole, and PostgreSQL's index entries are short. Paths differ most at their ends.
_MOST_CHARACTERS = 200


class Origin(Struct, frozen=True):
    project: str = ""
    branch: str = ""
    commit: str = ""
    suite_file: str = ""


UNKNOWN = Origin()


def origin_of(settings: Settings, suite_file: str = "", asks_git: bool = True) -> Origin:
    """A daemon's own checkout says nothing about a session of another project."""
    own = origin_variables(os.environ) if asks_git else {}
    if own.get("ATTEST_PROJECT") != settings.project:
        own = {}
    branch, commit = settings.branch or own.get("ATTEST_BRANCH", ""), settings.commit or own.get("ATTEST_COMMIT", "")
    return Origin(*(storable(text)[-_MOST_CHARACTERS:] for text in (settings.project, branch, commit, suite_file)))
