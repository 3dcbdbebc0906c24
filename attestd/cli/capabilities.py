"""`attestd capabilities`: what the product can do. For what is set up here, there is `doctor`."""

from typing import Any

from attestd import ENGINE_VERSION, PROTOCOL_VERSION
from attestd.checks.catalog import SPECS
from attestd.cli.command import Parser, print_json
from attestd.cli.main import COMMANDS
from attestd.traces.formats.catalog import FORMATS
from attestd.wire.rows import LAYERS

# id: (name, description, cost)
_LAYERS = {
    1: ("schema", "A value fits a JSON Schema", "free"),
    2: ("constraint", "Cost, tokens, time and counts stay within bounds", "free"),
    3: ("trace", "What the agent called, said and changed, and in what order", "free"),
    4: ("content", "A text has or lacks words and patterns", "free"),
    5: ("embedding", "A text means about the same as a reference", "provider_dependent"),
    6: ("llm_judge", "A model judges the answer or the conduct", "provider_dependent"),
    8: ("plugin", "Your own code judges the run", "plugin_defined"),
}
# The engine cannot ask its clients, so a test holds these to what each client exports.
_IN_BOTH = "AnthropicAdapter GeminiAdapter LangChainAdapter ManualAdapter OTelAdapter OllamaAdapter OpenAIAdapter"
_ADAPTERS = {
    "python": (
        "attest.adapters",
        f"{_IN_BOTH} OpenAIAgentsAdapter CrewAIAdapter GoogleADKAdapter LlamaIndexInstrumentationHandler "
        "PydanticAIAdapter",
    ),
    "typescript": ("@attest-ai/core", f"{_IN_BOTH} OpenAIAgentsAdapter AISDKAdapter"),
}
_MATURITY = {
    "stable": "It changes only where users gain, and then with an upgrade step in the changelog.",
    "beta": "It is complete and tested, but it follows another project's interface, and changes when that does.",
    "experimental": "It may change or go in any release.",
}


def capabilities() -> dict[str, Any]:
    layers: dict[int, list[str]] = {}
    for kind, layer in LAYERS.items():
        layers.setdefault(layer, []).append(kind)
    return {
        "schema_version": 1,
        "protocol_version": PROTOCOL_VERSION,
        "engine_version": ENGINE_VERSION,
        "license": "NOASSERTION",  # SPDX's word for a package that states none
        "sdk_languages": [*_ADAPTERS],
        "layers": [
            {"id": layer, "name": name, "description": description, "assertion_types": kinds}
            | {"cost": cost, "deterministic": cost == "free"}
            for layer, kinds in layers.items()
            for name, description, cost in [_LAYERS[layer]]
        ],
        "checks": {kind: [] if isinstance(checks, str) else [*checks] for kind, checks in SPECS.items()},
        "formats": [{"name": each.name, "description": each.title} for each in FORMATS.values()],
        "adapters": {
            language: [{"name": name, "module": module, "maturity": "beta"} for name in sorted(names.split())]
            for language, (module, names) in _ADAPTERS.items()
        },
        "features": [{"name": name, "maturity": "beta" if name == "mcp" else "stable"} for name in COMMANDS],
        "maturity_definitions": _MATURITY,
    }


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd capabilities", description="List the checks, formats, adapters and commands.")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options, found = parser.parse_args(arguments), capabilities()
    if options.json:
        print_json(found)
        return 0
    print(f"Attest {ENGINE_VERSION}, protocol {PROTOCOL_VERSION}")
    for layer in found["layers"]:
        print(f"\nlayer {layer['id']}, {layer['cost'].replace('_', ' ')}: {layer['description']}")
        for kind in layer["assertion_types"]:
            print(f"  {kind}: {', '.join(found['checks'][kind])}".removesuffix(": "))
    lists = {"formats": found["formats"], **{f"{key} adapters": each for key, each in found["adapters"].items()}}
    for title, entries in (lists | {"commands": found["features"]}).items():
        print(f"\n{title}: {', '.join(entry['name'] for entry in entries)}")
    return 0
