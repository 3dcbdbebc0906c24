"""`attestd doctor`: what an engine started from this environment would do. Only `--judge` calls a model."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct

from attestd import ENGINE_VERSION, __version__
from attestd.cli.cache import describe
from attestd.cli.command import Parser, print_json
from attestd.cli.services import Bound, open_service
from attestd.client_settings import CLIENT_VARIABLES
from attestd.extras import install_extra
from attestd.providers import local
from attestd.providers.budget import dollars, ledger_accounts
from attestd.providers.calls import ModelFailure, Tokens
from attestd.providers.endpoint import Endpoint, embedding_endpoint, judge_endpoint
from attestd.providers.prices import price
from attestd.scoring.similarity import choose_model
from attestd.server.dialing import NoDaemon
from attestd.settings import GATHERED, VENDORS, Settings, SettingsError
from attestd.store.database import Database, StoreError
from attestd.store.ledger import Cap, Ledger
from attestd.store.model_cache import KINDS, ModelCache
from attestd.wire.display import counted, printable
from attestd.wire.variables import socket_in

# Variables that users of upstream Attest may have set, and what takes their place.
_RETIRED = {
    "ATTEST_OPENAI_API_KEY": "set OPENAI_API_KEY",
    "ATTEST_BUDGET_MAX_COST": "set ATTEST_BUDGET_USD or ATTEST_MAX_SOFT_FAILURES",
    "ATTEST_JUDGE_RPM": "set ATTEST_RATE_LIMIT_<PROVIDER>",
    "ATTEST_JUDGE_BURST": "set ATTEST_RATE_LIMIT_<PROVIDER>_BURST",
    "ATTEST_ONNX_RUNTIME_LIB": f"{install_extra('local')}, which brings its own runtime",
}
# Below every price tier, so that a thousand times their price is the list price of a million.
_SAMPLE_TOKENS = 1000


class Note(Struct):
    topic: str
    # Only a `problem` makes the command fail.
    state: Literal["ok", "off", "note", "problem"]
    detail: str


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd doctor",
        description="Show what is configured, what is not, and why. Exits 1 if there is a problem.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--judge", action="store_true", help="spend six calls to see if the judge tells good from bad")
    options = parser.parse_args(arguments)
    notes = list(_examine(os.environ, options.judge))
    healthy = all(note.state != "problem" for note in notes)
    if options.json:
        print_json({"ok": healthy, "notes": notes})
    else:
        print("\n".join(f"{note.state:9}{note.topic:12}{printable(note.detail)}" for note in notes))
    return 0 if healthy else 1


def _examine(environ: Mapping[str, str], try_judge: bool) -> Iterator[Note]:
    yield Note("version", "ok", f"attestd {__version__}, compatible with Attest {ENGINE_VERSION}")
    yield from _unread_variables(environ)
    socket = socket_in(environ)
    try:
        with open_service(Doctor) as doctor:
            if socket:
                yield Note("daemon", "ok", f"answers at {socket}; the keys, caps and store below are its own")
            yield from doctor.notes()
    except SettingsError as error:
        yield Note("settings", "problem", f"the engine cannot start: {error}")
        return
    except StoreError as error:
        yield Note("daemon", "problem", str(error))
        return
    if try_judge:
        from attestd.cli.judge_probe import probe, probe_daemon

        try:
            findings = probe_daemon(socket) if socket else probe(Settings.from_environment(environ))
        except NoDaemon as error:
            findings = [("problem", str(error))]
        yield from (Note("probe", state, detail) for state, detail in findings)


class Doctor(Bound):
    def notes(self) -> list[Note]:
        return [*_engine(self._settings), *_store(self._store, self._owner, self._settings)]


def _engine(settings: Settings) -> Iterator[Note]:
    if settings.simulation:
        yield Note("simulation", "note", "ATTEST_SIMULATION is on, so no model is called")
    yield from _judge(settings)
    yield from _embeddings(settings)
    if cap := Cap(settings.max_judge_calls, settings.budget_usd):
        yield Note("budget", "ok", f"{_limits(cap)} for each {'run' if settings.run_id else 'session or run'}")
    elif not settings.dollar_caps:
        dollars = "" if settings.judge_provider == "acp" else ", ATTEST_BUDGET_USD or ATTEST_DAILY_BUDGET_USD"
        yield Note("budget", "off", f"no cap; set ATTEST_MAX_JUDGE_CALLS{dollars}")
    yield Note("pace", "ok", _pace(settings))


def _unread_variables(environ: Mapping[str, str]) -> Iterator[Note]:
    rates = [f"rate_limit_{provider}{burst}" for provider in VENDORS for burst in ("", "_burst")]
    fields = Settings.model_fields.keys() - GATHERED
    known = [*CLIENT_VARIABLES, *(f"ATTEST_{name.upper()}" for name in (*fields, *rates))]
    for name in sorted(name for name in environ.keys() - known if name.startswith("ATTEST_")):
        if name in _RETIRED:
            yield Note("settings", "note", f"{name} is not read; {_RETIRED[name]}")
        # Only a very near miss, because other clients have variables of their own.
        elif meant := get_close_matches(name, known, n=1, cutoff=0.92):
            yield Note("settings", "note", f"{name} is not read; did you mean {meant[0]}?")


def _pace(settings: Settings) -> str:
    rate = settings.rate_limits.get(settings.judge_provider)
    pace = f"{counted(rate, 'call')} a minute" if rate else "no rate limit"
    return (
        f"{counted(settings.eval_concurrency, 'check')} at a time, {settings.judge_timeout_s:g} s for each, "
        f"{settings.engine_timeout:g} s for a request, {pace}"
    )


def _judge(settings: Settings) -> Iterator[Note]:
    try:
        endpoint = judge_endpoint(settings)
    except ModelFailure as failure:
        yield Note("judge", "problem" if settings.judge_access else "off", str(failure))
        for provider, vendor in VENDORS.items():
            found = next(filter(settings.vendor_variables.get, vendor.key_variables), None)
            if found and provider != settings.judge_provider:
                advice = f"set ATTEST_JUDGE_PROVIDER={provider} and ATTEST_JUDGE_MODEL"
                yield Note("judge", "note", f"{found} is set; to use it, {advice}")
    else:
        if endpoint.command:
            yield Note("judge", "ok", f"the agent {endpoint.address} on this machine (acp), with its own sign-in")
            yield Note("judge", "note", "it has no sandbox, and reports no cost; let it judge only text that you trust")
        else:
            yield from _endpoint(settings, endpoint, settings.judge_name)


def _embeddings(settings: Settings) -> Iterator[Note]:
    try:
        model = choose_model(settings, None)
    except ModelFailure as failure:
        is_wanted = settings.embedding_provider in ("onnx", "openai") or settings.embedding_source == "openai"
        yield Note("embedding", "problem" if is_wanted else "off", str(failure))
        return
    if model:
        yield from _endpoint(settings, embedding_endpoint(settings), model)
    elif files := local.find_files(settings.onnx_model_dir):
        yield Note("embedding", "ok", f"{local.NAME} on this machine, from {files[0]}")
    elif settings.onnx_model_dir:
        yield Note("embedding", "problem", local.missing_files(str(settings.onnx_model_dir)))
    else:
        download = f"the first embedding check downloads it from Hugging Face ({local.REPOSITORY}, 90 MB)"
        yield Note("embedding", "ok", f"{local.NAME} on this machine; {download}")


def _endpoint(settings: Settings, endpoint: Endpoint, model: str) -> Iterator[Note]:
    topic = endpoint.kind
    key = f"key from {endpoint.key_variable}" if endpoint.secret else f"no key ({endpoint.key_variable} is not set)"
    yield Note(topic, "ok", f"{model} at {endpoint.address} ({endpoint.provider} API), {key}")
    if endpoint.url_variable == endpoint.vendor.url_variable:
        yield Note(topic, "note", f"{endpoint.url_variable} sets that address, as it does for the vendor's SDK")
    if endpoint.is_exposed:
        yield Note(topic, "note", f"{endpoint.url_variable} is http, so keys and traces travel unencrypted")
    usd_in, usd_out = (price(endpoint, model, t) for t in (Tokens(_SAMPLE_TOKENS), Tokens(0, _SAMPLE_TOKENS)))
    if usd_in is not None and usd_out is not None:
        scale = 1_000_000 // _SAMPLE_TOKENS
        rates = dollars(usd_in * scale) + (f" in and {dollars(usd_out * scale)} out" if topic == "judge" else "")
        source = endpoint.price_variables if endpoint.prices else "genai-prices"
        yield Note(topic, "ok", f"{rates} for a million tokens, from {source}")
    elif not settings.dollar_caps:
        yield Note(topic, "note", f"its price is unknown, so its cost shows as 0; set {endpoint.price_variables}")
    else:
        stops_engine = topic == "judge" and not settings.simulation
        effect = "the engine will not start" if stops_engine else "every call is refused"
        refusal = f"its price is unknown, so under a dollar cap {effect}"
        yield Note(topic, "problem", f"{refusal}; set {endpoint.price_variables} (0 for a free model)")


def _store(store: Database, owner: str, settings: Settings) -> Iterator[Note]:
    try:
        for name, account in ledger_accounts(settings).items():
            used, cap = Ledger(store, owner).balance(name), _limits(account.cap) or "not set"
            spent = f"{counted(used.calls, 'judge call')} and {dollars(used.usd)}"
            yield Note("budget", "ok", f"{account.holder} has used {spent}; its cap is {cap}")
        with store.write():
            pass  # only to learn that it can be written
        yield Note("store", "ok", store.location)
        for kind in KINDS:
            yield Note("cache", "ok", f"{kind}: {describe(ModelCache(store, settings, owner, kind).stats())}")
    except StoreError as fault:
        yield Note("store", "problem", f"{fault}; without it there is no cache, history, or cap on a run or day")


def _limits(cap: Cap) -> str:
    calls = [] if cap.calls is None else [f"{counted(cap.calls, 'judge call')}"]
    return " and ".join(calls if cap.usd is None else [*calls, dollars(cap.usd)])
