"""The manual's links lead somewhere, and its examples are the real ones."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.fixture_files import ROOT
from tests.manual import README, TRANSCRIPT, output_of

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "fixtures" / "README.md", *sorted((ROOT / "rules").glob("*.md"))]


def tokens(page):
    text = re.sub(r"\A\+\+\+\n.*?\+\+\+\n", "", page.read_text("utf-8"), flags=re.S)
    return MarkdownIt().enable("table").parse(text)


def links(page):
    parts = (part for token in tokens(page) for part in token.children or ())
    targets = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """Returns the anchors that GitHub gives a page's headings."""
    parsed = tokens(page)
    titles = (parsed[at + 1].content for at, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found and not [each for each in found if not leads_somewhere(*each)]


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in MANUAL[1:]} <= set(links(MANUAL[0]))


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("pallint/**/*.py"), *ROOT.glob(".github/*/*.yml"), ROOT / ".ci" / "run"]
    named = {name for f in files for name in re.findall(r"docs/[\w-]+\.md", f.read_text("utf-8"))}
    assert named and not [name for name in named if not (ROOT / name).exists()]


@pytest.mark.parametrize(
    ("page", "example"),
    [
        ("README.md", "softmax.py"),
        ("docs/sweeps.md", "softmax.py"),
        ("docs/architecture.md", "double_buffer.py"),
    ],
)
def test_a_page_quotes_its_example(page, example):
    quoted = next(token.content for token in tokens(ROOT / page) if token.info == "python")
    assert quoted in (ROOT / "examples" / example).read_text("utf-8")


TRANSCRIPTS = dict(TRANSCRIPT.findall(README.read_text("utf-8")))


@pytest.mark.parametrize("command", TRANSCRIPTS)
def test_the_readme_shows_what_a_command_prints(command):
    def without_floats(text):  # their last digits depend on the CPU
        return re.sub(r"\d+\.\d+(e-\d+)?", "FLOAT", text)

    shown, printed = without_floats(TRANSCRIPTS[command]), without_floats(output_of(command))
    assert shown == printed, "renew the README with `python -m tests.manual`"
