"""A pytest run and its engine, on a standard library that shows our code only what Windows or macOS has.

That catches a Unix-only import or call. It does not show how those systems behave.
"""

import pytest

from tests.results.runs import stored_runs
from tests.support.engine import ENGINE

LINUX_ONLY = "F_SETPIPE_SZ SO_PEERCRED epoll eventfd memfd_create pipe2 posix_fadvise prlimit sched_getaffinity"
UNIX_ONLY = """
    fcntl grp pty pwd resource termios uvloop
    fchmod fchown fdatasync fork getegid geteuid getgid getuid killpg nice pread readv register_at_fork setsid sysconf
    uname writev O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK poll AF_UNIX MSG_DONTWAIT
    alarm pause pthread_sigmask setitimer SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGSTOP SIGUSR1
"""
DISGUISE = """
import builtins

real_import = builtins.__import__

class Disguised:
    def __init__(self, module):
        vars(self)["module"] = module
    def __getattr__(self, name):
        if name in ABSENT:
            raise AttributeError(f"{PLATFORM} has no {name}")
        return PLATFORM if name == "platform" else getattr(self.module, name)
    def __setattr__(self, name, value):
        setattr(self.module, name, value)

class NamedMaps:
    # Windows shares memory by name. A file of that name stands in for it.
    def mmap(self, _, size, name):
        with open(f"{__file__}.{name}", "a+b") as file:
            file.truncate(size)
            return real_import("mmap").mmap(file.fileno(), size)

def disguising_import(name, globals=None, *more, **named):
    module = real_import(name, globals, *more, **named)
    if (globals or {}).get("__name__", "").partition(".")[0] not in ("attest", "attestd"):
        return module
    if name in ABSENT:
        raise ModuleNotFoundError(f"{PLATFORM} has no {name}")
    if (name, PLATFORM) == ("mmap", "win32"):
        return NamedMaps()
    return Disguised(module) if name in ("fcntl", "os", "resource", "select", "signal", "socket", "sys") else module

builtins.__import__ = disguising_import
"""
SUITE = """
    from attest import engine_manager
    def test_disguise_passed(): assert not hasattr(engine_manager.os, "pipe2")
    def test_checks_passed(attest):
        heavy = expect(said("refund " * 200_000)).output_forbids([f"word {number}" for number in range(100)])
        attest.evaluate(heavy.output_field_matches_schema("message", {"type": "string"}))
        attest.evaluate(expect(said()).passes_judge("Kind?").output_similar_to("refund issued"))
    def test_miss_failed(attest): attest.evaluate(expect(said()).output_contains("receipt"))
    def test_restart_passed():
        (manager := engine_manager.EngineManager()).start_sync()
        assert manager.restart_sync().compatible
        manager.stop_sync()
"""


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_stdio_mode_uses_nothing_that_the_system_lacks(run_pytest, provider, tmp_path, cache_dir, platform):
    absent = LINUX_ONLY + UNIX_ONLY * (platform == "win32")
    (tmp_path / "sitecustomize.py").write_text(f"PLATFORM, ABSENT = {platform!r}, {absent.split()}\n{DISGUISE}")
    run = run_pytest(
        SUITE, "--attest-budget=1", PYTHONPATH=tmp_path, ATTEST_ENGINE_PATH=ENGINE, **provider.environment()
    )
    run.assert_outcomes_match_names()
    assert run.messages["test_miss_failed"].startswith("Attest diagnostic")
    assert list(stored_runs(cache_dir).values()) == [2]
