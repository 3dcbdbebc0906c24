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
    # The id of the last record of the page before.
    cursor: str | None = None
    # The member of the reply that holds the next cursor.
    next: str = "next_cursor"

    @property
    def numbers(self) -> list[str]:
        return [name for name in (self.size, self.page, self.offset) if name]


class Sorting(Struct, frozen=True):
    """The names of the query parameters that give the field, and `asc` or `desc`."""

    by: str | None = None
    order: str | None = None


class Resource(Struct, frozen=True, dict=True):
    path: str
    """Where it is served. A `{field}` in the path is stored on each record. After another resource's path, it must name
    one of that resource's records.
    """
    routes: tuple[Route, ...]
    """Which of the routes below it serves."""
    id_field: str = "id"
    """The field that holds a record's id. The default is `id`."""
    id_format: str = "%d"
    """How new ids are written. They are strings, counted from 1, and the default is `%d`."""
    filters: tuple[str, ...] = ()
    """The fields that `list` takes as query parameters."""
    paging: Paging = Paging()
    """The query parameters that `list` pages by: any of `{size: limit, page: page, offset: offset, cursor: after}`.
    Pages count from 1. A cursor is the id of the last record that was read. The reply gives it as `next_cursor`, or
    under the name in `next`, and it is null on the last page.
    """
    sorting: Sorting = Sorting()
    """The names of the query parameters that `list` sorts by: any of `{by: sort, order: direction}`. The first takes
    fields, as in `cents`, `-cents` or `cents:desc,id`, and the second `asc` or `desc`. A field that no record has
    stands for the order in which they were made.
    """
    ignored: tuple[str, ...] = ()
    """Query parameters that `list` accepts, and that have no effect. Any other unknown one gets 400."""
    idempotency: Idempotency | None = None
    """The `header` that carries an idempotency key, and the `field` that stores it. The same key and body again get 200
    and the first record. Another body gets 422.
    """
    seed: tuple[Record, ...] = ()
    """The starting records, each with a string id."""
    schema: Any = None
    """A JSON Schema for a record, without the fields that the server sets. A record that does not fit gets 422."""

    @once
    def options(self) -> list[str]:
        """The query parameters of `list` that are no filters."""
        named = (self.paging.cursor, self.sorting.by, self.sorting.order)
        return [*self.paging.numbers, *filter(None, named), *self.ignored]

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
    """The resource that it strikes."""
    route: Route
    """The route that it strikes."""
    fault: Literal[429, 500, "timeout_after_commit", "slow"]
    """`429` and `500` give that error, and store nothing. With `slow`, the request takes effect and its reply comes
    late. With `timeout_after_commit`, the write is stored, no reply comes, and the connection closes after 30 seconds.
    """
    on_requests: frozenset[int] = frozenset()
    """The requests that it strikes, counted from 1 on that route. Give this or `probability`."""
    probability: float | None = None
    """The chance that it strikes each request."""
    id: str | None = None
    """Its label in snapshots."""
    retry_after: int | None = None
    """For a 429, the seconds to send as `Retry-After`."""
    delay_ms: int = 0
    """For `slow`, how late the reply comes."""


class Definition(Struct, frozen=True):
    sha256: str
    base_url_env: str
    """The variable that gets the world's address."""
    resources: dict[str, Resource]
    """The [resources](#resources), by name."""
    seed: int = 0
    """Fixes the random draws of faults that have a `probability`."""
    faults: tuple[Fault, ...] = ()
    """The [faults](#faults) to inject. The first that matches a request strikes it."""
    mcp_url_env: str | None = None
    """The variable that gets the address of the world's MCP tools."""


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
