"""Starts the workers that compile a suite and check the runs. It imports little, so that it can go first."""

from importlib import import_module

from attestd.worker.launch import Forker

LAUNCHER = Forker(f"{__name__}:warm_up")


def warm_up() -> None:
    """Runs in the workers' template, so that no fork has anything left to load."""
    import_module("attestd.bulk.chunks")
    import_module("attestd.engine.preparing").warm_up()
