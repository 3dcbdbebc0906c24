"""Writes one reply line."""

from msgspec import Struct
from msgspec.json import Encoder
from msgspec.structs import replace

from attestd.wire.display import clip
from attestd.wire.encoded_rows import EncodedRows
from attestd.wire.errors import Refusal
from attestd.wire.limits import SHORT_REPLY_BYTES
from attestd.wire.messages import BatchResult, RequestId
from attestd.wire.rows import Row

_encode_lines = Encoder(decimal_format="number", enc_hook=EncodedRows.encodable).encode_lines

# The sizes to which a long reply's texts shrink, in turn, until it fits.
_SHRINK_STEPS = (256, 128, 64, 32, 16)
# Beyond this many rows no reply is short, so the texts are left whole.
_MOST_ROWS_THAT_FIT = 200


class _Success(Struct, gc=False):
    jsonrpc: str
    id: RequestId
    result: object


def result_line(request_id: RequestId, result: object) -> bytes:
    line = _encode_lines([_Success("2.0", request_id, result)])
    if (
        len(line) >= SHORT_REPLY_BYTES
        and isinstance(result, BatchResult)
        and len(result.results) <= _MOST_ROWS_THAT_FIT
    ):
        for limit in _SHRINK_STEPS:
            rows = [_shrunk(row, limit) for row in result.results]
            if (
                len(short := _encode_lines([_Success("2.0", request_id, replace(result, results=rows))]))
                < SHORT_REPLY_BYTES
            ):
                return short
    return line


def error_line(request_id: RequestId, refusal: Refusal) -> bytes:
    data = {**refusal.data, "detail": clip(refusal.detail, 2000)}
    error = {"code": refusal.code, "message": clip(str(refusal), 2000), "data": data}
    return _encode_lines([{"jsonrpc": "2.0", "id": request_id, "error": error}])


def _shrunk(row: Row, limit: int) -> Row:
    judge = row.judge_metadata
    if judge and limit == _SHRINK_STEPS[-1] and len(judge.sample_scores) == 1:
        judge = replace(judge, sample_scores=[], score_mean=None)  # both only repeat the row's score
    # Quoted values give way first: the explanation and the path are what a reader needs most.
    return replace(
        row,
        explanation=clip(row.explanation, 2 * limit),
        trace_node_path=row.trace_node_path and clip(row.trace_node_path, max(limit, 64)),
        expected=row.expected and clip(row.expected, limit),
        actual=row.actual and clip(row.actual, limit),
        label=row.label and clip(row.label, max(limit, 32)),
        other_paths=row.other_paths[: limit // 32] or None if row.other_paths else None,
        call_pairs=None,
        suggested_action=row.suggested_action if limit > 32 else None,
        judge_metadata=judge,
    )
