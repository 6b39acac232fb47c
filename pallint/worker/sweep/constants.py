"""The integers that a function may compare a size with."""

import contextlib
import dataclasses
import dis
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

_MOST_OBJECTS = 5000
_MOST_CONSTANTS = 64


class Constants(NamedTuple):
    numbers: Sequence[int] = ()
    keys: Sequence[tuple[int, ...]] = ()  # the integers of each tuple that is a key of a table


def constants_of(roots: Iterable[Any], is_followed: Callable[[str], bool]) -> Constants:
    """Returns those in the functions' code, the tables that it names and what it calls.

    The nearest come first. `is_followed` says whether a file's code belongs to the function.
    """
    queue, seen = list(roots), set()
    found: dict[int, None] = {}
    for value in queue:
        if type(value) is int:
            found[abs(value)] = None
        elif id(value) not in seen and len(queue) < _MOST_OBJECTS:
            seen.add(id(value))
            with contextlib.suppress(Exception):  # the user's objects may resist a look
                queue += itertools.islice(_parts(value, is_followed), _MOST_OBJECTS)
    tables = (each for each in queue if isinstance(each, dict))
    tuples = (key for table in tables for key in table if isinstance(key, tuple))
    keys = dict.fromkeys(tuple(each for each in key if type(each) is int) for key in tuples)
    numbers = [each for each in found if each > 2]
    return Constants(numbers[:_MOST_CONSTANTS], list(keys)[:_MOST_OBJECTS])


def _parts(value: Any, is_followed: Callable[[str], bool]) -> Iterator[Any]:
    if isinstance(value, FunctionType) and is_followed(value.__code__.co_filename):
        yield from (value.__defaults__, value.__kwdefaults__)
        yield from _in_code(value.__code__, value.__globals__, is_followed)
        yield from (cell.cell_contents for cell in value.__closure__ or ())
    elif isinstance(value, Mapping):
        yield from (*value.keys(), *value.values())
    elif isinstance(value, tuple | list | set | frozenset):
        yield from value
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, type):
        yield from (each for name, each in vars(value).items() if name != "__firstlineno__")
    elif dataclasses.is_dataclass(value):
        yield from (getattr(value, each.name, None) for each in dataclasses.fields(value))
    if callable(value):  # through `jit`, `custom_vjp`, `partial` and the like
        yield from (getattr(value, name, None) for name in ("__wrapped__", "func", "keywords"))


def _in_code(
    code: CodeType, names: dict[str, Any], is_followed: Callable[[str], bool]
) -> Iterator[Any]:
    # Python 3.14 keeps small integers in its instructions, and not in `co_consts`.
    loaded = (
        each.argval
        for each in dis.get_instructions(code)
        if each.opcode in dis.hasconst or each.opname == "LOAD_SMALL_INT"
    )
    for value in (*loaded, *map(names.get, code.co_names)):
        if isinstance(value, CodeType):
            yield from _in_code(value, names, is_followed)
        elif not isinstance(value, ModuleType):
            yield value
        elif is_followed(vars(value).get("__file__") or ""):
            yield from map(vars(value).get, code.co_names)
