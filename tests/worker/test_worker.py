"""The worker boundary by itself, with jobs that are not checks."""

import os
from contextlib import closing

import anyio
import pytest

from attestd.worker import process
from attestd.worker.job import Job, NoWorker, Stopped
from attestd.worker.launch import Forker, Spawner
from attestd.worker.pool import Pool
from attestd.worker.process import Worker
from tests.support.engine import ROOT
from tests.worker.jobs import SCALE, act, act_in_steps

NO_WARM_UP = "os:getpid"


def job(function, *arguments, seconds=1):
    return Job(f"tests.worker.jobs:{function.__name__}", arguments, seconds * SCALE)


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture(autouse=True)
def _scaled_times(monkeypatch):
    """The sharing of time depends only on proportions. The tests of endless checks use the real times."""
    for name in ("_LOOK_EVERY_S", "_SHORT_SLICE_S", "_RESTART_S"):
        monkeypatch.setattr(process, name, getattr(process, name) * SCALE)


@pytest.fixture(params=[Spawner, Forker])
def worker(request):
    with closing(request.param(NO_WARM_UP)) as launcher, closing(Worker(launcher, 4)) as worker:
        yield worker


def test_a_bad_step_costs_only_itself_and_a_slow_one_is_not_repeated(worker):
    first_pid = worker.run(job(act, "a"))[1]
    found = worker.run(job(act_in_steps, "sleep", "spin", "a", "crash", "b", seconds=5))
    assert [text for text, _ in found] == ["sleep", "it did not finish in time", "a", "it crashed", "b"]
    assert found[0][1] == first_pid != found[-1][1]


@pytest.mark.parametrize(("endless", "sound", "seconds"), [(4, ["a"], 8), (2, ["think", "a"], 13)])
def test_endless_steps_leave_time_for_the_sound_ones_after_them(endless, sound, seconds):
    with closing(Forker(NO_WARM_UP)) as launcher, closing(Worker(launcher)) as worker:
        found = worker.run(job(act_in_steps, *["spin"] * endless, *sound, seconds=seconds))
    assert [text[:17] for text, _ in found] == ["it did not finish"] * endless + sound


@pytest.mark.parametrize("kind", [Spawner, Forker])
def test_a_python_without_memory_files_has_workers(kind, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with closing(kind(NO_WARM_UP)) as launcher, closing(Worker(launcher, 4)) as worker:
        found = worker.run(job(act_in_steps, "crash", "a", seconds=60))
    assert [text for text, _ in found] == ["it crashed", "a"]


def test_only_processor_time_counts(worker):
    assert worker.run(job(act, "sleep", seconds=0.04))[0] == "sleep"


def test_work_outside_steps_stops_the_whole_job(worker):
    with pytest.raises(Stopped, match="more than 1024 MiB"):
        worker.run(job(act, "grow", seconds=60))
    with pytest.raises(ValueError, match="invalid literal"):
        worker.run(Job(int, ("x",), 1))


@pytest.mark.parametrize("data", [b"", b"fits", b"does not fit"])
def test_data_arrives_with_or_without_space(worker, data):
    assert worker.run(Job(bytes, (), 1, data)) == data


def test_a_worker_that_cannot_start_is_an_error():
    with closing(Worker(Spawner("os:abort_nothing"))) as worker, pytest.raises(NoWorker):
        worker.run(Job(int, (), 1))


def test_every_job_of_a_crowd_gets_its_own_answer():
    async def main():
        answers = {}

        async def ask(number):
            answers[number] = await pool.run(Job(str, (number,), 1), "ana")

        with closing(Pool(Forker(NO_WARM_UP), 2)) as pool:
            async with anyio.create_task_group() as tasks:
                for number in range(300):
                    tasks.start_soon(ask, number)
        return answers

    assert anyio.run(main) == {number: str(number) for number in range(300)}
