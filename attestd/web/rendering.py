"""Fills the templates, for the served page and the static file alike. Everything put into them is escaped."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from math import floor

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from attestd.results.reviews import iso_time
from attestd.results.timeline import Moment, Timeline
from attestd.results.trends import figure
from attestd.store.results import key_of
from attestd.web.text import against, directed, revealed
from attestd.wire.display import counted
from attestd.wire.values import as_text

STYLE = files("attestd.web").joinpath("style.css").read_text(encoding="utf-8")


def _local_time(moment: str | float) -> str:
    local = datetime.fromisoformat(moment if isinstance(moment, str) else iso_time(moment)).astimezone()
    year = f" {local.year}" * (local.year != datetime.now().year)
    return f"{local.day} {local:%b}{year}, {local:%H:%M}"


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def _rate_floor(rates: Iterable[float]) -> int:
    """Where the trend's axis starts: a multiple of 20, below the lowest rate."""
    return max(0, floor((min(rates, default=0) - 5) / 20) * 20)


def _marked(timelines: Sequence[Timeline]) -> dict[str, list[tuple[int, Moment]]]:
    """For each assertion, the steps that it points at, each with the place of its trace."""
    found: dict[str, list[tuple[int, Moment]]] = {}
    for place, timeline in enumerate(timelines):
        for moment in timeline.moments:
            for name in moment.marks:
                found.setdefault(name, []).append((place, moment))
    return found


@cache
def _environment(text_bytes: int | None) -> Environment:
    environment = Environment(
        loader=PackageLoader("attestd.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: revealed(value) if type(value) is str else value,
    )
    environment.globals |= {"style": Markup(STYLE), "zip": zip}
    environment.filters |= {
        "against": against,
        "as_text": as_text,
        "counted": counted,
        "duration": _duration,
        "figure": figure,
        "key": key_of,
        "marked": _marked,
        "rate_floor": _rate_floor,
        "text": lambda value, limit=text_bytes: directed(value, limit),
        "thousands": "{:,}".format,
        "when": _local_time,
    }
    return environment


def fill(template: str, text_bytes: int | None = None, /, **values: object) -> str:
    """`text_bytes` is where each of the users' texts is cut."""
    return _environment(text_bytes).get_template(f"{template}.html").render(values, view=template)
