"""Ollama's chat API. Its calls have the shape of OpenAI's, without ids."""

from attestd.traces.messages.form import Format, Members, Response, object_in, other_members
from attestd.traces.messages.usage import tokens_of

FORMAT = Format(inert_members=("thinking", "images"))
"""Ollama

Tested on real messages.
"""


def read_response(response: Members) -> Response | None:
    if not response.get("message"):
        return None
    return Response(
        [object_in(response["message"]) | {"role": "assistant"}],
        response.get("model"),
        tokens_of(response),
        cut_off=response.get("done") is False or response.get("done_reason") == "length",
        unread=other_members(response, "message"),
    )
