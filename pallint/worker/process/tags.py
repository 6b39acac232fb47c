"""A tag in a launch's `metadata` leads from its equation back to the call that made it."""

import itertools
from collections.abc import Mapping
from typing import Any

from ..compat import parameters
from .state import Call

_KEY = "pallint_call"
_numbers = itertools.count()


class _Tag(str):
    """It holds the call, which thus lives just as long as JAX keeps the equation."""

    call: Call


def tagged(params: Mapping[str, Any], call: Call) -> dict[str, Any]:
    tag = _Tag(next(_numbers))
    tag.call = call
    return parameters.with_tag(params, _KEY, tag)


def untagged(params: Mapping[str, Any]) -> dict[str, Any]:
    return parameters.with_tag(params, _KEY, None)


def call_of(params: Mapping[str, Any]) -> Call | None:
    return getattr(parameters.tag_of(params, _KEY), "call", None)
