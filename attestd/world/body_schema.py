"""A resource's JSON Schema. It is apart from the other rules since it is slow to import, and most worlds have none."""

from typing import Any

from attestd.checks.json_schema import JsonSchema, Undecidable
from attestd.wire.display import clip, key_path


class BodySchema(JsonSchema):
    def problem_of(self, body: dict[str, Any]) -> str | None:
        try:
            violation = self.violation(body)
        except Undecidable as error:
            return str(error)
        return None if violation is None else clip(f"{key_path(['body', *violation.keys])}: {violation.message}")
