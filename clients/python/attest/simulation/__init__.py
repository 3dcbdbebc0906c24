"""Repeats, scenarios, personas, mock tools and injected faults."""

from attest.config import config as configure
from attest.config import is_simulation_mode
from attest.simulation.fault_inject import fault_inject
from attest.simulation.mock_tools import MockToolRegistry, mock_tool
from attest.simulation.patched_tools import patch_tool
from attest.simulation.personas import ADVERSARIAL_USER, CONFUSED_USER, COOPERATIVE_USER, FRIENDLY_USER, Persona
from attest.simulation.repeat import RepeatResult, repeat
from attest.simulation.scenario import ScenarioConfig, ScenarioResult, scenario

__all__ = [
    "ADVERSARIAL_USER",
    "CONFUSED_USER",
    "COOPERATIVE_USER",
    "FRIENDLY_USER",
    "MockToolRegistry",
    "Persona",
    "RepeatResult",
    "ScenarioConfig",
    "ScenarioResult",
    "configure",
    "fault_inject",
    "is_simulation_mode",
    "mock_tool",
    "patch_tool",
    "repeat",
    "scenario",
]
