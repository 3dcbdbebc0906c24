"""Fills the page's templates. Everything put into them is escaped."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from math import floor
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from attestd.results.reviews import iso_time
from attestd.results.statistics import counted
from attestd.results.trends import figure
from attestd.store.results import key_of
from attestd.wire.display import clip
from attestd.wire.values import as_text

_TEXT_BYTES = 4000


def _local_time(moment: str | float) -> str:
    local = datetime.fromisoformat(moment if isinstance(moment, str) else iso_time(moment)).astimezone()
    year = f" {local.year}" * (local.year != datetime.now().year)
    return f"{local.day} {local:%b}{year}, {local:%H:%M}"


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def _rate_floor(rates: Iterable[float]) -> int:
    """Where the trend's axis starts: a multiple of 20, below the lowest rate."""
    return max(0, floor((min(rates, default=0) - 5) / 20) * 20)


_templates = Environment(
    loader=PackageLoader("attestd.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "counted": counted,
    "duration": _duration,
    "figure": figure,
    "key": key_of,
    "rate_floor": _rate_floor,
    "text": lambda value: clip(as_text(value), _TEXT_BYTES),
    "thousands": "{:,}".format,
    "when": _local_time,
}


def link(request: Request, *path: object, **query: object) -> str:
    asked = f"{urlencode(query)}&" if query else ""
    return f"/{'/'.join(map(str, path))}?{asked}token={request.app.state.token}"


def render(request: Request, template: str, http_status: int = 200, **values: object) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(values, link=partial(link, request), view=template)
    return HTMLResponse(page, http_status)
