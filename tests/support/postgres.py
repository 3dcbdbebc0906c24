"""A throwaway PostgreSQL server, which listens only on a Unix socket in a private folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from signal import SIGINT, SIGQUIT
from urllib.parse import quote

import psycopg

from tests.daemon.support import eventually

PASSWORD = "hunter2-0c41f7"
_NOBODY = 65534


def programs():
    """The folder of the server's programs, if this machine has them. Debian keeps them off PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


class Postgres:
    def __enter__(self):
        # Not under pytest's folder: a socket's path must be short, and another user must reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._names = count()
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:  # it refuses to run as root
            os.chown(self.folder, _NOBODY, _NOBODY)
            self._as_user |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([programs() / "initdb", *options.split()], stdout=subprocess.PIPE, check=True, **self._as_user)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def start(self):
        # -F is safe against a crash of the server, though not of the machine.
        command = [programs() / "postgres", "-D", "data", "-h", "", "-k", self.folder, "-p", "5432", "-F"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, **self._as_user)
        eventually(self._answers)

    def stop(self, crash=False):
        self.process.send_signal(SIGQUIT if crash else SIGINT)
        self.process.wait()

    def url(self, database="postgres", user="tester", password=PASSWORD):
        return f"postgresql://{user}:{password}@{quote(str(self.folder), safe='')}:5432/{database}"

    @contextmanager
    def database(self, options=""):
        """The URL of a new, empty one."""
        name = f"db{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        yield self.url(name)
        sql(self.url(), f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def pooled(self, url):
        """The same database through PgBouncer, which gives each transaction one of only two connections."""
        (self.folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (self.folder / "pool.ini").write_text(
            f"[databases]\n* = host={self.folder} port=5432\n[pgbouncer]\nunix_socket_dir = {self.folder}\n"
            "listen_port = 6432\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([PGBOUNCER, "-q", "pool.ini"], **self._as_user) as pooler:
            try:
                eventually(lambda: (self.folder / ".s.PGSQL.6432").exists() or pooler.poll() is not None)
                yield url.replace(":5432/", ":6432/")
            finally:
                pooler.kill()
                (self.folder / ".s.PGSQL.6432").unlink(missing_ok=True)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return sql(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c search_path=attestd") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
