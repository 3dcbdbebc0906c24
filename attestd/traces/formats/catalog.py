"""Every file format, by name. The first that recognises a value wins, so the most general come last."""

from attestd.traces.formats import fixture, plain, states
from attestd.traces.formats.form import FileFormat

FORMATS: dict[str, FileFormat] = {
    each.name: each
    for each in (
        fixture.FIXTURE,
        states.RUN_STATE,
        states.LANGGRAPH,
        plain.OTLP,
        plain.TRACE,
        plain.MESSAGES,
    )
}
