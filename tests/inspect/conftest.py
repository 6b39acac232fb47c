import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page's text. The page may neither complain, nor raise a dialog, nor fetch a thing."""
    file, page, events = tmp_path / "page.html", browser.new_page(), []
    for kind in ("console", "dialog", "pageerror", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))

    def opened(text):
        file.write_text(text, "utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert events == [file.as_uri()]
