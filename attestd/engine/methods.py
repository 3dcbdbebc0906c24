"""The protocol's methods. Each is `async def name(session, params)`, imported when it is first called.

`params` is undecoded JSON, which `wire.requests.read_params` reads. A method refuses by raising a Refusal.
"""

# method: the module that defines it
METHODS = {
    "initialize": "attestd.engine.core_methods",
    "evaluate_batch": "attestd.engine.pipeline",
    "submit_plugin_result": "attestd.engine.core_methods",
    "validate_trace_tree": "attestd.engine.core_methods",
    "query_drift": "attestd.engine.core_methods",
    "shutdown": "attestd.engine.core_methods",
    "generate_user_message": "attestd.engine.simulated_user",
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
)
