"""pydantic's errors in words for the person who wrote the spec, suite or policy."""

from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from attestd.wire.display import clip, did_you_mean

# Finding the nearest key is slow, and nobody reads further.
_MOST_SUGGESTIONS = 100
_WORDING = {
    "missing": "is required",
    "string_too_short": "must not be empty",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "list_type": "must be a list",
    "string_type": "must be a string",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "float_type": "must be a number",
    "float_parsing": "must be a number",
    "decimal_parsing": "must be a number",
}


def validation_messages(
    error: ValidationError, known_keys: Iterable[str] = ()
) -> list[tuple[Sequence[str | int], str]]:
    """(keys, message) pairs. Unknown keys come first, since a typo also explains a missing key."""
    found: list[tuple[Sequence[str | int], str]] = []
    problems = sorted(error.errors(include_url=False), key=lambda problem: problem["type"] != "extra_forbidden")
    for problem in problems:
        kind, keys = problem["type"], problem["loc"]
        if kind == "extra_forbidden":
            message = f"unknown key{did_you_mean(str(keys[-1]), known_keys) if len(found) < _MOST_SUGGESTIONS else ''}"
        elif kind == "too_short" and problem["ctx"]["min_length"] == 1:
            message = "must not be empty"
        elif kind == "too_long":
            message = f"can have at most {problem['ctx']['max_length']} items"
        else:
            message = _WORDING.get(kind) or problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if kind == "literal_error":
            message += f", not {clip(repr(problem['input']), 60)}"
        found.append((keys, message))
    return found
