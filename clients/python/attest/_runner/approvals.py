"""Puts a test's approved specs in place of its `matches_approved()`, and with --attest-approve writes their file.

The files are `attest_approved/<test file>/<test>.yaml`, beside the test. The engine reads and drafts their text.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

from attest._chain.base import Source
from attest._chain.world import snapshot_of_worlds
from attest._environment import own_environment
from attest._proto.traces import Trace
from attest._proto.types import Assertion
from attest._runner import fixture_names, outcomes
from attest._scope import Scope
from attest.expect import stands_for_approved
from attest.result import AgentResult
from attestd.files import FileProblem, read_text, replacing

__tracebackhide__ = True

FOLDER = "attest_approved"


@dataclass
class _File:
    path: Path
    # As the test found it.
    text: str | None
    writes: list[str] | None
    # The runs that have been approved into it, such as those of earlier trials, each with its worlds' snapshot.
    good: list[tuple[Trace, object]] = field(default_factory=list)


class Approvals:
    """Those of a test's body, or of one trial."""

    def __init__(self, item: pytest.Item, test: str, scope: Scope, request: Callable[[str, Any], Any]) -> None:
        self._item, self._scope, self._request = item, scope, request
        self._command = f"pytest --attest-approve {quote(test)}"
        self._is_approving = item.config.option.attest_approve
        # Each trial has its own `Approvals`, and all of them add to the same files.
        self._counts = scope.approval_counts
        self._files: dict[Path, _File] = scope.approval_files
        # By identity, so that a chain that is evaluated again keeps its file and its ids.
        self._resolved: dict[tuple[int, int], tuple[Assertion, _File, list[Assertion]]] = {}

    def expand(
        self, trace: Trace, assertions: list[Assertion], sources: list[Source]
    ) -> tuple[list[Assertion], list[Source], Callable[[AgentResult], None]]:
        """The third value takes the result, and approves the run if it was asked to and no check has failed."""
        pairs: list[tuple[Assertion, Source]] = []
        files: dict[Path, _File] = {}
        run = trace, snapshot_of_worlds() or None
        for assertion, source in zip(assertions, sources, strict=True):
            specs = [assertion]
            if stands_for_approved(assertion):
                file, specs = self._specs_for(assertion, run)
                files[file.path] = file
            pairs += [(spec, source) for spec in specs]

        def approve(result: AgentResult) -> None:
            if self._is_approving and not result.hard_failures:
                for file in files.values():
                    file.good.append(run)
                    self._write(file)

        return [spec for spec, _ in pairs], [source for _, source in pairs], approve

    def _specs_for(self, stand_in: Assertion, run: tuple[Trace, object]) -> tuple[_File, list[Assertion]]:
        attempt = self._scope.attempt
        trial = len(attempt.trials) if attempt and attempt.is_in_trial else 0
        if (key := (id(stand_in), trial)) not in self._resolved:
            file = self._file(stand_in.spec.get("name"), stand_in.spec.get("writes"), trial)
            specs = self._resolve(file, [run] * self._is_approving, run[1])["specs"]
            self._resolved[key] = stand_in, file, [Assertion("", each["type"], each["spec"]) for each in specs]
        return self._resolved[key][1:]

    def _file(self, name: str | None, writes: list[str] | None, trial: int) -> _File:
        """Each one without a name has a file of its own, which all trials share."""
        self._counts[trial] += not name
        number = 1 if name else self._counts[trial] + (self._counts[0] if trial else 0)
        file_name = fixture_names.file_name(fixture_names.stem_of(self._item), name, number, 1)
        path = self._item.path.parent / FOLDER / self._item.path.stem / file_name.replace(fixture_names.SUFFIX, ".yaml")
        if path not in self._files:
            try:
                self._files[path] = _File(path, read_text(path) if path.exists() else None, writes)
            except FileProblem as problem:
                outcomes.fail(str(problem))
        return self._files[path]

    def _shown(self, file: _File) -> str:
        return str(file.path).removeprefix(f"{self._item.config.invocation_params.dir}{os.sep}")

    def _resolve(self, file: _File, approve: list[tuple[Trace, object]], world: object = None) -> Any:
        params: dict[str, Any] = {"file": self._shown(file), "command": self._command, "text": file.text}
        params |= {"writes": file.writes, "world": world}
        if approve:
            params |= {"approve": [trace.to_dict() for trace, _ in approve], "secrets": _secrets()}
            params["approve_worlds"] = [snapshot for _, snapshot in approve]
        return self._request("resolve_approved", params)

    def _write(self, file: _File) -> None:
        resolved = self._resolve(file, file.good)
        if problem := resolved["specs"][0]["spec"].get("problem"):
            outcomes.fail(problem)
        if (text := resolved.get("text")) is not None:
            try:
                with replacing(file.path) as stream:
                    stream.write(text.encode())
            except FileProblem as error:
                outcomes.fail(str(error))
            self._scope.written_files.append(self._shown(file))


def _secrets() -> dict[str, Any]:
    """What the engine keeps out of the file."""
    from attestd.traffic.redaction import secrets_in

    environ = {name: value for name, value in own_environment().items() if secrets_in({name: value})}
    return {"environ": environ, "dotenv": Path(".env").read_text("utf-8", "replace") if os.path.isfile(".env") else ""}
