"""The `[tool.pallint]` table: its keys, and the checks on their values."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from pallint.catalog.chips import chip
from pallint.errors import PallintError
from pallint.project.patterns import Patterns
from pallint.project.selection import closest, did_you_mean, require_known
from pallint.target import BACKENDS, Backend, Version, parse_version

OUTPUT_FORMATS = ("full", "concise", "json", "sarif", "github")


class Layer(NamedTuple):
    """The settings that may differ from file to file. None leaves the layer below in force."""

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    target: Backend | None = None
    chip: tuple[str, ...] = ()
    jax_version: Version | None = None


class Settings(NamedTuple):
    filename: str | None = None
    layer: Layer = Layer()
    overrides: tuple[tuple[Patterns, Layer], ...] = ()
    exclude: Patterns | None = None
    extend_exclude: Patterns | None = None
    force_exclude: bool = False
    respect_gitignore: bool = True
    output_format: str = "full"
    baseline: str | None = None
    entries: tuple[str | tuple[str, str], ...] = ()  # a pair is a call and its reference
    timeout: float | None = None
    devices: int | None = None
    variants: int | None = None


def _of_type(kind: type | tuple[type, ...], wanted: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise PallintError(f"expected {wanted}, found {value!r}")
        return value

    return check


_text = _of_type(str, "a string in quotes")
_flag = _of_type(bool, "true or false")
_table = _of_type(dict, "a table")


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, _of_type((list, tuple), "a list of strings")(value)))


def _one_of(value: Any, choices: Collection[str]) -> Any:
    if _text(value) not in choices:
        raise PallintError(f"expected one of {', '.join(choices)}, found {value!r}")
    return value


def _positive(value: Any) -> Any:
    if not 0 < value < float("inf"):
        raise PallintError(f"expected a number above 0, found {value!r}")
    return value


def _selectors(value: Any) -> tuple[str, ...]:
    return require_known(_texts(value))


def _chips(value: Any) -> tuple[str, ...]:
    return tuple(chip(name).name for name in _texts([value] if type(value) is str else value))


def parse_entries(value: Any) -> tuple[str | tuple[str, str], ...]:
    def entry(item: Any) -> str | tuple[str, str]:
        if isinstance(_of_type((str, dict), "a string or a table")(item), str):
            return str(item)
        table = _parse_table(item, {"call": _text, "equals": _text})
        if "call" not in table:
            raise PallintError("each table needs `call`")
        return (table["call"], table["equals"]) if "equals" in table else table["call"]

    return tuple(map(entry, _of_type((list, tuple), "a list of strings or tables")(value)))


Parsers = Mapping[str, Callable[[Any], Any]]
LAYER_KEYS: Parsers = {
    "select": _selectors,
    "extend-select": _selectors,
    "ignore": _selectors,
    "target": lambda value: _one_of(value, BACKENDS),
    "chip": _chips,
    "jax-version": lambda value: parse_version(_text(value)),
}
_COMMAND_LINE_ONLY = ("trace", "compile", "simulate", "python")


def _parse_table(table: Any, parsers: Parsers) -> dict[str, Any]:
    """The checked values, under the names of their fields."""
    values = {}
    for key, value in _table(table).items():
        if key in _COMMAND_LINE_ONLY:
            raise PallintError(f"`{key}` would run code, so only the option --{key} can set it")
        if key not in parsers:
            raise PallintError(f"unknown key `{key}`{did_you_mean(closest(key, parsers))}")
        try:
            values[key.replace("-", "_")] = parsers[key](value)
        except PallintError as error:
            raise PallintError(f"`{key}`: {error}") from None
    return values


def parse_layer(table: Mapping[str, Any]) -> Layer:
    return Layer(**_parse_table(table, LAYER_KEYS))


def check_setting(key: str, value: object) -> None:
    """Raises PallintError if the settings would not accept it."""
    _parse_table({key: value}, settings_keys(""))


def settings_keys(folder: str) -> Parsers:
    """Every key of the table, with paths that count from `folder`."""

    def patterns(value: Any) -> Patterns:
        return Patterns.from_user(folder, _texts(value))

    def override(table: Any) -> tuple[Patterns, Layer]:
        values = _parse_table(table, {"paths": patterns, **LAYER_KEYS})
        if "paths" not in values:
            raise PallintError("each override needs `paths`")
        return values.pop("paths"), Layer(**values)

    return {
        **LAYER_KEYS,
        "exclude": patterns,
        "extend-exclude": patterns,
        "force-exclude": _flag,
        "respect-gitignore": _flag,
        "output-format": lambda value: _one_of(value, OUTPUT_FORMATS),
        "baseline": lambda value: os.path.join(folder, _text(value)),
        "entries": parse_entries,
        "timeout": lambda value: _positive(_of_type((int, float), "a number")(value)),
        "devices": lambda value: _positive(_of_type(int, "a whole number")(value)),
        "variants": lambda value: _positive(_of_type(int, "a whole number")(value)),
        "overrides": lambda value: tuple(map(override, _of_type(list, "a list of tables")(value))),
        "per-file-ignores": lambda value: tuple(
            (patterns([pattern]), Layer(ignore=_selectors(selectors)))
            for pattern, selectors in _table(value).items()
        ),
    }


def read_settings(filename: str, chosen_in: str | None = None) -> Settings | None:
    """The settings in a pyproject.toml, if it has any.

    A file that the user chose may have another name, and then the keys may stand at its top level.
    As in ruff, its paths count from the folder that it was `chosen_in`.
    """
    is_chosen = chosen_in is not None
    document = _read_toml(filename, is_chosen)
    tool = document.get("tool")
    table = tool.get("pallint") if isinstance(tool, dict) else None
    if table is None and is_chosen:
        table = {} if os.path.basename(filename) == "pyproject.toml" else document
    if table is None:
        return None
    try:
        values = _parse_table(table, settings_keys(chosen_in or os.path.dirname(filename)))
    except PallintError as error:
        raise PallintError(f"{filename}: {error}") from None
    layer = Layer(**{name: values.pop(name) for name in Layer._fields if name in values})
    overrides = values.pop("overrides", ()) + values.pop("per_file_ignores", ())
    return Settings(filename, layer, overrides, **values)


def _read_toml(filename: str, is_chosen: bool) -> dict[str, Any]:
    import tomllib

    try:
        with open(filename, "rb") as file:
            data = file.read()
        # Another project's broken file, say a template, is none of our business.
        if not is_chosen and b"pallint" not in data.replace(b"\0", b""):
            return {}
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise PallintError(f"cannot read {filename}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PallintError(f"{filename} is not saved as UTF-8, which TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise PallintError(f"{filename} is not valid TOML: {error}") from None
