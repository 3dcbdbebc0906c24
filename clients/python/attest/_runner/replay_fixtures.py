"""pytest's hooks for the files of `watch(replay=True)`: placeholder keys, and the list of those that no test uses.

A file is called unused only on proof: its test file is gone, or that file was collected whole and has no such test,
or its test passed in this run without opening it. So a partial run lists fewer files, and never a wrong one.
"""

import inspect
import os
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import pytest

from attest._runner.fixture_names import FOLDER, fixtures_in, folder_of, parts_of, shared_stem, stem_of

_FINDINGS = "attest_fixture_findings"


def _keys_for(fixtures: list[Path], option: str | None) -> AbstractContextManager[None]:
    if not fixtures or (option or os.environ.get("ATTEST_RECORD", "")).strip().lower() == "all":
        return nullcontext()
    from attest._watch.placeholder_keys import placeholder_keys

    return placeholder_keys(fixtures)


def keys_for_conftests(folders: list[Path], option: str | None) -> AbstractContextManager[None]:
    """While the conftest.py files of these folders are imported, which may build an agent."""
    found = [path for folder in folders for path in folder.glob(f"{FOLDER}/*") if (folder / "conftest.py").is_file()]
    return _keys_for([path for folder in found for path in fixtures_in(folder)], option)


class ReplayFixtures:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._keys, self._keys_folder = ExitStack(), Path()
        config.add_cleanup(self._keys.close)
        # The folder and the stem of the pytest fixture that is being set up, if several tests share it.
        self.shared_owner: tuple[Path, str] | None = None
        self.opened: set[str] = set()
        # Each of these is a fixture's folder joined with a stem, but `whole` holds folders.
        self._found: dict[str, set[str]] = {"whole": set(), "collected": set(), "passed": set(), "unproven": set()}
        self._unused: list[Path] | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        option = self._config.option.attest_record
        if isinstance(collector, pytest.Module):
            keys = _keys_for(fixtures_in(folder_of(collector.path)), option)
        else:
            keys = keys_for_conftests([collector.path] if isinstance(collector, pytest.Directory) else [], option)
        with keys:
            report = yield
        if self._config.option.attest_unused and isinstance(collector, pytest.Module | pytest.Class):
            self._found["whole" if report.passed else "unproven"].add(str(folder_of(collector.path)))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._config.option.attest_unused:
            self._found["collected"].add(str(folder_of(item.path) / stem_of(item)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        if (folder := folder_of(item.path)) != self._keys_folder:
            self._keys.close()
            self._keys_folder = folder
            self._keys.enter_context(_keys_for(fixtures_in(folder), self._config.option.attest_record))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        before = self.shared_owner
        if fixturedef.scope != "function" and (code := getattr(inspect.unwrap(fixturedef.func), "__code__", None)):
            # A class's or a module's own value may differ from the next one's, though the function is the same.
            node = request.node
            home = node.path if fixturedef.scope in ("class", "module") else Path(code.co_filename)
            name = f"{node.name}_{fixturedef.argname}" if fixturedef.scope == "class" else fixturedef.argname
            self.shared_owner = folder_of(home), shared_stem(name, request.param_index)
        try:
            return (yield)
        finally:
            self.shared_owner = before

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self._config.option.attest_unused and (report.when == "call" or not report.passed):
            self._found["passed" if report.passed else "unproven"].add(str(folder_of(item.path) / stem_of(item)))
        return report

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        findings = getattr(node, "workeroutput", {}).get(_FINDINGS, {})
        self.opened.update(findings.pop("opened", ()))
        for kind, names in findings.items():
            self._found[kind].update(names)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # An interrupted collection may have stopped in the middle of a file.
        if not self._config.option.attest_unused or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            return
        if (to_controller := getattr(self._config, "workeroutput", None)) is not None:
            to_controller[_FINDINGS] = {
                kind: [*names] for kind, names in (self._found | {"opened": self.opened}).items()
            }
            return
        self._unused = [path for path in self._candidates() if self._is_unused(path)]
        if self._unused and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _candidates(self) -> list[Path]:
        folders = set(map(Path, self._found["whole"]))
        for argument in self._config.args:
            for parent, names, _ in os.walk(self._config.invocation_params.dir / argument):
                names[:] = [name for name in names if not name.startswith(".") and name != "node_modules"]
                folders.update(Path(parent, FOLDER).iterdir() if FOLDER in names else ())
        return sorted({path for folder in folders for path in fixtures_in(Path(os.path.normpath(folder)))})

    def _is_unused(self, path: Path) -> bool:
        found, folder, (stem, is_later_trial) = self._found, path.parent, parts_of(path)
        tests, test = folder.parent.parent, str(folder / stem)
        if str(path) in self.opened:
            return False
        if not any(other.name.startswith(f"{folder.name}.") for other in tests.iterdir()):
            return True
        if stem.startswith("fixture_") or not found["unproven"].isdisjoint({str(folder), test}):
            return False
        if test in found["collected"]:
            # A budget may end the trials early, so later ones prove nothing.
            return test in found["passed"] and not is_later_trial
        is_selective = "::" in "".join(self._config.args) or getattr(self._config.option, "lf", False)
        return str(folder) in found["whole"] and not is_selective

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._unused is not None:
            terminalreporter.write_sep("=", f"Attest fixtures that no test uses: {len(self._unused)}")
            for path in self._unused:
                terminalreporter.write_line(os.path.relpath(path, self._config.invocation_params.dir))
