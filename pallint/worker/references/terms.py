"""What stands after `equals`: the reference, and the terms on which it is compared."""

import ast
import functools
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from ..entry_syntax import DATA, ORDINARY_DATA, evaluator, parse_equals, reference_text, type_of
from ..protocol import error_text
from .arguments import call_with_known


class BadReference(Exception):
    """Its text is a whole message."""

    def __init__(self, text: str, cause: str = "reference") -> None:
        super().__init__(text)
        self.cause = cause  # of `trace-failed`


class Terms(NamedTuple):
    name: str
    reference: Callable[..., Any]
    rtol: float | None = None
    atol: float | None = None
    part: Callable[..., Any] | None = None
    data: str | Sequence[str] | None = None
    grad: bool = True

    @property
    def is_stated(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def kinds(self) -> Sequence[str]:
        """Returns the kinds of data. A stated tolerance is meant for values of the usual size."""
        if self.data is not None:
            return [self.data] if isinstance(self.data, str) else self.data
        return ORDINARY_DATA if self.is_stated else [each for each in DATA if each != "positive"]

    @property
    def part_takes_arguments(self) -> bool:
        return self.part is not None and len(inspect.signature(self.part).parameters) > 1

    def expected(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        try:
            result = call_with_known(self.reference, args, kwargs)
        except Exception as error:
            text = f"the reference `{self.name}` raises {error_text(error)}"
            raise BadReference(text, "reference-raises") from error
        return self.counted(result, args, kwargs)

    def counted(self, result: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self.part is None:
            return result
        try:
            if self.part_takes_arguments:
                return call_with_known(self.part, (result, *args), kwargs)
            return self.part(result)
        except Exception as error:
            raise BadReference(f"`part` of `{self.name}` raises {error_text(error)}") from error

    def require_alike(self, actual: Any, expected: Any) -> None:
        """Raises if their forms differ. A tuple may stand for a list, and one dtype for another."""
        if not _outline(actual):
            raise BadReference(f"the function returns no array to compare with `{self.name}`")
        if _outline(actual) != _outline(expected):
            raise BadReference(
                f"the reference `{self.name}` returns {_spelt(expected)}, "
                f"but the function returns {_spelt(actual)}",
                "reference-shape",
            )


def terms_of(text: str, names: dict[str, Any]) -> Terms:
    """Raises BadReference."""
    tree = parse_equals(text)
    name, (written,) = reference_text(tree), tree.args
    try:
        is_imported = isinstance(written, ast.Constant) and isinstance(written.value, str)
        reference = _imported(name) if is_imported else evaluator(written)(names)
    except Exception as error:
        raise BadReference(f"cannot find the reference `{name}`: {error_text(error)}") from None
    if not callable(reference):
        raise BadReference(f"the reference `{name}` is {type_of(reference)}, and not a function")
    given = {}
    for keyword in tree.keywords:
        where = f"`{ast.unparse(keyword)}` after the reference `{name}`"
        try:
            value = given[str(keyword.arg)] = evaluator(keyword.value)(names)
        except Exception as error:
            raise BadReference(f"{where} raises {error_text(error)}") from None
        is_right, wanted = _CHECKS[str(keyword.arg)]
        if not is_right(value):
            raise BadReference(f"{where} must be {wanted}")
    return Terms(name, reference, **given)


def _is_data(value: Any) -> bool:
    kinds = value if isinstance(value, tuple | list) else [value]
    return bool(kinds) and all(isinstance(each, str) and each in DATA for each in kinds)


_TOLERANCE = lambda value: isinstance(value, int | float) and value >= 0, "a number from 0 up"
_CHECKS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "rtol": _TOLERANCE,
    "atol": _TOLERANCE,
    "part": (callable, "a function of the result"),
    "data": (_is_data, f"one or more of {', '.join(map(repr, DATA))}"),
    "grad": (lambda value: isinstance(value, bool), "True or False"),
}
_run_file = functools.cache(runpy.run_path)


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        return evaluator(ast.parse(attribute, mode="eval").body)(_run_file(module))
    return pkgutil.resolve_name(name)


def _outline(result: Any) -> list[tuple[Any, ...]]:
    return [
        (getattr(leaf, "shape", () if isinstance(leaf, int | float) else None), *_keys(path))
        for path, leaf in jax.tree.leaves_with_path(result)
    ]


def _keys(path: Sequence[Any]) -> list[Any]:
    return [each.key for each in path if isinstance(each, jax.tree_util.DictKey)]


def _spelt(result: Any) -> str:
    return str(jax.tree.map(type_of, result)).replace("'", "")
