"""Runs a function for several turns, with a persona, mock tools and injected faults."""

import functools
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from attest._context import active_mocks, using
from attest.simulation._rounds import (
    AnyFunction,
    Decorator,
    Rounds,
    draw_delay,
    in_rounds,
    require_count,
    require_faults,
)
from attest.simulation.personas import Persona

__tracebackhide__ = True


@dataclass
class ScenarioConfig:
    persona: Persona | None = None
    mock_tools: Mapping[str, Callable[..., Any]] | None = None
    fault_error_rate: float = 0.0
    fault_latency_jitter_ms: float = 0
    max_turns: int = 1
    seed: int | None = None


@dataclass
class ScenarioResult(Rounds):
    config: ScenarioConfig
    results: list[Any] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.outcome() == "pass"


def scenario(
    persona: Persona | None = None,
    mock_tools: Mapping[str, Callable[..., Any]] | None = None,
    fault_error_rate: float = 0.0,
    fault_latency_jitter_ms: float = 0,
    max_turns: int = 1,
    seed: int | None = None,
) -> Decorator:
    """Makes a function run `max_turns` times and return a ScenarioResult. It gets `persona` as a keyword, if set."""
    if inspect.isfunction(persona):
        raise TypeError("@scenario needs its parentheses, as in @scenario(max_turns=3)")
    require_count("max_turns", max_turns)
    require_faults(fault_error_rate, fault_latency_jitter_ms)
    config = ScenarioConfig(persona, mock_tools, fault_error_rate, fault_latency_jitter_ms, max_turns, seed)

    def delays() -> Iterator[float]:
        generator = random.Random(seed)
        for turn in range(max_turns):
            yield draw_delay(generator, fault_error_rate, fault_latency_jitter_ms, f"at turn {turn}")

    def decorate(fn: AnyFunction) -> AnyFunction:
        return in_rounds(
            fn if persona is None else _with_persona(fn, persona),
            delays,
            lambda results: ScenarioResult(config, results),
            lambda: using(active_mocks, {**(active_mocks.get() or {}), **(mock_tools or {})}),
        )

    return decorate


def _with_persona(fn: AnyFunction, persona: Persona) -> AnyFunction:
    bound = functools.partial(fn, persona=persona)
    signature = inspect.signature(bound)
    wrapper: Any = functools.update_wrapper(bound, fn)
    wrapper.__signature__ = signature  # here `persona` has a default, so pytest does not take it for a fixture
    return wrapper  # type: ignore[no-any-return]
