"""Evaluates a sample of an application's live traces in the background, and alerts on failures and drift."""

import asyncio
import os
import random
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from attest._alerts import AlertDispatcher, AlertError, ErrorHandler, log_error, logger
from attest._backlog import Backlog
from attest._engine.threads import in_thread
from attest._proto.types import Assertion, AssertionResult, DriftReport, EvaluateBatchResult, Trace
from attest._values import plain
from attest.assertion_id import IdScope
from attest.client import AttestClient
from attest.config import get_alert_slack_url, get_alert_webhook

__all__ = ["AlertDispatcher", "AlertError", "ContinuousEvalRunner", "RunnerStats", "Sampler"]

DEFAULT_QUEUE_SIZE = 1000


class Sampler:
    def __init__(self, rate: float) -> None:
        if not 0 <= rate <= 1:
            raise ValueError(f"sample_rate must be from 0 to 1, not {rate!r}")
        self.rate = rate
        self._random = random.Random()  # its own, so that the application's seeded draws stay as they are

    def should_sample(self) -> bool:
        return self._random.random() < self.rate


@dataclass
class RunnerStats:
    sampled_out: int = 0
    # The queue was full, the runner had stopped, or the drain ran out of time.
    dropped: int = 0
    evaluated: int = 0
    # Rows that got no verdict, and so raised no alert.
    not_evaluated_rows: int = 0
    alerts: int = 0
    errors: int = 0


class ContinuousEvalRunner:
    """Its worker is a thread, so it serves async and threaded applications alike. `on_error` is called there."""

    def __init__(
        self,
        client: AttestClient,
        assertions: Iterable[Assertion],
        sample_rate: float = 1.0,
        alert_webhook: str | None = None,
        alert_slack_url: str | None = None,
        maxsize: int | None = None,
        *,
        name: str = "continuous",
        on_error: ErrorHandler | None = None,
        dispatch_timeout_s: float = 10,
        drain_timeout_s: float = 30,
    ) -> None:
        """Has `client` evaluate `assertions` on a share, `sample_rate`, of the traces that are submitted.

        Alerts go to `alert_webhook` and `alert_slack_url`, with `dispatch_timeout_s` for each post. At most `maxsize`
        traces wait, and `stop` works on them for `drain_timeout_s`. `on_error` gets each error of the background
        work. `name` scopes the ids of assertions that have none, and with them their history.
        """
        self.name = name
        self.stats = RunnerStats()
        self._client = client
        self._assertions = [replace(assertion, spec=plain(assertion.spec, "spec")) for assertion in assertions]
        IdScope(name).fill_in(self._assertions)
        self._thresholds = {each.assertion_id: _static_threshold(each.spec) for each in self._assertions}
        self._sampler = Sampler(sample_rate)
        self._on_error = on_error or log_error
        urls = (alert_webhook or get_alert_webhook(), alert_slack_url or get_alert_slack_url())
        self._dispatcher = AlertDispatcher(*urls, timeout_s=dispatch_timeout_s, on_error=self._report)
        self._queue: Backlog[Trace] = Backlog(_queue_size(maxsize))
        self._drain_timeout_s = drain_timeout_s
        self._worker: threading.Thread | None = None
        self._stopped = False
        # Held only for a moment, never while waiting.
        self._lock = threading.Lock()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        self.start_sync()

    async def submit(self, trace: Trace) -> bool:
        return self.submit_sync(trace)

    async def stop(self) -> None:
        await in_thread(self.stop_sync)

    def start_sync(self) -> None:
        with self._lock:
            self._stopped = False
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name=f"attest-{self.name}", daemon=True)
                self._queue.hand_to(self._worker)
                self._worker.start()

    def submit_sync(self, trace: Trace) -> bool:
        """Never waits. False if the trace was dropped. It is not copied, so leave it unchanged afterwards."""
        with self._lock:
            if not self._sampler.should_sample():
                self.stats.sampled_out += 1
                return True
            accepted = not self._stopped and self._queue.offer(trace)
            self.stats.dropped += not accepted
            first_drop = not accepted and self.stats.dropped == 1
        if first_drop:
            logger.warning("continuous evaluation dropped a trace; stats.dropped counts any more")
        return accepted

    def stop_sync(self) -> None:
        """Evaluates what is queued, for at most `drain_timeout_s`, and drops the rest."""
        with self._lock:
            worker, self._stopped = self._worker, True
        if worker is not None and worker is not threading.current_thread():
            self._queue.drain(self._drain_timeout_s)
        with self._lock:
            self._worker = None
            left = self._queue.dismiss()
            self.stats.dropped += left
        if left:
            logger.warning("continuous evaluation stopped with %d traces unevaluated", left)

    async def evaluate_trace(self, trace: Trace) -> EvaluateBatchResult | None:
        """Evaluates and alerts at once, without the queue. None if the trace is not sampled."""
        if self._sampler.should_sample():
            return await self._evaluate(trace)
        self._count("sampled_out")
        return None

    def _work(self) -> None:
        with asyncio.Runner() as loop:
            while (queued := self._queue.take(threading.current_thread())) is not None:
                try:
                    loop.run(self._evaluate(queued))
                except Exception as error:
                    self._report(error)

    async def _evaluate(self, trace: Trace) -> EvaluateBatchResult:
        result = await self._client.evaluate_batch(trace, self._assertions)
        self._count("evaluated")
        alerts = []
        for row in result.results:
            if row.status == "not_evaluated":
                if self._count("not_evaluated_rows") == 1:
                    logger.warning("continuous evaluation got no verdict (%s); stats counts any more", row.reason)
                continue
            drift = await self._drift(row)
            if row.status == "hard_fail" or (drift and drift.status == "drift_detected"):
                self._count("alerts")
                alerts.append(self._alert(trace, row, drift))
        await asyncio.gather(*map(self._dispatcher.dispatch, alerts))
        return result

    async def _drift(self, row: AssertionResult) -> DriftReport | None:
        try:
            return await self._client.query_drift(row.assertion_id, static_threshold=self._thresholds[row.assertion_id])
        except Exception as error:  # a failure still gets its alert
            self._report(error)
            return None

    def _alert(self, trace: Trace, row: AssertionResult, drift: DriftReport | None) -> dict[str, Any]:
        return {
            "runner": self.name,
            "assertion_id": row.assertion_id,
            "status": "hard_fail" if row.status == "hard_fail" else "drift_detected",
            "result_status": row.status,
            "score": row.score,
            "baseline_mean": drift.mean if drift and drift.count else None,
            "baseline_count": drift and drift.count,
            "static_threshold": self._thresholds[row.assertion_id],
            "trace_id": trace.trace_id,
        }

    def _count(self, figure: str) -> int:
        with self._lock:
            count: int = getattr(self.stats, figure) + 1
            setattr(self.stats, figure, count)
        return count

    def _report(self, error: Exception) -> None:
        self._count("errors")
        try:
            self._on_error(error)
        except Exception:
            logger.exception("continuous evaluation: on_error raised")


def _static_threshold(spec: dict[str, Any]) -> float | None:
    threshold = spec.get("threshold")
    return threshold if isinstance(threshold, int | float) and 0 <= threshold <= 1 else None


def _queue_size(given: int | None) -> int:
    size = os.environ.get("ATTEST_CONTINUOUS_QUEUE_SIZE", "").strip() or DEFAULT_QUEUE_SIZE if given is None else given
    if not str(size).isdecimal() or int(size) < 1:
        source = "ATTEST_CONTINUOUS_QUEUE_SIZE" if given is None else "maxsize"
        raise ValueError(f"{source} must be a whole number of at least 1, not {size!r}")
    return int(size)
