"""A watch's fixture on disk."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from attest._environment import own_environment
from attest._watch.host import Host
from attest.exceptions import CaptureError, ReplayError, ReplayMissError
from attestd.files import FileProblem, locked_folder
from attestd.traffic.env_file import secrets_in_dotenv
from attestd.traffic.fixture import SUFFIX, Fixture, read_fixture, write_fixture
from attestd.traffic.kept import KeptRun
from attestd.traffic.redaction import secrets_in
from attestd.traffic.watch import UnusableRecording
from attestd.wire.trace import Gap


class FixtureFile:
    def __init__(self, path: Path, host: Host, allow_unused: bool) -> None:
        """Raises ReplayError."""
        self.path = path
        self._host = host
        self._mode = mode = host.record_mode()
        if mode == "none" and not path.exists():
            remedy = f"{host.record_missing} and commit it, or rename the file of a test that was renamed"
            raise ReplayMissError(f"replay miss: there is no fixture at {path}; {remedy}")
        try:
            secrets = [*secrets_in(own_environment()), *secrets_in_dotenv(Path.cwd())]
            name = path.name.removesuffix(SUFFIX)
            self.kept = KeptRun(name, mode, self._read(), secrets, allow_unused, host.rerecord)
        except (FileProblem, UnusableRecording) as problem:
            raise ReplayError(str(problem)) from None
        self.kept.watch.redactor.later_secrets = lambda: secrets_in(own_environment())

    def finish(self, gaps: list[Gap], agent_id: str | None) -> None:
        """Raises CaptureError."""
        try:
            self._write(self.kept.finish(gaps, agent_id))
        except UnusableRecording as problem:
            raise CaptureError(f"{self.path.name} was not recorded: {problem}") from None

    def batch_params(self) -> dict[str, Any]:
        return {"answers": self.kept.answers, "answers_only": self._mode == "none"}

    def note_batch(self, answers: dict[str, Any] | None, unanswered: int) -> None:
        if unanswered:
            problem = f"{self.path.name} holds no answer for {unanswered} judge or embedding checks"
            self._host.stop(error := ReplayMissError(f"replay miss: {problem}; {self._host.add_answers}"))
            raise self._host.exception_for(error)
        if answers:
            self._write(self.kept.with_answers(answers))

    def _read(self) -> Fixture | None:
        try:
            return read_fixture(self.path) if self.path.exists() else None
        except FileProblem as problem:
            if self._mode != "all":
                raise FileProblem(f"{problem}; repair it, or {self._host.rerecord}") from None
            return None

    def _write(self, fixture: Fixture | None) -> None:
        try:
            if fixture:
                with locked_folder(self.path.parent):
                    with suppress(FileProblem):  # there is no file yet, or a damaged one
                        fixture = self.kept.with_others_answers(fixture, read_fixture(self.path))
                    write_fixture(self.path, fixture)
        except FileProblem as problem:
            raise CaptureError(str(problem)) from None
