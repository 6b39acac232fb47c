"""The print calls that run on a device, and their format strings."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import libcst as cst

from pallint.checks.helpers.edits import written_in
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Note
from pallint.findings import Edit
from pallint.model.graph import Array, Call
from pallint.model.model import Model
from pallint.model.values import Item, Unknown, str_of
from pallint.source.site import Site
from pallint.source.walk import walk
from pallint.target import Backend

PLACEHOLDER = re.compile(r"\{\{|\}\}|(\{[^{}]*\})")
_ABOUT_THE_PLATFORM = re.compile(r"interpret|backend|platform|cpu|gpu|tpu|triton", re.IGNORECASE)


class Print(NamedTuple):
    call: Call
    backends: frozenset[Backend]
    format: str | None
    values: list[Item]

    @property
    def backend(self) -> Backend | None:
        return next(iter(self.backends)) if len(self.backends) == 1 else None

    @property
    def fields(self) -> list[str]:
        return fields_of(self.format or "")

    @property
    def is_plain(self) -> bool:
        """Whether the format is known, and each value is positional with a bare `{}`."""
        are_bare = all(field == "{}" for field in self.fields)
        given = self.call.arguments
        return self.format is not None and are_bare and given.exact and not given.keywords

    @property
    def arrays(self) -> list[Item]:
        return [item for item in self.values if type(item.value) is Array and item.value.is_vector]

    @property
    def literal(self) -> Site | None:
        """The format, if it is one string written in the call."""
        site = written_in(self.call, self.call.item(0))
        return site if site and type(site.node) is cst.SimpleString else None

    @property
    def notes(self) -> list[Note]:
        return [launch_note(self.call.context.launch)]

    def rewrite(self, change: Callable[[str], str]) -> list[Edit]:
        """An edit to the text between the format's quotes. Empty if it is written elsewhere."""
        site = self.literal
        if site is None or not isinstance(site.node, cst.SimpleString):
            return []
        return [site.replace(quoted(site.node, change(site.node.raw_value)))]


def quoted(like: cst.SimpleString, text: str) -> str:
    return f"{like.prefix}{like.quote}{text}{like.quote}"


def fields_of(text: str) -> list[str]:
    return [field for field in PLACEHOLDER.findall(text) if field]


def replace_fields(text: str, new: str) -> str:
    return PLACEHOLDER.sub(lambda match: new if match[1] else match[0], text)


def _is_about_the_platform(test: Site) -> bool:
    words = (node for node in walk(test.node) if isinstance(node, cst.Name | cst.SimpleString))
    return any(_ABOUT_THE_PLATFORM.search(word.value) for word in words)


def prints(model: Model) -> Iterator[Print]:
    for call in model.calls("pl.debug_print", "jax.debug.print"):
        context = call.context
        if context.launch is None and call.name == "jax.debug.print":
            continue
        outside = context.launch.context.guards if context.launch else ()
        inner = [
            one.site for one in context.guards[len(outside) :] if one.kind == "if" and one.site
        ]
        if not any(map(_is_about_the_platform, inner)):
            first, *values = call.arguments.positional or [Item(Unknown())]
            yield Print(call, model.backends_at(context), str_of(first.value), values)
