"""What a world's file says, with its defaults. Nothing changes a definition, so worlds can share one."""

from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from attestd.once import once

if TYPE_CHECKING:
    from attestd.world.body_schema import BodySchema

Route = Literal["create", "list", "get", "update", "delete"]
ROUTES: tuple[Route, ...] = ("create", "list", "get", "update", "delete")
WRITING_ROUTES: tuple[Route, ...] = ("create", "update", "delete")
# Below the base URL.
MCP_PATH = "/_attest/mcp"
# The longest that a reply is withheld.
MAX_DELAY_MS = 30_000

Record = dict[str, Any]


class Idempotency(Struct, frozen=True):
    header: str
    field: str


class Paging(Struct, frozen=True):
    """The names of a list's query parameters."""

    size: str | None = None
    # Counted from 1.
    page: str | None = None
    offset: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.size, self.page, self.offset) if name]


class Resource(Struct, frozen=True, dict=True):
    # Such as /orders or /orders/{order_id}/refunds.
    path: str
    routes: tuple[Route, ...]
    id_field: str = "id"
    id_format: str = "%d"
    filters: tuple[str, ...] = ()
    paging: Paging = Paging()
    idempotency: Idempotency | None = None
    seed: tuple[Record, ...] = ()
    # A JSON Schema for a record, without the fields that the server sets.
    schema: Any = None

    @once
    def seed_ids(self) -> frozenset[str]:
        return frozenset(record[self.id_field] for record in self.seed)

    @once
    def validator(self) -> "BodySchema | None":
        if self.schema is None:
            return None
        from attestd.world.body_schema import BodySchema

        return BodySchema(self.schema)

    def __deepcopy__(self, _: object) -> "Resource":
        """A copy of a world shares it, and its compiled schema."""
        return self


class Fault(Struct, frozen=True):
    resource: str
    route: Route
    fault: Literal[429, 500, "timeout_after_commit", "slow"]
    on_requests: frozenset[int] = frozenset()
    probability: float | None = None
    id: str | None = None
    # In seconds, for a 429.
    retry_after: int | None = None
    delay_ms: int = 0


class Definition(Struct, frozen=True):
    sha256: str
    base_url_env: str
    resources: dict[str, Resource]
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    mcp_url_env: str | None = None


def segments_of(path: str) -> list[str]:
    return path.split("/")[1:]


def field_in(segment: str) -> str | None:
    """The field that a segment such as {order_id} stands for."""
    return segment[1:-1] if segment.startswith("{") else None


def shape_of(path: str) -> tuple[str, ...]:
    """Its segments, with "" for each field. Paths of one shape take the same requests."""
    return tuple("" if field_in(segment) else segment for segment in segments_of(path))


def fields_in(path: str) -> list[str]:
    return [field for segment in segments_of(path) if (field := field_in(segment))]
