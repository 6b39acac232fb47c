"""Chooses the Python that runs the user's code."""

import os
import shutil
import sys
from collections.abc import Iterator
from glob import escape, glob
from pathlib import Path

from pallint.errors import PallintError

_EXECUTABLES = ("bin/python", "Scripts/python.exe", "python.exe")
_JAX_FOLDERS = ("lib/python*/site-packages/jax", "Lib/site-packages/jax")


def find_python(chosen: str | None, root: str) -> str:
    """`chosen` may be a program, a path or an environment's folder."""
    if chosen is None:
        found = (_python_in(folder) for folder in _environments(root) if _has_jax(folder))
        return next(filter(None, found), sys.executable)
    python = _python_in(chosen) if os.path.isdir(chosen) else shutil.which(chosen)
    if python is None:
        raise PallintError(f"--python: {chosen} is not an interpreter or a virtual environment")
    return os.path.abspath(python)  # not the real path: the link is what selects the environment


def _environments(root: str) -> Iterator[str]:
    """The project's own, that of a workspace around it, then the active one."""
    for folder in (Path(root), *Path(root).parents):
        if folder == Path(root) or (folder / "pyproject.toml").exists():
            yield from (str(folder / name) for name in (".venv", "venv"))
        if (folder / ".git").exists():
            break
    yield from filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))


def _has_jax(environment: str) -> bool:
    return any(glob(os.path.join(escape(environment), pattern)) for pattern in _JAX_FOLDERS)


def _python_in(environment: str) -> str | None:
    paths = (os.path.join(environment, name) for name in _EXECUTABLES)
    return next((path for path in paths if os.access(path, os.X_OK)), None)
