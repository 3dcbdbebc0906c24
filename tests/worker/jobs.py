"""What the workers of these tests run. It imports little, since every new worker loads it."""

import os
import signal
import time

from attestd.wire.limits import MAX_WORKER_MEMORY_BYTES
from attestd.worker.steps import guard

# The tests' seconds are this many real ones.
SCALE = 0.25


def act(name):
    while name == "spin":
        pass
    if name == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if name == "grow":
        _held = b"x" * MAX_WORKER_MEMORY_BYTES
        time.sleep(60)
    if name == "sleep":
        time.sleep(0.8 * SCALE)
    if name == "think":
        ends = time.process_time() + 0.6 * SCALE
        while time.process_time() < ends:
            pass
    return name, os.getpid()


def act_in_steps(*names):
    return guard(act, names, lambda _, cause: (cause, None), on_slow=lambda *_: None)
