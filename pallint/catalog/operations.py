"""The operations that a backend lacks, from `rules/unsupported-operations.toml`."""

import tomllib
from functools import cache
from typing import NamedTuple

from pallint.catalog import RULES_FOLDER
from pallint.target import Backend, Version, in_range


class Operation(NamedTuple):
    name: str
    calls: tuple[str, ...]  # qualified names
    form: str  # a piece of syntax, where there is no call
    unless: tuple[str, ...]  # keywords that leave the outcome open
    lacking: dict[Backend, str]  # the range of JAX versions, for each backend
    workaround: str
    workaround_on: dict[Backend, str]
    primitives: tuple[str, ...]  # as JAX names them when it lacks one

    def help_for(self, backend: str | None) -> str:
        found = (text for on, text in self.workaround_on.items() if on == backend)
        return next(found, self.workaround)

    def is_missing(self, backend: Backend, version: Version) -> bool:
        return backend in self.lacking and in_range(version, self.lacking[backend])


@cache
def unsupported_operations() -> tuple[Operation, ...]:
    text = (RULES_FOLDER / "unsupported-operations.toml").read_text(encoding="utf-8")
    return tuple(
        Operation(
            entry["name"],
            tuple(entry.get("calls", ())),
            entry.get("form", ""),
            tuple(entry.get("unless", ())),
            entry["lacking"],
            entry["workaround"],
            entry.get("workaround_on", {}),
            tuple(entry.get("primitives", ())),
        )
        for entry in tomllib.loads(text)["operation"]
    )


def workaround_for(primitive: str, backend: str | None) -> str | None:
    for each in unsupported_operations():
        is_it = primitive in each.primitives or f"jax.lax.{primitive}" in each.calls
        if is_it and backend in (None, *each.lacking):
            return each.help_for(backend)
    return None
