"""What a worker makes of an `evaluate_batch` request. The trace itself never reaches the engine's process."""

from typing import TYPE_CHECKING

from msgspec import Struct

from attestd.runs.budget import Allowance
from attestd.wire.encoded_rows import EncodedRows
from attestd.wire.messages import BatchBudget, BatchResult
from attestd.wire.rows import Usage

if TYPE_CHECKING:
    from attestd.core import Question
    from attestd.scoring.kept import Kept

_NO_USAGE = Usage()


class Evaluated(Struct, gc=False):
    trace_id: str
    # A JSON array, and three figures that save decoding it.
    rows: bytes
    count: int
    soft_failures: int
    duration_ms: int
    budget: BatchBudget | None
    # Only for a batch of a test.
    allowance: Allowance | None
    # These three go by the index of a row.
    plugin_ids: dict[int, str]
    replay_keys: dict[int, bytes]
    questions: "list[Question]"
    # Lines for ATTEST_CONTRACTS_DIR, if they were asked for.
    contracts: bytes
    # Only for a batch with questions and a fixture's answers.
    kept: "Kept | None" = None

    @property
    def needs_session(self) -> bool:
        """Whether some rows wait for an earlier answer, a plugin's verdict or a model."""
        return bool(self.replay_keys or self.plugin_ids or self.questions)

    def result(self) -> BatchResult:
        return BatchResult(EncodedRows(self.rows, self.count), 0.0, self.duration_ms, False, _NO_USAGE)
