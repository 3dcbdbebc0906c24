"""The snapshot of a backend's records that `effect` checks read."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from attestd.checks.base import Count, Name, Positive, Strict

Record = dict[str, Any]


class FiredFault(Strict):
    resource: Name
    route: Literal["create", "list", "get", "update", "delete"]
    fault: Literal["timeout_after_commit", "slow", 429, 500]
    request: Positive
    id: Any = None


class InitialRecords(Strict):
    id_field: Name
    records: list[Record]


class Uncalled(Strict):
    # The variable that held the world's address.
    variable: Name
    # The kinds of request that it got which may as well be the test's own.
    untimed: list[Literal["read", "write", "refused"]] = []  # noqa: RUF012
    # Whether it has no route that writes.
    read_only: bool = False


class World(Strict):
    world_version: Literal[1]
    definition_sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    state: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")], list[Record]]
    faults_fired: list[FiredFault] | None = None
    faults_fired_count: Count | None = None
    # What each resource held before the run. Upstream's snapshots lack it.
    initial: dict[str, InitialRecords] | None = None
    # The resources of a world that got no request during a run.
    uncalled: dict[str, Uncalled] | None = None


def _as_one_world(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    if not (isinstance(value, list) and value):
        return validate(value)
    worlds: list[World] = [validate(each) for each in value]
    if None in worlds:
        return None
    state: dict[str, list[Record]] = {}
    initial: dict[str, InitialRecords] = {}
    uncalled: dict[str, Uncalled] = {}
    for world in worlds:
        if shared := state.keys() & world.state.keys():
            raise ValueError(f"two worlds have the resource '{min(shared)}'; name the world to check")
        state |= world.state
        initial |= world.initial or {}
        uncalled |= world.uncalled or {}
    return worlds[0].model_copy(update={"state": state, "initial": initial, "uncalled": uncalled})


# Several snapshots read as one world, so that a check can span them. Null is a snapshot that was not taken.
Snapshots = Annotated[World | None, WrapValidator(_as_one_world, json_schema_input_type=World | list[World] | None)]
