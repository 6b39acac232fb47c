"""Works out which backend a launch is written for, and which kind of chip a program is."""

import linecache
import re
import sys
from collections.abc import Mapping
from types import ModuleType

from ..compat import parameters
from ..compat.frames import is_jax_file
from ..process.frames import user_stack
from ..process.state import STATE, family_of

_BACKENDS = {"tpu": "tpu", "tpu_sc": "tpu", "mosaic_gpu": "mosaic-gpu", "triton": "triton"}
_MODULE = re.compile(rf"\bjax\.(?:experimental\.)?pallas(?:\.| import )({'|'.join(_BACKENDS)})\b")


def imported_by(namespace: Mapping[str, object]) -> set[str]:
    """The backends whose modules a file imports."""
    names = (value.__name__ for value in list(namespace.values()) if type(value) is ModuleType)
    return {_BACKENDS[match[1]] for match in map(_MODULE.fullmatch, names) if match}


def from_imports(namespace: Mapping[str, object]) -> str | None:
    """The backend whose module the launching file imports, if there is just one."""
    found = imported_by(namespace)
    return found.pop() if len(found) == 1 else None


def requested() -> str | None:
    """The backend that `--target` names, or that `--chip` implies."""
    request = STATE.request
    if request.backend or request.family is None:
        return request.backend
    return default_for(request.family)


def default_for(family: str) -> str:
    return "tpu" if family == "tpu" else parameters.default_on_gpu()


def chosen(shown: str | None, imported: str | None) -> str | None:
    """Returns a launch's backend. An import is weak evidence: the file may be portable."""
    if imported and STATE.request.backend is None and STATE.request.family == family_of(imported):
        return shown or imported
    return shown or requested() or imported


def shown_family() -> str:
    """The kind of chip that code which asks for the device is shown.

    A kernel sees the kind that it is written for. The program keeps the first answer that it gets.
    """
    if family := STATE.thread.family or STATE.request.family or STATE.program_family:
        return family
    STATE.program_family = "gpu" if set(map(family_of, _backends_in_use())) == {"gpu"} else "tpu"
    return STATE.program_family


def shown_platform() -> str:
    """The same, unless the program is to take its path for a CPU. A kernel still sees its chip."""
    return "cpu" if STATE.request.shows_cpu and not STATE.thread.family else shown_family()


def _backends_in_use() -> set[str]:
    """Returns the backends that the user's code imports, now or further down a script."""
    found = set()
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and not is_jax_file(vars(module).get("__file__") or ""):
            found |= imported_by(vars(module))
    for filename in {at.filename for at in user_stack()}:
        found |= {
            _BACKENDS[name] for name in _MODULE.findall("".join(linecache.getlines(filename)))
        }
    return found
