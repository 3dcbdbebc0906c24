"""A real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
PATIENCE_MS = 30_000
MARKUP = "</pre></title>\"'><img id=injected src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in QUIET.split()])


@pytest.fixture
def visit(browser):
    """Opens an address. The page must reach no other server, and log no error but the given HTTP statuses."""
    context, visits = browser.new_context(), []

    def open_page(address, refusals=()):
        page, complaints, asked = context.new_page(), [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: complaints.append(re.sub(r".*status of (\d+).*", r"\1", message.text)))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        visits.append((address, complaints, [*refusals], asked))
        return page

    yield open_page
    context.close()
    for address, complaints, refusals, asked in visits:
        assert complaints == refusals
        assert {url.split("/")[2] for url in asked} == {address.split("/")[2]}


def figures(page):
    return [page.locator(f"[data-figure={name}]").text_content() for name in ("rate", "passed", "failed", "errors")]
