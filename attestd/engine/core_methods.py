"""The methods that every protocol v1 engine has, apart from `evaluate_batch`."""

from anyio import to_thread
from msgspec import Raw

from attestd import ENGINE_VERSION, PROTOCOL_VERSION, __version__
from attestd.engine.methods import CAPABILITIES
from attestd.engine.model_layers import model_capabilities
from attestd.engine.session import Session
from attestd.settings import SettingsError
from attestd.store.database import StoreError
from attestd.traces.deferred import read_deferred
from attestd.wire import messages
from attestd.wire.errors import EngineFault, InvalidTrace, SessionError
from attestd.wire.limits import MAX_INITIALIZE_BYTES, MAX_STEPS, MAX_TRACE_BYTES
from attestd.wire.requests import read_params
from attestd.wire.tree_summary import summarize_tree
from attestd.wire.values import raw


async def initialize(session: Session, sent: Raw) -> messages.InitializeResult:
    if session.initialized:
        raise SessionError("initialize was already called in this session")
    if len(sent) > MAX_INITIALIZE_BYTES:
        raise SessionError("invalid initialize params", f"they may have at most {MAX_INITIALIZE_BYTES} bytes")
    params = read_params("initialize", sent, messages.InitializeParams, SessionError)
    if params.protocol_version != PROTOCOL_VERSION:
        raise SessionError(f"unsupported protocol_version {params.protocol_version}: send {PROTOCOL_VERSION}")
    try:
        session.settings = session.engine.settings.for_session(params.settings or {})
    except SettingsError as error:
        raise SessionError("invalid initialize settings", str(error)) from None
    offered = [*CAPABILITIES, *model_capabilities(session), *["simulation_mode"] * session.settings.simulation]
    missing = [name for name in params.required_capabilities or () if name not in offered]
    session.initialized = True
    session.keep("session")
    return messages.InitializeResult(
        engine_version=ENGINE_VERSION,
        protocol_version=PROTOCOL_VERSION,
        capabilities=offered,
        missing=missing,
        compatible=not missing,
        encoding="json",
        max_concurrent_requests=1,
        max_trace_size_bytes=MAX_TRACE_BYTES,
        max_steps_per_trace=MAX_STEPS,
        implementation=messages.Implementation("attestd", __version__),
    )


async def submit_plugin_result(session: Session, sent: Raw) -> messages.Accepted:
    submission = await session.work(read_params, "submit_plugin_result", sent, messages.PluginSubmission)
    session.plugin_verdicts.submit(submission)
    session.keep("plugin", submission.trace_id.strip(), submission.assertion_id)
    return messages.Accepted(True)


async def validate_trace_tree(session: Session, sent: Raw) -> Raw:
    return await session.work(_tree_summary, sent)


def _tree_summary(sent: Raw) -> Raw:
    trace = read_params("validate_trace_tree", sent, messages.TreeParams, InvalidTrace).trace
    return raw(summarize_tree(read_deferred(trace)))


async def query_drift(session: Session, sent: Raw) -> messages.DriftResult:
    from attestd.scoring.drift import latest_drift
    from attestd.scoring.specs import DEFAULT_THRESHOLD

    params = await session.work(read_params, "query_drift", sent, messages.DriftParams)
    threshold = DEFAULT_THRESHOLD if params.static_threshold is None else params.static_threshold
    history = session.engine.history
    try:
        report = await to_thread.run_sync(
            latest_drift, history, session.owner, session.settings.project, params.assertion_id, threshold
        )
    except StoreError as fault:
        session.engine.report_store_fault(fault)
        raise EngineFault("no history store", str(fault)) from None
    return messages.DriftResult(report, threshold)


async def shutdown(session: Session, sent: Raw) -> messages.ShutdownResult:
    await to_thread.run_sync(session.engine.history.flush)
    session.finished = session.was_shut_down = True
    return messages.ShutdownResult(sessions_completed=1, assertions_evaluated=session.rows_returned)
