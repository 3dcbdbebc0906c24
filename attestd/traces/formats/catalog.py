"""Every file format, by name. The first that recognises a value wins, so the most general come last."""

from attestd.traces.formats import (
    adk,
    atif,
    claude_code,
    codex,
    fixture,
    gemini_cli,
    inspect_ai,
    jaeger,
    langfuse,
    langsmith,
    openhands,
    otel_console,
    phoenix,
    plain,
    states,
    swe_agent,
    tau,
    tempo,
)
from attestd.traces.formats.form import FileFormat
from attestd.traces.records import Shape

FORMATS: dict[str, FileFormat] = {
    each.name: each
    for each in (
        fixture.FIXTURE,
        states.RUN_STATE,
        states.LANGGRAPH,
        claude_code.FORMAT,
        codex.FORMAT,
        gemini_cli.FORMAT,
        adk.FORMAT,
        atif.FORMAT,
        openhands.FORMAT,
        swe_agent.FORMAT,
        inspect_ai.FORMAT,
        tau.TAU,
        tau.TAU2,
        jaeger.FORMAT,
        langfuse.FORMAT,
        langsmith.FORMAT,
        otel_console.FORMAT,
        phoenix.FORMAT,
        tempo.FORMAT,
        plain.OTLP,
        plain.TRACE,
        plain.MESSAGES,
    )
}


def format_shown(shape: Shape) -> FileFormat | None:
    return next((each for each in FORMATS.values() if each.recognises(shape)), None)
