import json
import re
import ssl

import psutil
import pytest
import trustme

from attestd.settings import VENDORS, Settings, SettingsError
from tests.models.specs import judge, similar
from tests.support.engine import ROOT, batch_params
from tests.support.provider import KEY, ScriptedProvider
from tests.support.traces import run, says


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"ATTEST_JUDGE_PROVIDER": "acp"}, "ATTEST_JUDGE_ACP_COMMAND: is required"),
        ({"ATTEST_JUDGE_PROVIDER": "gemini", "GEMINI_API_KEY": KEY}, "ATTEST_JUDGE_MODEL"),
        ({"ATTEST_JUDGE_BASE_URL": f"https://me:{KEY}@example.com"}, "ATTEST_JUDGE_BASE_URL"),
        ({"ATTEST_JUDGE_BASE_URL": f"https://example.com:{KEY}"}, "ATTEST_JUDGE_BASE_URL"),
        ({"ATTEST_EMBEDDING_BASE_URL": f"https://example.com/?key={KEY}"}, "ATTEST_EMBEDDING_BASE_URL"),
        ({"ATTEST_JUDGE_BASE_URL": "localhost:11434"}, "ATTEST_JUDGE_BASE_URL"),
        ({"OPENAI_API_KEY": f"{KEY}\nX-Extra: 1"}, "OPENAI_API_KEY"),
        ({"ATTEST_JUDGE_PRICE_IN": "1"}, "both or neither"),
        ({"ATTEST_DAILY_BUDGET_USD": "nan"}, "ATTEST_DAILY_BUDGET_USD"),
        ({"ATTEST_RATE_LIMIT_GEMINI_BURST": "0"}, "ATTEST_RATE_LIMIT_GEMINI_BURST"),
    ],
)
def test_a_bad_setting_is_named_and_never_quoted(variables, named):
    with pytest.raises(SettingsError, match=named) as raised:
        Settings.from_environment(variables)
    assert KEY not in str(raised.value)


def test_which_key_is_used():
    def key(**variables):
        settings = Settings.from_environment({"ATTEST_JUDGE_MODEL": "m", **variables})
        assert KEY not in repr(settings)
        return settings.judge_access and settings.judge_access.key_variable

    assert key(OPENAI_API_KEY=KEY, ATTEST_JUDGE_API_KEY=KEY) == "ATTEST_JUDGE_API_KEY"
    assert key(ATTEST_JUDGE_PROVIDER="Gemini", GEMINI_API_KEY=KEY, GOOGLE_API_KEY=KEY) == "GOOGLE_API_KEY"
    assert key(ANTHROPIC_API_KEY=KEY, ATTEST_OPENAI_API_KEY=KEY) is None


def test_a_local_server_needs_no_key_and_gets_no_vendor_s(start, provider):
    no_keys = {"ATTEST_JUDGE_API_KEY": "", "ATTEST_EMBEDDING_API_KEY": ""}
    engine = start(**no_keys, OPENAI_API_KEY=KEY, http_proxy=provider.url, NO_PROXY="", no_proxy="")
    assert engine.outcomes(run(), judge(), similar("Your parcel left Lyon")) == ["pass", "pass"]
    for request in provider.requests:
        assert "authorization" not in request.headers
        assert request.path.startswith("/v1/")  # a proxy would be sent the whole address


def test_a_distant_server_is_reached_through_the_proxy(start, provider):
    engine = start(ATTEST_JUDGE_BASE_URL="http://judge.invalid/v1", http_proxy=provider.url, NO_PROXY="", no_proxy="")
    assert engine.outcomes(run(), judge()) == ["pass"]
    assert provider.requests[0].path == "http://judge.invalid/v1/chat/completions"
    assert "unencrypted" in engine.finish()


def test_https_needs_a_certificate_that_is_trusted(start_engine, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = ScriptedProvider()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        address = {"ATTEST_JUDGE_BASE_URL": secure.url.replace("http", "https")}
        refused = start_engine(**address).result("evaluate_batch", batch_params(run(), judge()))
        [row] = refused["results"]
        assert ("SSL_CERT_FILE" in row["explanation"], refused["usage"]["model_calls"]) == (True, 1)
        assert ("CERTIFICATE_VERIFY_FAILED" in row["explanation"], secure.requests) == (True, [])
        assert start_engine(**address, SSL_CERT_FILE=tmp_path / "ca.pem").outcomes(run(), judge()) == ["pass"]


def test_capabilities_say_what_is_configured(start_engine, provider):
    wanted = ["judge_configured", "simulation", "embedding_configured", "layers_5_6"]
    bare = start_engine(initialize=False, ATTEST_EMBEDDING_PROVIDER="none")
    assert bare.initialize(required_capabilities=wanted)["missing"] == wanted
    assert bare.outcomes(run(), judge(), similar("x")) == ["provider_not_configured"] * 2
    assert start_engine(False, **provider.environment()).initialize(required_capabilities=wanted)["compatible"]


def test_deterministic_checks_load_no_provider_library_and_open_no_connection(start, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import atexit, sys; atexit.register(lambda: print(*sys.modules))")
    engine = start(PYTHONPATH=tmp_path, ATTEST_JUDGE_MODEL="", ATTEST_BUDGET_USD=1, ATTEST_RUN_ID="r")
    assert engine.outcomes(run(), says("parcel")) == ["pass"]
    assert psutil.Process(engine.process.pid).net_connections("inet") == []
    loaded = set(engine.finish().split())
    assert "attestd.engine.batch" in loaded
    assert not loaded & {"httpx", "tenacity", "genai_prices", "onnxruntime", "huggingface_hub", "attestd.providers"}


def test_doctor_says_what_is_set_and_shows_no_key(attestd, provider):
    result = attestd("doctor", **provider.environment("anthropic"), ATTEST_DAILY_BUDGET_USD=5, ATTEST_JUDGE_RPM=9)
    assert (result.returncode, provider.requests) == (0, [])
    for fact in ("key from ATTEST_JUDGE_API_KEY", "$3 in and $15 out", "its cap is $5", "ATTEST_JUDGE_RPM is not read"):
        assert fact in result.stdout
    assert KEY not in result.stdout + result.stderr


def test_doctor_says_why_something_is_off_and_downloads_nothing(attestd, tmp_path):
    result = attestd("doctor", ANTHROPIC_API_KEY=KEY, HF_HUB_CACHE=tmp_path / "hub", ATTEST_BUGDET_USD=1)
    assert result.returncode == 0
    assert "did you mean ATTEST_BUDGET_USD?" in result.stdout
    assert "ANTHROPIC_API_KEY is set; to use it, set ATTEST_JUDGE_PROVIDER=anthropic" in result.stdout
    assert "the first embedding check downloads it" in result.stdout
    assert not (tmp_path / "hub").exists()


@pytest.mark.parametrize(
    ("variables", "topic"),
    [
        ({"ATTEST_BUDGET_USD": "lots"}, "settings"),
        ({"ATTEST_RESULTS_MAX_RUNS": "0"}, "settings"),
        ({"ATTEST_EMBEDDING_PROVIDER": "openai"}, "embedding"),
        ({"ATTEST_ONNX_MODEL_DIR": "nowhere"}, "embedding"),
        ({"ATTEST_CACHE_DIR": __file__}, "store"),
    ],
)
def test_doctor_fails_on_a_problem(attestd, variables, topic):
    result = attestd("doctor", "--json", **variables)
    problems = [note["topic"] for note in json.loads(result.stdout)["notes"] if note["state"] == "problem"]
    assert (result.returncode, problems) == (1, [topic])


def test_doctor_knows_that_an_unpriced_judge_under_a_dollar_cap_stops_the_engine(attestd):
    variables = {"ATTEST_BUDGET_USD": 1, "ATTEST_JUDGE_MODEL": "basement-7b", "ATTEST_JUDGE_API_KEY": KEY}
    doctor = attestd("doctor", **variables)
    assert (doctor.returncode, attestd(**variables).returncode) == (1, 1)
    assert re.search("^problem +judge .*the engine will not start", doctor.stdout, re.MULTILINE)


def test_doctor_knows_every_documented_variable(attestd):
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    written = re.findall(r"\bATTEST_[A-Z_<>]+", page)
    names = {name.replace("<P>", provider.upper()) for name in written for provider in VENDORS}
    assert {"ATTEST_RESULTS_MAX_RUNS", "ATTEST_RATE_LIMIT_GEMINI_BURST", "ATTEST_EGRESS"} <= names
    # Only a name that it knows can be offered for a slip.
    said = attestd("doctor", **dict.fromkeys([*names, *(f"{name}X" for name in names)], "")).stdout
    unread = re.findall(r"(\w+) is not read; (.*)", said)
    assert dict(unread) == {f"{name}X": f"did you mean {name}?" for name in names}


@pytest.mark.parametrize(
    ("extra", "module", "command", "variables"),
    [
        ("postgres", "psycopg", "doctor", {"ATTEST_STORE_URL": "postgresql://127.0.0.1:1/db"}),
        ("local", "onnxruntime", "doctor", {"ATTEST_EMBEDDING_PROVIDER": "onnx"}),
        ("ui", "starlette", "ui", {}),
        ("cluster", "distributed", "check - --cluster tcp://127.0.0.1:1", {}),
    ],
)
def test_a_missing_extra_fails_and_says_how_to_install_it(attestd, tmp_path, extra, module, command, variables):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{module!r}] = None")
    ended = attestd(*command.split(), PYTHONPATH=tmp_path, **variables)
    assert ended.returncode != 0
    assert f'pip install "/path/to/attestd[{extra}]"' in ended.stdout + ended.stderr
