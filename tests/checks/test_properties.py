"""Seeded properties of findings and fixes, over the fixtures."""

import ast
import io
import re
import tokenize
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pallint.findings import Position
from pallint.source.text import Source
from tests.fixture_files import fixtures
from tests.reading import FILENAME, apply_once, fixed, fixture_findings, target_of

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)
PROGRAMS = st.sampled_from([one for one in fixtures() if not one.path.name.startswith("fixed")])
FIXABLE = st.sampled_from(
    [one for one in fixtures("bad*.py") if one.path.with_name("fixed" + one.path.name[3:]).exists()]
)


def spread_brackets(text):
    """A line break and a comment after each opening bracket that is code."""
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    strings = [token.start[0] for token in tokens if re.match(r"""f["']""", token.string)]
    source = Source(FILENAME, text)
    for token in reversed(tokens):
        if token.type == tokenize.OP and token.string == "(" and token.start[0] not in strings:
            at = source.offset(Position(token.end[0], token.end[1] + 1))
            text = f"{text[:at]}  # é🙂\n {text[at:]}"
    return text


REFORMATTINGS = st.sampled_from(
    [
        lambda text: ast.unparse(ast.parse(text)),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: re.sub(r"(?m)^(?:    )+", lambda m: "\t" * (len(m[0]) // 4), text),
        lambda text: text.replace("\n\n\n", "\n\f\n"),
        lambda text: text.rstrip("\n"),
        spread_brackets,
    ]
)


def renamed(text, suffix):
    """Other names for the import aliases, and for what is never passed by keyword."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {
        node.id
        for node in nodes
        if isinstance(getattr(node, "ctx", 0), ast.Store) and hasattr(node, "id")
    }
    own |= {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    own -= {node.arg for node in nodes if isinstance(node, ast.keyword)}
    own -= {node.value for node in nodes if isinstance(node, ast.Constant)} | {"self"}
    own = {name for name in own if not name.startswith("_")}
    for node in nodes:
        for field in ("arg", "id", "asname", *["name"] * isinstance(node, ast.FunctionDef)):
            if getattr(node, field, None) in own and not isinstance(node, ast.keyword):
                setattr(node, field, getattr(node, field) + suffix)
        if isinstance(node, ast.Attribute) and node.attr in own & methods(nodes):
            node.attr += suffix
        if isinstance(node, ast.Nonlocal):
            node.names = [name + suffix * (name in own) for name in node.names]
    return ast.unparse(tree)


def methods(nodes):
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    return {getattr(member, "name", None) for one in classes for member in one.body}


def tally(fixture, text):
    return Counter((found.name, found.severity) for found in fixture_findings(fixture, text))


@seeded
@given(PROGRAMS, REFORMATTINGS)
def test_reformatting_changes_no_finding(fixture, reformat):
    assert tally(fixture, reformat(fixture.text)) == tally(fixture, fixture.text)


@seeded
@given(PROGRAMS, st.sampled_from(["2", "_new", "ß"]))
def test_renaming_changes_no_finding(fixture, suffix):
    assert tally(fixture, renamed(fixture.text, suffix)) == tally(fixture, fixture.text)


@seeded
@given(FIXABLE, REFORMATTINGS)
def test_fixes_converge_on_a_file_that_compiles(fixture, reformat):
    text = reformat(fixture.text)
    result = fixed(text, target_of(fixture))
    compile(result, FILENAME, "exec")
    assert set(re.findall(r"\r\n|\r|\n", result)) == set(re.findall(r"\r\n|\r|\n", text))


@seeded
@given(FIXABLE, REFORMATTINGS)
def test_a_fix_changes_only_its_own_spans_and_a_safe_one_keeps_comments(fixture, reformat):
    text = reformat(fixture.text)
    source = Source(FILENAME, text)
    for found in filter(lambda found: found.fix, fixture_findings(fixture, text)):
        result = apply_once(text, [found])
        compile(result, FILENAME, "exec")
        edges = [source.offset(edge) for edit in found.fix.edits for edge in edit.span]
        assert edges == sorted(edges)
        kept = [
            text[start:end]
            for start, end in zip([0, *edges[1::2]], [*edges[::2], None], strict=True)
        ]
        assert re.fullmatch(".*".join(map(re.escape, kept)), result, re.S)
        if found.fix.applicability == "safe":
            assert result.count("#") == text.count("#")
