"""Everything that `attest` itself exports."""

from attest._proto.types import (
    Assertion,
    AssertionResult,
    BiasProbe,
    ConversationMessage,
    DriftReport,
    JudgeAgreement,
    JudgeMetadata,
    SimulateFaultConfig,
    SimulatePersona,
    Step,
    StepError,
    Trace,
    TraceMetadata,
    Usage,
)
from attest.adapters import ManualAdapter
from attest.agent import Agent, agent
from attest.config import config
from attest.delegate import delegate
from attest.egress import egress_block_requested, install_egress_guard, is_provider_host, uninstall_egress_guard
from attest.exceptions import (
    AttestError,
    BudgetExceededError,
    CaptureError,
    EgressBlockedError,
    EngineTimeoutError,
    ReplayError,
    ReplayMissError,
    ReplayNotEvaluatedError,
    WorldError,
)
from attest.expect import ExpectChain, expect, related
from attest.result import AgentResult
from attest.tier import TIER_1, TIER_2, TIER_3, tier
from attest.trace import TraceBuilder
from attest.trace_tree import TraceTree
from attestd import ENGINE_VERSION

__all__ = [
    "ENGINE_VERSION",
    "TIER_1",
    "TIER_2",
    "TIER_3",
    "Agent",
    "AgentResult",
    "Assertion",
    "AssertionResult",
    "AttestError",
    "BiasProbe",
    "BudgetExceededError",
    "CaptureError",
    "ConversationMessage",
    "DriftReport",
    "EgressBlockedError",
    "EngineTimeoutError",
    "ExpectChain",
    "JudgeAgreement",
    "JudgeMetadata",
    "ManualAdapter",
    "ReplayError",
    "ReplayMissError",
    "ReplayNotEvaluatedError",
    "SimulateFaultConfig",
    "SimulatePersona",
    "Step",
    "StepError",
    "Trace",
    "TraceBuilder",
    "TraceMetadata",
    "TraceTree",
    "Usage",
    "WorldError",
    "agent",
    "config",
    "delegate",
    "egress_block_requested",
    "expect",
    "install_egress_guard",
    "is_provider_host",
    "related",
    "tier",
    "uninstall_egress_guard",
]
