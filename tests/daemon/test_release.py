import json
import shutil
import subprocess
import sys

import pytest

from deploy.release import PACKAGE_FOLDERS, TABLE
from tests.support.engine import ROOT

LINUX, MAC = "attest-engine-linux-amd64", "attest-engine-darwin-arm64"


def table(sha256, **members):
    return {"engine_version": "1.1.0", "base_url": "https://releases.invalid/1", "sha256": sha256, **members}


@pytest.fixture
def release(tmp_path):
    """Runs a copy of the script, whose repository is this test's folder."""
    for folder in ("deploy", "dist", *PACKAGE_FOLDERS):
        (tmp_path / folder).mkdir(parents=True)
    script = shutil.copy(ROOT / "deploy/release.py", tmp_path / "deploy")
    (tmp_path / "dist" / TABLE).write_text(json.dumps(table({LINUX: "a" * 64})))
    return lambda *arguments: subprocess.run(
        [sys.executable, script, *arguments], cwd=tmp_path, capture_output=True, text=True
    )


def test_merged_tables_ship_with_both_clients(release, tmp_path):
    (tmp_path / "mac.json").write_text(json.dumps(table({MAC: "b" * 64})) + "\r\n", encoding="utf-8-sig")
    assert release("merge", "mac.json").returncode == 0
    assert release("ship").returncode == 0
    for folder in PACKAGE_FOLDERS:
        assert json.loads((tmp_path / folder / TABLE).read_text()) == table({MAC: "b" * 64, LINUX: "a" * 64})


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (table({MAC: "b" * 64}, engine_version="1.2.0"), "differ in engine_version or base_url"),
        (table({MAC: "b" * 64}, base_url="https://elsewhere.invalid"), "differ in engine_version or base_url"),
        (table({LINUX: "b" * 64}), f"another checksum for {LINUX}"),
        (table({MAC: "short"}), "64 lower-case hex digits"),
        ({"sha256": {MAC: "b" * 64}}, "has no 'engine_version'"),
        ([], "not a checksum table"),
    ],
)
def test_a_table_that_does_not_fit_changes_nothing(release, tmp_path, other, cause):
    (tmp_path / "other.json").write_text(json.dumps(other))
    refused = release("merge", "other.json")
    assert refused.returncode == 1
    assert cause in refused.stderr
    assert json.loads((tmp_path / "dist" / TABLE).read_text()) == table({LINUX: "a" * 64})


def test_the_release_address_must_be_https(release):
    assert "must be https://" in release("build", "--base-url", "http://releases.invalid").stderr
