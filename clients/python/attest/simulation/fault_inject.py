"""Makes a function fail or lag now and then."""

import random

from attest.simulation._rounds import AnyFunction, Decorator, draw_delay, in_rounds, require_faults

__tracebackhide__ = True


def fault_inject(error_rate: float = 0.0, latency_jitter_ms: float = 0, seed: int | None = None) -> Decorator:
    """Before each call, raises RuntimeError with probability `error_rate`, or else waits up to `latency_jitter_ms`.

    The same `seed` gives the same faults.
    """
    require_faults(error_rate, latency_jitter_ms)

    def decorate(fn: AnyFunction) -> AnyFunction:
        generator = random.Random(seed)
        place = f"in {getattr(fn, '__name__', fn)}"
        return in_rounds(fn, lambda: [draw_delay(generator, error_rate, latency_jitter_ms, place)], list.pop)

    return decorate
