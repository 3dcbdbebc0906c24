"""Every tool, and the job that runs one."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_type_hints

from pydantic import ValidationError

from attestd.agent_tools import contracts, failures, runs
from attestd.agent_tools.project import Arguments, Project
from attestd.agent_tools.replies import reply, safe_text
from attestd.agent_tools.shared import ToolError
from attestd.approval.drafting import CannotApprove
from attestd.files import FileProblem
from attestd.gate.difference import NothingToCompare
from attestd.results.status import Refused
from attestd.settings import SettingsError
from attestd.store.database import StoreError
from attestd.validation_messages import validation_messages
from attestd.wire.display import did_you_mean, key_path, listing
from attestd.wire.errors import Refusal

# Their messages are written for users.
_EXPECTED = (
    ToolError,
    FileProblem,
    Refusal,
    Refused,
    CannotApprove,
    NothingToCompare,
    SettingsError,
    StoreError,
    ValueError,
    OSError,
)


class Tool(NamedTuple):
    function: Callable[[Project, Any], dict[str, Any]]
    # The members that every result has, and after a semicolon those that only some have.
    returns: str
    quotes_runs: bool = True
    # Otherwise each check has a time of its own, so that a long job changes no verdict.
    steps_share_time: bool = True

    @property
    def arguments(self) -> type[Arguments]:
        model: type[Arguments] = get_type_hints(self.function)["given"]
        return model

    def description(self) -> dict[str, Any]:
        always, _, sometimes = (part.split() for part in self.returns.partition(";"))
        members: dict[str, Any] = {name: {} for name in (*always, *sometimes)}
        members["notice"] = {"type": "string"}
        members["omitted"] = {"type": "object", "description": "How many items of each list did not fit"}
        return {
            "name": self.function.__name__,
            "description": inspect.getdoc(self.function),
            "input_schema": _without_titles(self.arguments.model_json_schema()),
            "output_schema": {"type": "object", "properties": members, "required": always},
        }


TOOLS = {
    tool.function.__name__: tool
    for tool in (
        Tool(runs.show_run, "source; runs recorded_text next"),
        Tool(runs.trace_check, "ok trace_id spans issues coverage steps"),
        Tool(runs.fixture_info, "path name source trace exchanges contracts world verification redaction"),
        Tool(contracts.list_checks, "checks", quotes_runs=False),
        Tool(contracts.run_contract, "source summary results"),
        Tool(contracts.evaluate, "summary results"),
        Tool(contracts.draft_contract, "source expect_fail verified trace_check contracts; relational_capped"),
        Tool(contracts.suggest, "good_runs incomplete_runs rules; suite hint"),
        Tool(contracts.mutate, "score scores operators excluded survivors", steps_share_time=False),
        Tool(failures.list_failures, "run failures causes recent_runs; next"),
        Tool(
            failures.explain_failure,
            "findings; report_path failed_outside_checks result_id status problems recorded_text passed_in_result",
        ),
        Tool(failures.compare, "verdict a b paired change interval could_be_noise broken fixed undecided"),
    )
}


def _without_titles(schema: Any) -> Any:
    """They repeat the names, and every tool's schema is in the model's context all the time."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_titles(member) for key, member in schema.items() if key != "title"}


def call(chain: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Raises ToolError."""
    project = Project(chain)
    try:
        if (tool := TOOLS.get(name)) is None:
            raise ToolError(f"there is no tool {name[:100]!r}{did_you_mean(name, TOOLS)}")
        given = _validated(tool.arguments, arguments)
        with project.confining():
            return reply(tool.function(project, given), project.redaction, tool.quotes_runs)
    except _EXPECTED as error:
        raise ToolError(safe_text(str(error), project.redaction)) from None


def _validated(model: type[Arguments], arguments: dict[str, Any]) -> Arguments:
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        problems = listing([f"{key_path(keys)}: {message}" for keys, message in validation_messages(error)], "; ")
        raise ToolError(f"{problems}. The arguments are {', '.join(sorted(model.model_fields))}") from None


def overview() -> tuple[list[dict[str, Any]], set[str]]:
    """The tools' descriptions, and the names of those whose checks each have a time of their own."""
    apart = {name for name, tool in TOOLS.items() if not tool.steps_share_time}
    return [tool.description() for tool in TOOLS.values()], apart


def warm_up() -> None:
    """The workers' template imports this module, and so every tool."""
