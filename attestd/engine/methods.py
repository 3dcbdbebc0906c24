"""The protocol's methods. Each is `async def name(session, params)`, imported when it is first called.

`params` is undecoded JSON, which `wire.requests.read_params` reads. A method refuses by raising a Refusal.
It gives any work whose size the client controls to `session.work`, so that no other session waits for it.
"""

# method: the module that defines it
METHODS = {
    "initialize": "attestd.engine.core_methods",
    "evaluate_batch": "attestd.engine.batch",
    "submit_plugin_result": "attestd.engine.core_methods",
    "validate_trace_tree": "attestd.engine.core_methods",
    "query_drift": "attestd.engine.core_methods",
    "shutdown": "attestd.engine.core_methods",
    "generate_user_message": "attestd.engine.simulated_user",
    "convert_trace": "attestd.engine.conversion",
    "select_values": "attestd.engine.selecting",
    "record_run": "attestd.engine.recording",
    "explain_result": "attestd.engine.verdicts",
    "judge_trials": "attestd.engine.verdicts",
    "judge_faults": "attestd.engine.verdicts",
    "resolve_approved": "attestd.engine.approving",
    "read_cases": "attestd.engine.cases",
    "judge_cases": "attestd.engine.cases",
    "finish_run": "attestd.engine.finishing",
    "read_report": "attestd.engine.finishing",
    "start_watch": "attestd.engine.watching",
    "replay_call": "attestd.engine.watching",
    "add_calls": "attestd.engine.watching",
    "finish_watch": "attestd.engine.watching",
    "close_watch": "attestd.engine.watching",
    "reserve_call": "attestd.engine.agent_budget",
    "settle_call": "attestd.engine.agent_budget",
    "review_code": "attestd.engine.code_review",
    "scan_injection": "attestd.engine.code_review",
    "gate_output": "attestd.engine.code_review",
    "load_guidelines": "attestd.engine.code_review",
}

# Offered whatever the settings are.
CAPABILITIES = (
    "layers_1_4",
    "trace_tree",
    "continuous_eval",
    "plugins",
    "embedding",
    "llm_judge",
    "conversation_checks",
    "trace_conversion",
    "stored_results",
    "code_review",
    "test_runs",
    "watching",
)
