"""An agent's HTTP calls to its models, read into one trace. docs/reference/recording.md has the rules.

The work goes forward through these modules:

- `model_calls` reads each exchange by itself, with `apis`, `streams` and `cost`.
- `links` finds the reply that each prompt goes on from, and gives each tool call its result.
- `runs` groups the model calls that serve one request, and puts each group in the tool call that started it.
- `speakers` says which of one trace's runs are its conversation, and names their agents.
- `layout` writes the steps and turns.

`wording` holds all that is known about the names and phrases that frameworks use.
"""

from attestd.traces.traffic.apis import api_of
from attestd.traces.traffic.layout import trace_of
from attestd.traces.traffic.model_calls import cost_of

__all__ = ["api_of", "cost_of", "trace_of"]
