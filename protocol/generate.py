"""Writes `schemas/`, the lists in `docs/reference/` and TypeScript's shared rules: `python -m protocol.generate`."""

import json
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
from pydantic.json_schema import models_json_schema

from attestd.approval.of_test import Approved
from attestd.checks.catalog import SPECS, spec_class
from attestd.engine import (
    agent_budget,
    approving,
    conversion,
    finishing,
    recording,
    selecting,
    simulated_user,
    verdicts,
    watch_log,
    watching,
)
from attestd.gate import pass_rate
from attestd.results.recording import Recorded
from attestd.review import findings, inputs
from attestd.runs import case_file, fault_runs, records, trials
from attestd.wire import messages
from attestd.wire.trace import ABSENT
from protocol.reference import pages
from protocol.reference.source import field_text
from protocol.typescript_rules import modules

FOLDER = Path(__file__).parent / "schemas"
_DRAFT = "https://json-schema.org/draft/2020-12/schema"

_MESSAGES = (
    messages.InitializeParams,
    messages.InitializeResult,
    messages.BatchParams,
    messages.BatchResult,
    messages.PluginSubmission,
    messages.Accepted,
    messages.DriftParams,
    messages.DriftResult,
    messages.TreeParams,
    messages.TreeResult,
    messages.ShutdownResult,
    simulated_user.UserMessageParams,
    simulated_user.UserMessage,
    conversion.ConvertParams,
    conversion.ConvertResult,
    selecting.SelectParams,
    selecting.Selected,
    recording.RecordParams,
    Recorded,
    verdicts.ExplainParams,
    verdicts.Explanation,
    trials.TrialsParams,
    trials.TrialsVerdict,
    fault_runs.FaultRunsParams,
    case_file.CaseFile,
    case_file.Cases,
    pass_rate.CaseCounts,
    pass_rate.CasesVerdict,
    approving.ApprovedParams,
    Approved,
    records.RunEntry,
    finishing.FinishParams,
    finishing.Finished,
    finishing.ReportPart,
    watching.WatchParams,
    watch_log.StartParams,
    watch_log.Started,
    watch_log.ReplayCallParams,
    watch_log.ReplayedCall,
    watch_log.AddCallsParams,
    watch_log.FinishWatchParams,
    watch_log.FinishedWatch,
    agent_budget.ReserveParams,
    agent_budget.Reserved,
    agent_budget.SettleParams,
    agent_budget.Settled,
)


def _printable_default(value: object, **options: Any) -> Any:
    return None if value is ABSENT else msgspec.to_builtins(value, **options)


def _messages() -> dict[str, Any]:
    # msgspec cannot print ABSENT as a default, so members that have it show null.
    with patch("msgspec._json_schema.to_builtins", _printable_default):
        _, definitions = msgspec.json.schema_components(_MESSAGES)
    return {"$schema": _DRAFT, "title": "Attest protocol v1: params and results", "$defs": definitions}


def _assertion() -> dict[str, Any]:
    entries = [
        (kind, check, spec_class(reference))
        for kind, entry in SPECS.items()
        for check, reference in ({None: entry} if isinstance(entry, str) else entry).items()
    ]
    _, schema = models_json_schema([(model, "validation") for _, _, model in entries])
    alternatives = []
    for kind, check, model in entries:
        definition = schema["$defs"][model.__name__]
        for name, field in model.model_fields.items():
            definition["properties"][field.alias or name]["description"] = field_text(model, name)
        if kind != "plugin":
            definition["properties"]["not"] = {"type": "boolean"}
        if check is not None:
            definition["properties"] = {"check": {"const": check}, **definition["properties"]}
            definition["required"] = ["check", *definition.get("required", [])]
        alternatives.append({"properties": {"type": {"const": kind}, "spec": {"$ref": f"#/$defs/{model.__name__}"}}})
    title = "Attest protocol v1: an assertion's type and spec"
    return {"$schema": _DRAFT, "title": title, "required": ["type", "spec"], "anyOf": alternatives, **schema}


def _review() -> dict[str, Any]:
    models = inputs.PullRequest, inputs.EvidenceLimits, findings.GateDecision, findings.ReviewResult
    _, schema = models_json_schema([(model, "validation") for model in models])
    for name, definition in schema["$defs"].items():
        # The engine sends every member of a result.
        if issubclass(model := getattr(findings, name, object), inputs.Model) and model.__module__ == findings.__name__:
            definition["required"] = list(definition["properties"])
    return {"$schema": _DRAFT, "title": "Attest protocol v1: the code-review gate", **schema}


def schemas() -> dict[str, str]:
    documents = {"messages.json": _messages(), "assertion.json": _assertion(), "review.json": _review()}
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    for path, text in (pages() | modules()).items():
        path.write_text(text, encoding="utf-8", newline="\n")
