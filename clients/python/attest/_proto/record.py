"""What the protocol's dataclasses share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec

__tracebackhide__ = True


class Record:
    # The fields that hold a record, or a list of records.
    _nested: ClassVar[tuple[str, ...]] = ()
    # The lists that are left out when they are empty.
    _optional_lists: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """The wire form, without the fields that are None."""
        members = {name: value for name, value in vars(self).items() if value is not None}
        for name in self._nested:
            if name in members:
                members[name] = wire_form(members[name])
        for name in self._optional_lists:
            if not members.get(name):
                members.pop(name, None)
        return members

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Reads the wire form. Unknown keys are ignored; a wrong type is a ValueError that names its path."""
        try:
            return msgspec.convert(data, cls)
        except msgspec.ValidationError as error:
            raise ValueError(f"invalid {cls.__name__}: {error}") from None


def wire_form(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [item.to_dict() if isinstance(item, Record) else item for item in value]
    return value.to_dict() if isinstance(value, Record) else value
