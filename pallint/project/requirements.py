"""What packaging files say about jax. A damaged one says nothing: its own tool will complain."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from typing import Any, NamedTuple

from pallint.source.document import Document

_JAX = re.compile(r"jax(?:lib)?\b(?![-.])", re.IGNORECASE)
_MAIN_LIST = re.compile(r"(?:requirements|constraints|base|common|main|prod|runtime)\.\w+")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")
_SCRIPT_HEADER = re.compile(r"^# /// script\n((?:#.*\n)+?)# ///$", re.MULTILINE)
_INSTALL = re.compile(
    r"^[^#\n]*?\b(?:pip3?|uv|(conda|mamba)) +(?:-\S+ +)*(?:install|add) (.*)", re.MULTILINE
)
_CONDA_SPEC = re.compile(
    r"(?:\S+::)?(jax|jaxlib)((?:[ =<>!~][ =<>!~\d.*,|]*)?)(?:(?<=[ =])[a-z]\S*)?"
)
_CLAUSE = re.compile(r"([<>=!~^]*) *(\d+(?:\.\d+)*)([\w.*]*)")


class Group(NamedTuple):
    """Requirements on jax and jaxlib, as pip writes them, that are installed together."""

    filename: str
    requirements: tuple[str, ...]
    is_main: bool = True  # else it is an extra, or serves the docs or the tests


_Lists = Iterator[tuple[Iterable[object], bool]]  # requirements, and whether they are the main ones


def project_requirements(folder: str) -> Iterator[Group]:
    for pattern, read in _READERS.items():
        for filename in _files(folder, pattern):
            for requirements, is_main in read(filename):
                if on_jax := _on_jax(requirements):
                    yield Group(filename, on_jax, is_main)


def file_requirements(document: Document) -> Group | None:
    """From a script's header (PEP 723), or from the last command of a notebook to install jax."""
    lists: list[Iterable[object]] = []
    if "# /// script" in (text := document.source.text):
        header = _SCRIPT_HEADER.search(text.replace("\r\n", "\n"))
        table = _toml(re.sub(r"(?m)^# ?", "", header[1])) if header else {}
        lists.append(_at(table, "dependencies", kind=list))
    for conda, arguments in _INSTALL.findall("\n".join(document.commands())):
        try:
            words = shlex.split(arguments, comments=True)
        except ValueError:
            continue
        lists.append(map(_from_conda, words) if conda else words)
    on_jax = next(filter(None, map(_on_jax, reversed(lists))), None)
    return Group(document.source.filename, on_jax) if on_jax else None


def locked(folder: str) -> Iterator[tuple[str, list[str]]]:
    """Each lock file, with the versions of jax in it."""
    names = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pylock.*.toml")
    for filename in _files(folder, *names):
        # Parsing all of a lock file would take longer than the rest of a cached run.
        tables = re.split(r"(?m)^\[\[packages?\]\]", _text(filename))
        packages = [_toml(table) for table in tables if re.search(r"name *= *.jax.\s*\n", table)]
        yield filename, [_at(p, "version", kind=str) for p in packages if p.get("name") == "jax"]
    for filename in _files(folder, "Pipfile.lock"):
        try:
            lock = json.loads(_text(filename))
        except (ValueError, RecursionError):
            continue
        pins = (_at(lock, group, "jax", "version", kind=str) for group in ("default", "develop"))
        yield filename, [next(filter(None, pins), "").removeprefix("==")]
    for filename in _files(folder, "pixi.lock", "conda-lock.yml"):
        yield filename, re.findall(r"/jax-(\d+(?:\.\d+)+)", _text(filename))


def _pyproject(filename: str) -> _Lists:
    table = _toml(_text(filename))
    poetry, uv = _at(table, "tool", "poetry"), _at(table, "tool", "uv")
    yield _at(uv, "override-dependencies", kind=list), True
    yield _at(table, "project", "dependencies", kind=list), True
    dynamic = _at(table, "tool", "setuptools", "dynamic")
    yield _listed_in(_at(dynamic, "dependencies"), filename), True
    for extra in _at(dynamic, "optional-dependencies").values():
        yield _listed_in(extra, filename), False
    yield _at(uv, "constraint-dependencies", kind=list), True
    main = _at(poetry, "dependencies")
    yield _from_table(main), not _at(main, "jax", "optional", kind=bool)
    yield from _pixi_lists(_at(table, "tool", "pixi"))
    for groups in _at(table, "project", "optional-dependencies"), _at(table, "dependency-groups"):
        yield from ((_at(groups, name, kind=list), False) for name in groups)
    for group in _at(poetry, "group").values():
        yield _from_table(_at(group, "dependencies")), False


def _listed_in(directive: object, pyproject: str) -> Iterator[str]:
    """The requirements behind setuptools's `{file = ...}`."""
    for name in _at(directive, "file", kind=list) or [_at(directive, "file", kind=str)]:
        if os.path.isfile(path := os.path.join(os.path.dirname(pyproject), str(name))):
            yield from _pip_lines(path, set())


def _pixi_lists(table: object, is_main: bool = True) -> _Lists:
    for key in ("dependencies", "pypi-dependencies"):
        yield _from_table(_at(table, key)), is_main
        yield _from_table(_at(table, "target", "linux-64", key)), is_main
    for feature in _at(table, "feature").values():
        yield from _pixi_lists(feature, is_main=False)


def _pipfile(filename: str) -> _Lists:
    table = _toml(_text(filename))
    yield _from_table(_at(table, "packages")), True
    yield _from_table(_at(table, "dev-packages")), False


def _pip_list(filename: str) -> _Lists:
    yield _pip_lines(filename, set()), bool(_MAIN_LIST.fullmatch(os.path.basename(filename)))


def _pip_lines(filename: str, seen: set[str]) -> Iterator[str]:
    seen.add(os.path.realpath(filename))
    for line in _text(filename).replace("\\\n", " ").split("\n"):
        line = re.split(r"(?:^|\s)#|\s--", line.strip())[0].strip()
        if not (include := _INCLUDE.match(line)):
            yield line
            continue
        other = os.path.join(os.path.dirname(filename), include[1])
        if os.path.isfile(other) and os.path.realpath(other) not in seen:
            yield from _pip_lines(other, seen)


def _setup_cfg(filename: str) -> _Lists:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    try:
        parser.read_string(_text(filename))
    except configparser.Error:
        return
    yield parser.get("options", "install_requires", fallback="").split("\n"), True
    if parser.has_section("options.extras_require"):
        yield from ((text.split("\n"), False) for text in parser["options.extras_require"].values())


def _setup_py(filename: str) -> _Lists:
    """Returns each string that is a requirement. Those behind `install_requires` are main."""
    import ast

    from pallint.source.validity import REJECTIONS, parse_quietly

    try:
        nodes = list(ast.walk(parse_quietly(_text(filename))))
    except REJECTIONS:
        return
    passed = [n for n in nodes if isinstance(n, ast.keyword) and n.arg == "install_requires"]
    main = [node for keyword in passed for node in ast.walk(keyword)]
    names = {node.id for node in main if isinstance(node, ast.Name)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name in names:
                main += ast.walk(node)
            case ast.Constant(str(text)) if re.search(r"[<>=] *\d", text):
                yield [text], False
    yield [node.value for node in main if isinstance(node, ast.Constant)], True


def _conda_environment(filename: str) -> _Lists:
    items = re.findall(r"""(?m)^[ \t]*-[ \t]+["']?([^#\n]*?)["']?[ \t]*(?:#|$)""", _text(filename))
    yield map(_from_conda, items), True


_READERS: dict[str, Callable[[str], _Lists]] = {
    "pyproject.toml": _pyproject,
    "pixi.toml": lambda filename: _pixi_lists(_toml(_text(filename))),
    "Pipfile": _pipfile,
    "*requirements*.txt": _pip_list,
    "*requirements*.in": _pip_list,
    "requirements/*.txt": _pip_list,
    "requirements/*.in": _pip_list,
    "constraints*.txt": _pip_list,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
    "environment.y*ml": _conda_environment,
}


def _from_table(dependencies: dict[str, Any]) -> Iterator[str]:
    """Yields the requirements in a table of Poetry's, pixi's or Pipenv's."""
    for name in ("jax", "jaxlib"):
        if (entry := dependencies.get(name)) is not None:
            last = entry[-1] if isinstance(entry, list) and entry else entry
            yield name + _for_pip(last if isinstance(last, str) else _at(last, "version", kind=str))


def _from_conda(spec: str) -> str:
    """Returns conda's requirement as pip would write it, and any other as it is."""
    match = _CONDA_SPEC.fullmatch(spec)
    return match[1] + _for_pip(match[2]) if match else spec


def _for_pip(bounds: str) -> str:
    """Bounds such as Poetry's `^0.7` or conda's `=0.7`. Of alternatives, the last is the newest."""
    clauses = []
    for sign, number, rest in _CLAUSE.findall(bounds.rpartition("|")[2]):
        if sign in ("^", "~"):  # the same while JAX is before 1.0
            clauses.append(f">={number},=={'.'.join(number.split('.')[:2])}.*")
        elif sign == "=" or (sign in ("", "==") and "*" in rest):
            clauses.append(f"=={number}.*")
        else:
            clauses.append(f"{sign or '=='}{number}")
    return ",".join(clauses)


def _on_jax(requirements: Iterable[object]) -> tuple[str, ...]:
    return tuple(text for text in requirements if isinstance(text, str) and _JAX.match(text))


def _at(value: Any, *keys: str, kind: type = dict) -> Any:
    """What lies under `keys`; an empty `kind` if that is missing or of another type."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _files(folder: str, *patterns: str) -> Iterator[str]:
    for pattern in patterns:
        paths = (os.path.join(folder, name) for name in sorted(glob(pattern, root_dir=folder)))
        yield from filter(os.path.isfile, paths)


def _text(filename: str) -> str:
    try:
        with open(filename, "rb") as file:
            data = file.read()
    except OSError:
        return ""
    # PowerShell saves `pip freeze > requirements.txt` as UTF-16, and pip reads that.
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, "replace"))
