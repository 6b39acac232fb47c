"""The Python environment of a project: its interpreter, and the JAX that is installed there."""

import os
import sys
from glob import escape, glob

from pallint.errors import PallintError
from pallint.source.folders import workspace

_EXECUTABLES = ("bin/python", "Scripts/python.exe", "python.exe")
_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")


def environments_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in (".venv", "venv", ".pixi/envs/default")]


def active_environments() -> list[str]:
    return list(filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))))


def environment_of(python: str) -> str:
    """`python` may be a program, a path or an environment's folder."""
    path = os.path.abspath(_which(python) or python)
    return path if os.path.isdir(path) else os.path.dirname(os.path.dirname(path))


def site_packages(environment: str) -> list[str]:
    patterns = (os.path.join(escape(environment), layout) for layout in _SITE_PACKAGES)
    return [folder for pattern in patterns for folder in sorted(glob(pattern))]


def jax_installed_in(folder: str) -> list[str]:
    """The versions that the metadata in a folder of packages names."""
    names = sorted(glob("jax-*.dist-info", root_dir=folder))
    return [name.removeprefix("jax-").removesuffix(".dist-info") for name in names]


def find_python(chosen: str | None, root: str) -> str:
    """The interpreter that runs the user's code. `chosen` is what --python was given."""
    if chosen is None:
        own = [each for folder in workspace(root) for each in environments_in(folder)]
        found = map(_python_in, filter(_has_jax, [*own, *active_environments()]))
        return next(filter(None, found), sys.executable)
    python = _python_in(chosen) if os.path.isdir(chosen) else _which(chosen)
    if python is None:
        raise PallintError(f"--python: {chosen} is not an interpreter or a virtual environment")
    return os.path.abspath(python)  # not the real path: the link is what selects the environment


def _which(program: str) -> str | None:
    import shutil  # slow to import, and a cached run seldom needs it

    return shutil.which(program)


def _has_jax(environment: str) -> bool:
    return any(
        os.path.isdir(os.path.join(folder, "jax")) or jax_installed_in(folder)
        for folder in site_packages(environment)
    )


def _python_in(environment: str) -> str | None:
    paths = (os.path.join(environment, name) for name in _EXECUTABLES)
    return next((path for path in paths if os.access(path, os.X_OK)), None)
