"""The engine's settings. Each field is read from the variable ATTEST_<FIELD>; empty means unset."""

from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from attestd.wire.messages import SESSION_VARIABLES

_PREFIX = "ATTEST_"
# A session may lower these, never raise them.
_CAPS = ("max_judge_calls", "budget_usd", "max_soft_failures")

Dollars = Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class SettingsError(Exception):
    """Names every bad variable, and never its value, which may be a secret."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    simulation: bool = False
    max_soft_failures: NonNegativeInt | None = None
    engine_timeout: Seconds = 30
    eval_concurrency: PositiveInt = 8

    run_id: str | None = None
    max_judge_calls: NonNegativeInt | None = None
    budget_usd: Dollars | None = None

    judge_model: str | None = None
    judge_timeout_s: Seconds = 30
    judge_meta_eval: bool = False
    embedding_model: str | None = None

    cache_dir: Folder = Field(default_factory=lambda: Path.home() / ".attest" / "cache")
    history_max_rows: PositiveInt = 10_000
    history_max_age_days: PositiveInt = 30
    contracts_dir: Folder | None = None

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> Self:
        return cls._validated({"run_id": environ.get("PYTEST_XDIST_TESTRUNUID") or None, **_fields(environ)})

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

    @classmethod
    def _validated(cls, fields: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = [
                f"{_PREFIX}{str(problem['loc'][0]).upper()}: {problem['msg']}" if problem["loc"] else problem["msg"]
                for problem in error.errors()
            ]
            raise SettingsError("; ".join(problems).replace("Value error, ", "")) from None


def _fields(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name.removeprefix(_PREFIX).lower(): value.strip()
        for name, value in variables.items()
        if name.startswith(_PREFIX) and value.strip()
    }
