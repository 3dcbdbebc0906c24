"""The engine's settings. Each field is read from the variable ATTEST_<FIELD>; empty means unset.

The vendors' own variables are read too, as their SDKs read them, so that a key goes only where its SDK would send it.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from attestd.extras import install_extra
from attestd.validation_messages import validation_messages
from attestd.wire.listener_url import BEFORE_LISTENER, PLACEHOLDER_KEY, is_listener_url
from attestd.wire.origin import found_project
from attestd.wire.variables import SESSION_VARIABLES, run_id_in

_PREFIX = "ATTEST_"
_RATE = "rate_limit_"
# A session may lower these, never raise them.
_CAPS = ("max_judge_calls", "budget_usd", "max_soft_failures")

DEFAULT_JUDGE_MODEL = "gpt-6-luna"


class Vendor(NamedTuple):
    base_url: str
    # Its id in genai-prices.
    price_list: str
    # The variables that its SDK reads. The first key that is set wins.
    url_variable: str
    key_variables: tuple[str, ...]
    # Each gives the header that it maps to, or lines of `Name: value` if it maps to None.
    header_variables: Mapping[str, str | None] = {}
    # The first of these that is set says whether the SDK sends its key to a service that we cannot call.
    service_variables: tuple[str, ...] = ()
    # The levels of reasoning that its API has names for.
    efforts: tuple[str, ...] = ()


# Each judge provider is also a module of `attestd.providers`.
VENDORS = {
    "openai": Vendor(
        "https://api.openai.com/v1",
        "openai",
        "OPENAI_BASE_URL",
        ("OPENAI_API_KEY",),
        {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project", "OPENAI_CUSTOM_HEADERS": None},
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    ),
    "anthropic": Vendor(
        "https://api.anthropic.com",
        "anthropic",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        {"ANTHROPIC_CUSTOM_HEADERS": None},
        efforts=("low", "medium", "high", "xhigh", "max"),
    ),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com",
        "google",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        service_variables=("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"),
        efforts=("none", "minimal", "low", "medium", "high", "xhigh"),
    ),
    # A coding agent on this machine, which signs in by itself.
    "acp": Vendor("", "", "", ()),
}
_CI_VARIABLES = "CI GITHUB_ACTIONS GITLAB_CI BUILDKITE CIRCLECI JENKINS_URL TF_BUILD TEAMCITY_VERSION"
# They mean nothing to a coding agent, which reports no cost either.
_NOT_WITH_ACP = ("judge_base_url", "judge_reasoning_effort", "judge_structured", "budget_usd", "daily_budget_usd")
_VENDOR_PREFIXES = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[ -~]*", re.ASCII).fullmatch


def _judge_provider(name: str) -> str:
    if name.lower() not in VENDORS:
        raise ValueError(f"use one of {', '.join(VENDORS)} (openai serves any compatible server)")
    return name.lower()


def _embedding_provider(name: str) -> str:
    if name.lower() not in ("auto", "openai", "onnx", "none"):
        raise ValueError("use one of auto, openai, onnx, none")
    return name.lower()


def _base_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:  # its text would quote the address
        sound = False
    if not sound or not url.isprintable() or set(url) & set("?# "):
        raise ValueError("must be an http or https address with a host, and no user name, query or fragment")
    return url.rstrip("/")


def _store_url(url: str) -> str:
    # libpq would take a piece of a password with a bare @ or / for a host or a port, and quote it in its errors.
    # Likewise, a password=... that follows no ? would pass for a part of the host's or the database's name.
    host = r"(?:\[[^\]@/=]*\]|[^:,@/?=\[]*)(?::\d{1,5})?"
    shape = rf"postgres(?:ql)?://(?:[^@/?]*@)?{host}(?:,{host})*(?:/[^@?=]*)?(?:\?[^@]*)?"
    if not (url.isprintable() and re.fullmatch(shape, url)):
        raise ValueError(
            "must look like postgresql://user:password@host:5432/database?parameter=value; "
            "in a name or password, write @ as %40, / as %2F, ? as %3F and % as %25"
        )
    if not find_spec("psycopg"):
        raise ValueError(f"needs the PostgreSQL driver; {install_extra('postgres')}")
    return url


Dollars = Annotated[Decimal, Field(ge=0, le=10**12, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# Unlike Path.expanduser, this leaves the ~ in place for a user with no home.
Folder = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]
BaseUrl = Annotated[str, AfterValidator(_base_url)]

# These fields are not read from a variable of their own name: `from_environment` gathers them.
GATHERED = {"vendor_variables", "rate_limits"}
DAILY_CAPS = ("daily_budget_usd", "team_daily_budget_usd")


class SettingsError(Exception):
    """Names every bad variable, and never its value, which may be a secret."""


@dataclass
class Access:
    """Where the calls of one kind go, with which key, and the variables that say so."""

    base_url: str
    url_variable: str
    key_variable: str
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Why no call may be made. It stops only model checks, since the variable may be meant for another program.
    problem: str = ""
    # The program to run, with its arguments, in place of an HTTP server.
    command: Sequence[str] = ()


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    simulation: bool = False
    """Call no judge or embedding model. The other checks still run."""
    max_soft_failures: NonNegativeInt | None = None
    """With more soft failures than this in a session, its report has `budget_exceeded`, which the gate blocks."""
    engine_timeout: Seconds = 30
    """Seconds that a client waits for a reply. Checks end within 90% of it."""
    eval_concurrency: PositiveInt = 8
    """How many model checks of one batch run at once. With their repeats and probes they have at most 128 calls open,
    or this many if it is more.
    """

    run_id: str | None = None
    """Engines with the same id share one cap on calls and one on dollars. pytest and Vitest set it for you. Default:
    `PYTEST_XDIST_TESTRUNUID`.
    """
    project: str = Field(default_factory=found_project)
    """The project that stored results and score history belong to. Default: from the folder."""
    branch: str = ""
    """The branch that a stored run is filed under. Default: from git."""
    commit: str = ""
    """The commit that a stored run is filed under. Default: from git."""
    max_judge_calls: NonNegativeInt | None = None
    """The most judge calls in a session or run. Retries, repeats and probes count."""
    budget_usd: Dollars | None = None
    """The most dollars that a session or run may spend on judges, embeddings and watched agents."""
    daily_budget_usd: Dollars | None = None
    """The most dollars that each user may spend in a UTC day."""
    team_daily_budget_usd: Dollars | None = None
    """On the shared daemon, the most dollars that all its users together may spend in a UTC day."""

    judge_provider: Annotated[str, AfterValidator(_judge_provider)] = "openai"
    """`openai` (also for compatible servers), `anthropic`, `gemini`, or `acp` for a coding agent on this machine."""
    judge_base_url: BaseUrl | None = None
    """The judge's address: http or https, with no user name, query or fragment. The vendor's own key is never sent
    there. Default: the vendor's.
    """
    judge_api_key: str | None = Field(None, repr=False)
    """The judge's key. Default: the vendor's variable."""
    judge_model: str | None = None
    """The model that judges. It is required with `anthropic` and `gemini`. Default: `gpt-6-luna`."""
    judge_acp_command: str | None = None
    """For the `acp` provider, the command that starts the coding agent. It is split at spaces, with no shell. Each call
    starts it in an empty folder without your API keys, at most four at a time, and is not retried. Its requests for
    files, terminals and permissions are refused, but it has no sandbox, so CI and the shared daemon refuse it.
    """
    judge_structured: bool | None = None
    """Whether to send the verdict's JSON Schema with the request. Default: on for known models at their own vendor."""
    judge_reasoning_effort: Annotated[str, AfterValidator(str.lower)] | None = None
    """`low`, `medium`, `high`, or another of the vendor's levels. Default: the model's."""
    judge_timeout_s: Seconds = 30
    """Seconds for one judge or embedding check with all its repeats, probes and retries, or for one message of a
    simulated user. Time spent waiting behind this process's other calls at your own server does not count.
    """
    judge_meta_eval: bool = False
    """Ask three times for every judge check that has no `repeat`."""
    judge_thinking_tokens: NonNegativeInt = 3840
    """Output tokens allowed beyond the 256 of a verdict, for every model but `gpt-3.5`, `gpt-4*` and `gpt-5-chat`. For
    another model that does not reason, set 0, so that less money is reserved for each call.
    """
    judge_price_in: Dollars | None = None
    """Dollars for a million input tokens, for every judge model. Set both prices or neither. An unknown server is taken
    to charge what the model's maker does. A model that is listed at no cost has no price, unless its name ends in
    `:free`. An engine with a dollar cap does not start if its judge model has no price. Default: the list price.
    """
    judge_price_out: Dollars | None = None
    """Dollars for a million output tokens. Default: the list price."""
    judge_cache_max_mb: PositiveInt = 100
    """The size of each user's cache of verdicts. It is kept between 10 and 10,000."""

    embedding_provider: Annotated[str, AfterValidator(_embedding_provider)] = "auto"
    """`openai` (also for compatible servers), `onnx` for a local model, or `none`. `auto` takes `openai` if it has a
    key or an address, and otherwise `onnx` if that is installed.
    """
    embedding_base_url: BaseUrl | None = None
    """The address of the embedding server. Default: OpenAI's."""
    embedding_api_key: str | None = Field(None, repr=False)
    """Its key. Default: `OPENAI_API_KEY`."""
    embedding_model: str | None = None
    """The embedding model. Default: the provider's usual one, which `attest doctor` shows."""
    embedding_window: Annotated[int, Field(ge=64)] | None = None
    """The served model's window in tokens, at least 64. A longer text is embedded in pieces. Default: 8191 for OpenAI's
    models, else 512.
    """
    embedding_price: Dollars | None = None
    """Dollars for a million tokens. Default: the list price."""
    embedding_cache_max_mb: PositiveInt = 500
    """The size of each user's cache of embeddings."""
    onnx_model_dir: Folder | None = None
    """A folder with `model.onnx` and `tokenizer.json`, so that nothing is downloaded. To fetch them, run `hf download
    Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json`. Default: Hugging Face's cache.
    """

    vendor_variables: dict[str, str] = Field({}, repr=False)
    rate_limits: dict[str, PositiveInt] = {}

    cache_dir: Folder = Field(Path("~/.attest/cache"), validate_default=True)
    """The folder that holds the store, `attestd.db`, which only you can read."""
    store_url: Annotated[str, AfterValidator(_store_url)] | None = Field(None, repr=False)
    """A `postgresql://` address. The whole store is then kept there."""
    history_max_rows: PositiveInt = 10_000
    """How many scores of each assertion the history keeps."""
    history_max_age_days: PositiveInt = 30
    """How many days the history keeps a score."""
    contracts_dir: Folder | None = None
    """Each process appends every assertion that it is sent to a private file in this folder, for `attest mutate
    --contracts`.
    """
    results_max_runs: PositiveInt | None = None
    """Keep only this many stored runs. Default: no limit."""
    results_max_age_days: PositiveInt | None = None
    """Keep a stored run for only this many days. Default: no limit."""
    results_max_trace_mb: NonNegativeInt = 100
    """How many megabytes a local store holds of the traces that it keeps without being asked. 0 keeps none."""
    report_traces: bool = False
    """Put every trace into reports and stored results."""
    no_recording: bool = False
    """Store no results."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> Self:
        fields = _fields(environ)
        real = {name: value for name, value in environ.items() if value != PLACEHOLDER_KEY}
        vendors = {name: value.strip() for name, value in real.items() if name.startswith(_VENDOR_PREFIXES)}
        rates = {name.removeprefix(_RATE): value for name, value in fields.items() if name.startswith(_RATE)}
        run_id = run_id_in(environ)
        settings = cls._validated({**fields, "run_id": run_id, "vendor_variables": vendors, "rate_limits": rates})
        if settings.judge_provider == "acp" and (ci := next(filter(environ.__contains__, _CI_VARIABLES.split()), None)):
            raise SettingsError(
                f"ATTEST_JUDGE_PROVIDER: acp runs a person's own agent with no sandbox, so it is refused in CI "
                f"({ci} is set); use an API key there"
            )
        return settings

    @classmethod
    def of_variable(cls, environ: Mapping[str, str], name: str) -> Self:
        """The defaults and this one variable, for a command that a mistake in the others must not stop."""
        return cls._validated(_fields({name: environ.get(name, "")}))

    @property
    def judge_name(self) -> str:
        """The model that judges unless a spec names another. For `acp` it is only a label."""
        if self.judge_provider == "acp" and not self.judge_model:
            return f"acp:{Path(self._acp_command[0]).name}"
        return self.judge_model or DEFAULT_JUDGE_MODEL

    @property
    def _acp_command(self) -> list[str]:
        return (self.judge_acp_command or "").split()

    @property
    def judge_access(self) -> Access | None:
        if self.judge_provider == "acp":
            return Access(" ".join(self._acp_command), "ATTEST_JUDGE_ACP_COMMAND", "", command=self._acp_command)
        return self._access("JUDGE", self.judge_api_key, self.judge_base_url, VENDORS[self.judge_provider])

    @property
    def embedding_access(self) -> Access | None:
        return self._access("EMBEDDING", self.embedding_api_key, self.embedding_base_url, VENDORS["openai"])

    @property
    def dollar_caps(self) -> list[str]:
        """The variables of those that are set."""
        return [f"ATTEST_{name.upper()}" for name in ("budget_usd", *DAILY_CAPS) if getattr(self, name) is not None]

    @property
    def has_judge(self) -> bool:
        access = self.judge_access
        return bool(access and not access.problem)

    @property
    def embedding_source(self) -> Literal["openai", "onnx"] | None:
        """Where embeddings come from when a spec names no model."""
        if self.embedding_provider in ("auto", "openai") and self.embedding_access:
            return "openai"
        return "onnx" if self.embedding_provider in ("auto", "onnx") and has_local_extra() else None

    def for_session(self, variables: Mapping[str, str]) -> Self:
        """These settings with a client's own on top. Caps and simulation can only be tightened."""
        if refused := sorted(set(variables) - set(SESSION_VARIABLES)):
            raise SettingsError(f"{', '.join(refused)}: only the daemon's own environment can set this")
        if not (asked := _fields(variables)):
            return self
        merged = self._validated({**dict(self), **asked})
        tightened: dict[str, object] = {"simulation": self.simulation or merged.simulation}
        for cap in _CAPS:
            limits = [getattr(settings, cap) for settings in (self, merged)]
            tightened[cap] = min((limit for limit in limits if limit is not None), default=None)
        return merged.model_copy(update=tightened)

    def _access(self, use: str, key: str | None, base_url: str | None, vendor: Vendor) -> Access | None:
        """None if there is neither a key nor an address of the user's own."""
        access = Access(base_url or vendor.base_url, f"{_PREFIX}{use}_BASE_URL", f"{_PREFIX}{use}_API_KEY", key or "")
        if base_url:  # the vendor's SDK knows nothing of this address, so nothing of the vendor's goes there
            return access
        found = self.vendor_variables
        if not key:
            if not (name := next(filter(found.get, vendor.key_variables), None)):
                return None
            access.key_variable, access.key = name, found[name]
        variable = vendor.url_variable
        if is_listener_url(found.get(variable, "")):  # a judge's calls are not the agent's
            variable += BEFORE_LISTENER
        try:
            if url := found.get(variable):
                access.url_variable, access.base_url = variable, _base_url(url)
            if not key:  # an organization, a project or a gateway's token belongs with the vendor's key
                for variable in filter(found.get, vendor.header_variables):
                    access.headers |= _headers(vendor.header_variables[variable], found[variable])
                variable = next(filter(found.__contains__, vendor.service_variables), "")
                if found.get(variable, "").lower() in ("1", "true"):
                    raise ValueError(f"makes {access.key_variable} a key for Vertex AI, which attestd does not call")
        except ValueError as error:
            advice = f"correct it, or set {_PREFIX}{use}_BASE_URL and {_PREFIX}{use}_API_KEY"
            access.key, access.problem = "", f"{variable} {error}; {advice}"
        return access

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.judge_price_in is None) != (self.judge_price_out is None):
            raise ValueError("ATTEST_JUDGE_PRICE_IN and ATTEST_JUDGE_PRICE_OUT: set both or neither")
        if self.judge_provider == "acp":
            self._check_acp()
        elif self.judge_provider != "openai" and self.has_judge and not self.judge_model:
            raise ValueError(f"ATTEST_JUDGE_MODEL: is required with the {self.judge_provider} provider")
        if self.judge_reasoning_effort not in (None, *(efforts := VENDORS[self.judge_provider].efforts)):
            raise ValueError(f"ATTEST_JUDGE_REASONING_EFFORT: with {self.judge_provider}, use {', '.join(efforts)}")
        for access in filter(None, (self.judge_access, self.embedding_access)):
            if not (access.key.isascii() and access.key.isprintable()):
                raise ValueError(f"{access.key_variable}: holds a character that an HTTP header cannot carry")
        return self

    def _check_acp(self) -> None:
        if not self._acp_command:
            raise ValueError("ATTEST_JUDGE_ACP_COMMAND: is required with the acp provider")
        if not shutil.which(self._acp_command[0]):
            raise ValueError("ATTEST_JUDGE_ACP_COMMAND: its first word is no program that can be found and run")
        if unusable := next((name for name in _NOT_WITH_ACP if getattr(self, name) is not None), None):
            advice = "it reports no cost, so set ATTEST_MAX_JUDGE_CALLS" if "usd" in unusable else "unset it"
            raise ValueError(f"{_variable([unusable])}: cannot be used with the acp provider; {advice}")

    @classmethod
    def _validated(cls, fields: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = [
                f"{_variable(keys)}: {message}" if keys else message for keys, message in validation_messages(error)
            ]
            raise SettingsError("; ".join(problems)) from None


@cache
def has_local_extra() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def _headers(name: str | None, text: str) -> dict[str, str]:
    lines = [(name, text)] if name else [line.split(":", 1) for line in text.split("\n") if ":" in line]
    headers = {key.strip().lower(): value.strip() for key, value in lines}
    if not all(_HEADER(f"{key}:{value}") for key, value in headers.items()):
        raise ValueError("holds a character that an HTTP header cannot carry")
    return headers


def _variable(location: Sequence[str | int]) -> str:
    name = f"{_RATE}{location[1]}" if location[0] == "rate_limits" else str(location[0])
    return _PREFIX + name.upper()


def _fields(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name.removeprefix(_PREFIX).lower(): value.strip()
        for name, value in variables.items()
        if name.startswith(_PREFIX) and value.strip()
    }
