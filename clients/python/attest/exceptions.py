"""The client's own errors."""

from collections.abc import Sequence


class AttestError(Exception):
    """The base of the errors in this module."""


class EngineTimeoutError(AttestError):
    """The engine did not answer within ATTEST_ENGINE_TIMEOUT seconds."""

    def __init__(self, method: str, timeout: float) -> None:
        super().__init__(method, timeout)
        self.method = method
        self.timeout = timeout

    def __str__(self) -> str:
        return f"the engine did not answer {self.method} within {self.timeout:g} s (see ATTEST_ENGINE_TIMEOUT)"


class ProtocolDesyncError(AttestError):
    """What the engine sent is not an answer to what it was asked."""

    def __init__(self, message: str, diagnostics: Sequence[str] = ()) -> None:
        super().__init__("\n  ".join([message, *diagnostics]))
        self.diagnostics = list(diagnostics)


class EngineVersionMismatchError(AttestError):
    """The first engine found is of another version. Discovery never skips it."""

    def __init__(self, engine_path: str, source: str, found: str, required: str) -> None:
        super().__init__(engine_path, source, found, required)
        self.engine_path = engine_path
        self.source = source
        self.found = found
        self.required = required

    def __str__(self) -> str:
        return (
            f"{self.engine_path} (from {self.source}) reports version {self.found}, but this client needs "
            f"{self.required}; replace it, or point ATTEST_ENGINE_PATH at a matching engine"
        )


class OTLPConversionError(AttestError):
    """The spans cannot be read as one trace."""


class EngineDownloadError(AttestError, RuntimeError):
    """The engine could not be downloaded and verified. Nothing was installed."""


class UnencodableValueError(AttestError, TypeError):
    """A trace or a spec holds a value with no JSON form. The message names its path."""


class EgressBlockedError(AttestError):
    """Test code tried to reach a model provider while the egress guard was on."""


class BudgetExceededError(AttestError):
    """A watched agent was stopped before a call that a budget could not cover. `is_run`: the run's, not the test's."""

    def __init__(self, message: str, is_run: bool = False) -> None:
        super().__init__(message)
        self.is_run = is_run


class WorldError(AttestError):
    """A simulated world cannot be started or read."""


class CaptureError(AttestError):
    """A run could not be kept as a fixture, or its rerun differs from the fixture."""


class ReplayError(AttestError):
    """A fixture cannot be replayed."""


class ReplayMissError(ReplayError):
    """The agent's model calls are not the recorded ones."""


class ReplayNotEvaluatedError(ReplayError):
    """In `auto` mode a call was not in the fixture, so the run says nothing about the recorded behaviour."""
