"""Makes a function fail or lag now and then."""

import random

from attest._agent_run import running_agent
from attest.simulation._rounds import AnyFunction, Decorator, draw_delay, in_rounds, require_faults

__tracebackhide__ = True


def fault_inject(error_rate: float = 0.0, latency_jitter_ms: float = 0, seed: int | None = None) -> Decorator:
    """Before each call, raises RuntimeError with probability `error_rate`, or else waits up to `latency_jitter_ms`.

    The same `seed` gives the same faults. An agent that meets one and records no failed call is incomplete.
    """
    require_faults(error_rate, latency_jitter_ms)

    def decorate(fn: AnyFunction) -> AnyFunction:
        generator = random.Random(seed)
        name = str(getattr(fn, "__name__", fn))

        def delays() -> list[float]:
            try:
                return [draw_delay(generator, error_rate, latency_jitter_ms, f"in {name}")]
            except RuntimeError:
                if run := running_agent():
                    run.faults.append(name)
                raise

        return in_rounds(fn, delays, list.pop)

    return decorate
