"""The snapshot of a backend's records that `effect` checks read."""

from typing import Annotated, Any, Literal

from pydantic import Field

from attestd.checks.base import Count, Name, Positive, Strict

Record = dict[str, Any]


class FiredFault(Strict):
    resource: Name
    route: Literal["create", "list", "get"]
    fault: Literal["timeout_after_commit", 429, 500]
    request: Positive
    id: Any = None


class World(Strict):
    world_version: Literal[1]
    definition_sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    state: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")], list[Record]]
    faults_fired: list[FiredFault] | None = None
    faults_fired_count: Count | None = None
