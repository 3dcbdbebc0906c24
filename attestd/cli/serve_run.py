"""`attestd serve --private`: one engine for all the workers of a test run.

The runner waits for the socket's path, so that comes first, and the imports while the first test file loads.
"""

import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

from attestd.cli.command import exit_with
from attestd.engine import WARM_UP
from attestd.server.listener import ListenError, listen
from attestd.worker.job import NoWorker
from attestd.worker.launch import Forker

# A socket's whole path may have 103 bytes on macOS.
_LONGEST_PARENT = 70


@exit_with(1, ListenError, NoWorker)
def serve_run() -> None:
    gc.disable()  # imports make no garbage
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_PARENT
    # Only this user can enter it.
    folder = Path(tempfile.mkdtemp(prefix="attestd-", dir=None if is_short else "/tmp"))
    launcher = Forker(WARM_UP)
    try:
        listener = listen(folder / "run.sock", None)
        os.write(sys.stdout.fileno(), os.fsencode(f"{listener.path}\n"))  # in one piece
        launcher.prepare()

        from attestd.server.run_engine import serve_workers

        gc.enable()
        serve_workers(listener, launcher)
    finally:
        launcher.close()
        shutil.rmtree(folder, ignore_errors=True)
