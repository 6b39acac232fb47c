"""Records the installed jax as the newest release: `python -m tests.record_release`.

It rewrites `rules/api-surface.toml`, `NEWEST_JAX` and the README, and lists what the history lacks.
"""

import re
import sys
import textwrap
import tomllib

import jax

from pallint.catalog.history import history, name_change
from pallint.target import format_version, parse_version
from tests.catalog import installed_api
from tests.fixture_files import ROOT

SURFACE = ROOT / "rules" / "api-surface.toml"
TARGET = ROOT / "pallint" / "target.py"
README = ROOT / "README.md"
WIDTH = 100


def word_of(token):
    return token.partition("@")[0]


def is_open(token):
    return "@" not in token or token.endswith("..")


def advanced(text, present, last, new):
    """The tokens of `text`, once release `new` follows `last` with just the words `present`."""
    tokens = text.split()
    arrived = [word for word in present if word not in map(word_of, filter(is_open, tokens))]
    for index, token in enumerate(tokens):
        if is_open(token) and word_of(token) not in present:
            tokens[index] = f"{token}{last}" if "@" in token else f"{token}@..{last}"
    return [*tokens, *(f"{word}@{new}.." for word in arrived)]


def signature(text, present, last, new):
    """Like `advanced`, in the order of the parameters. `present` is None if any keyword will do."""
    if present is None:
        present = [*map(word_of, filter(is_open, text.split())), "**"]
    order = {word: index for index, word in enumerate(present) if word != "**"}
    tokens = advanced(text, dict.fromkeys(present), last, new)
    return sorted(tokens, key=lambda t: (word_of(t) == "**", order.get(word_of(t), len(order))))


def recorded(surface, new, installed):
    """`surface` with one more release. `installed` has the keywords of each of its names."""
    last, names, keywords = surface["releases"][-1], {}, dict(surface["keywords"])
    members = {owner: [] for owner in surface["names"]}
    for name in installed:
        owner, _, word = name.rpartition(".")
        members.setdefault(owner, []).append(word)
    for owner, words in members.items():
        tokens = advanced(surface["names"].get(owner, ""), words, last, new)
        names[owner] = " ".join(sorted(tokens, key=word_of))
    for name, present in installed.items():
        owner, _, word = name.rpartition(".")
        if name in keywords:
            keywords[name] = " ".join(signature(keywords[name], present, last, new))
        elif present is not None:
            is_old = word in map(word_of, surface["names"].get(owner, "").split())
            keywords[name] = " ".join([*present, *[f"**@..{last}"] * is_old])
    releases = [*surface["releases"], new]
    return {**surface, "releases": releases, "names": names, "keywords": keywords}


def as_toml(surface, old_text):
    def table(rows):
        for key, text in sorted(rows.items()):
            line = f"'{key}' = '{text}'"
            lines = textwrap.fill(text, WIDTH + 1)
            yield f"{line}\n" if len(line) <= WIDTH else f"'{key}' = '''\n{lines}'''\n"

    labels = ", ".join(f"'{label}'" for label in surface["releases"]) + ","
    listed = textwrap.indent(textwrap.fill(labels, WIDTH - 2), "  ")
    head = re.sub(r"(?s)(?<=\nreleases = \[\n).*?(?=\n\])", listed, old_text.split("[names]")[0])
    names, keywords = ("".join(table(surface[part])) for part in ("names", "keywords"))
    return f"{head}[names]\n{names}\n[keywords]\n{keywords}"


def unexplained(surface, installed):
    """What the newest release drops or warns of, and the history has no row for."""
    gone, version = f"..{surface['releases'][-2]}", parse_version(surface["releases"][-1])
    for owner, text in surface["names"].items():
        for name in (f"{owner}.{word_of(t)}" for t in text.split() if t.endswith(gone)):
            change = name_change(name, version)
            if not (change and change.gone):
                yield f"gone: {name}"
    for callee, text in surface["keywords"].items():
        for word in (word_of(t) for t in text.split() if t.endswith(gone) and t[0] != "*"):
            change = history().keywords.get(callee, {}).get(word)
            if not (change and change.gone):
                yield f"gone: {callee}({word}=)"
    for name in installed:
        if installed_api.fetch(name)[1] and not name_change(name, version):
            yield f"deprecated: {name}"


def main():
    version, text = parse_version(jax.__version__), SURFACE.read_text(encoding="utf-8")
    surface = tomllib.loads(text)
    if version <= parse_version(last := surface["releases"][-1]):
        sys.exit(f"jax {jax.__version__} is installed, and releases are recorded up to {last}")
    found = installed_api.names().items()
    installed = {name: installed_api.keywords(name, value) for name, value in found}
    surface = recorded(surface, format_version(version), installed)
    SURFACE.write_text(as_toml(surface, text), encoding="utf-8")
    target = TARGET.read_text(encoding="utf-8")
    TARGET.write_text(re.sub(r"(?<=NEWEST_JAX: Version = ).*", str(version), target), "utf-8")
    readme = README.read_text(encoding="utf-8")
    README.write_text(readme.replace(f" to {last}", f" to {format_version(version)}"), "utf-8")
    print(f"Recorded jax {format_version(version)}. For rules/api-history.toml:")
    print("\n".join(sorted(unexplained(surface, installed))) or "nothing")


if __name__ == "__main__":
    main()
