"""`expect(result)` starts a chain of assertions, which `attest.evaluate` hands to the engine."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

from attest._chain.agents import AgentChecks
from attest._chain.base import given, listed_if_given
from attest._chain.conversation import ConversationChecks
from attest._chain.limits import LimitChecks
from attest._chain.output import OutputChecks
from attest._chain.tools import ToolChecks
from attest._chain.world import EffectChecks, Related, WorldChecks, related
from attest._proto.types import Assertion, Trace

__tracebackhide__ = True

__all__ = ["ExpectChain", "Related", "WorldChecks", "expect", "related"]


class HasTrace(Protocol):
    """An AgentResult, or the run of a `watch()`."""

    @property
    def trace(self) -> Trace: ...


class ExpectChain(OutputChecks, LimitChecks, ToolChecks, ConversationChecks, AgentChecks, EffectChecks):
    """Each method adds one assertion and returns the chain. With `soft=True`, a miss only warns."""

    def __init__(self, result: HasTrace | Trace) -> None:
        trace = getattr(result, "trace", result)
        if not isinstance(trace, Trace):
            raise TypeError(
                f"expect() takes a watched run, an AgentResult or a Trace, not {type(result).__name__}: "
                "await an async agent, build() a TraceBuilder, or use Trace.from_dict() or Trace.from_messages()"
            )
        super().__init__(trace)

    def matches_approved(self, name: str | None = None, *, writes: Iterable[str] | None = None) -> Self:
        """The run makes the writes of this test's approved run, which `pytest --attest-approve` saves beside the test.

        `name` tells apart the runs of one test. `writes` names all the tools that change something, when approving.
        """
        return self._add("trace", check="matches_approved", **given(name=name, writes=listed_if_given(writes)))

    def plugin(self, plugin_id: str, config: Mapping[str, Any] | None = None, *, soft: bool = False) -> Self:
        """The registered assertion plugin of this name accepts the trace."""
        return self._add("plugin", plugin_id=plugin_id, **given(config=config), soft=soft)


def stands_for_approved(assertion: Assertion) -> bool:
    """Whether it is a `matches_approved()`, which the test runner replaces with the approved specs."""
    return isinstance(assertion.spec, dict) and assertion.spec.get("check") == "matches_approved"


def expect(result: HasTrace | Trace) -> ExpectChain:
    """Starts a chain. Nothing is checked until the chain is passed to `attest.evaluate` or `attest.inspect`."""
    return ExpectChain(result)
