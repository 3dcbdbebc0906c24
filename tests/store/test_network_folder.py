"""SQLite's write-ahead log is used only on this machine's own disks."""

from contextlib import closing

import pytest

from attestd.store import file_system
from attestd.store.sqlite import SqliteDatabase


@pytest.fixture
def journal_on(tmp_path, monkeypatch):
    """Opens one store as if its folder were on a file system of this type, writes to it, and gives its journal."""
    home, mounts = tmp_path / "home of ann", tmp_path / "mounts"
    monkeypatch.setattr(file_system, "MOUNTS", mounts)

    def journal(kind):
        place = str(home).replace(" ", r"\040")
        mounts.write_text(f"a {place} {kind} rw 0 0\nb / ext4 rw 0 0\nc {tmp_path}/home nfs rw 0 0\n")
        with closing(SqliteDatabase(home / "cache/attestd.db")) as store, store.write() as db:
            db.execute("INSERT INTO result_totals (owner) VALUES (?)", [kind])
            return db.query("PRAGMA journal_mode")[0][0], db.query("SELECT count(*) FROM result_totals")[0][0]

    return journal


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs", "never-heard-of"])
def test_a_new_store_on_a_network_has_no_log(journal_on, kind):
    assert journal_on(kind) == ("delete", 1)


def test_a_store_leaves_the_log_when_it_is_first_seen_over_a_network_and_stays_so(journal_on):
    assert [journal_on(kind) for kind in ("ext4", "nfs", "xfs")] == [("wal", 1), ("delete", 2), ("delete", 3)]
